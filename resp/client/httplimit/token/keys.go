package token

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elastic/go-freelru"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/time/rate"

	"github.com/ringlimit/ringlimit/node/watch"
	"github.com/ringlimit/ringlimit/node/yamlfile"
)

const (
	maxKeySetBytes = 1 << 20
	maxVerified    = 1 << 16 // tokens remembered, as checking a signature costs more than the rest of a request
	fetchTimeout   = 2 * time.Second
	fetchEvery     = 5 * time.Minute
	minFetchPause  = 10 * time.Second // however many tokens no key has signed
)

var (
	errAway   = errors.New("its server does not answer")
	errNoKeys = errors.New(`it has no "keys" list with a public key for signatures; an issuer names that list as its jwks_uri`)
)

// A keySet is the keys at one time, and the tokens that they have verified.
type keySet struct {
	digest  [sha256.Size]byte // of the text that they were read from
	keys    []jose.JSONWebKey
	skipped error // why some keys cannot be used
	// verified is made at its first use, as it is large and most sets that are fetched are not new.
	verified func() *tokenCache
}

type tokenCache = freelru.SyncedLRU[[sha256.Size]byte, *verified]

func newKeySet() *keySet {
	return &keySet{verified: sync.OnceValue(func() *tokenCache {
		hash := func(digest [sha256.Size]byte) uint32 { return binary.LittleEndian.Uint32(digest[:]) }
		cache, _ := freelru.NewSynced[[sha256.Size]byte, *verified](maxVerified, hash) // it fails only for a size of 0
		return cache
	})}
}

// parseKeys skips keys that cannot verify a signature, as RFC 7517 asks.
func parseKeys(text []byte) (*keySet, error) {
	var file struct{ Keys []json.RawMessage }
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf(`it is not a JSON Web Key Set, {"keys": [...]}: %w`, err)
	}
	set := newKeySet()
	set.digest = sha256.Sum256(text)
	for i, raw := range file.Keys {
		if err := set.add(raw); err != nil {
			set.skipped = errors.Join(set.skipped, fmt.Errorf("key %d: %w", i+1, err))
		}
	}
	if len(set.keys) == 0 {
		return nil, errors.Join(errNoKeys, set.skipped)
	}
	return set, nil
}

// add leaves out the key's certificates and their thumbprints. Nothing depends on them, and go-jose refuses a key for
// their flaws, such as a negative serial number.
func (s *keySet) add(text []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return err
	}
	if string(members["use"]) == `"enc"` {
		return nil
	}
	maps.DeleteFunc(members, func(name string, _ json.RawMessage) bool { return strings.HasPrefix(name, "x5") })
	text, _ = json.Marshal(members) // it was JSON
	var key jose.JSONWebKey
	if err := key.UnmarshalJSON(text); err != nil {
		return err
	}
	public := key.Public()
	if !public.Valid() {
		return errors.New("it is not a public key")
	}
	s.keys = append(s.keys, public)
	return nil
}

func (s *keySet) logSkipped(log *slog.Logger) {
	if s.skipped != nil {
		log.Warn("some keys for tokens cannot be used", "error", s.skipped)
	}
}

func (s *keySet) signed(token *jose.JSONWebSignature) bool {
	header := token.Signatures[0].Header
	return slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool {
		if header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			return false
		}
		_, err := token.Verify(key.Key)
		return err == nil
	})
}

// A keySource keeps the last good keys.
type keySource struct {
	current func() *keySet
	refresh func(wait bool)
}

// verify returns the keys of which one signed the token.
func (s keySource) verify(token *jose.JSONWebSignature, wait bool) (*keySet, error) {
	keys := s.current()
	if keys.signed(token) {
		return keys, nil
	}
	s.refresh(wait) // the issuer may have a new key, with or without a new id
	if newer := s.current(); newer != keys && newer.signed(token) {
		return newer, nil
	}
	return nil, errors.New("none of the issuer's keys signed the token")
}

func openKeys(ctx context.Context, place string, log *slog.Logger) (keySource, error) {
	report := func(err error) {
		if err != nil && ctx.Err() == nil {
			log.Warn("cannot read the keys for tokens; the last good ones stay in use", "error", err)
		}
	}
	if strings.HasPrefix(place, "https://") || strings.HasPrefix(place, "http://") {
		return followURL(ctx, place, log, report)
	}
	file, err := watch.Open(func() (*keySet, error) {
		text, err := yamlfile.ReadFile(place, maxKeySetBytes)
		if err != nil {
			return nil, err
		}
		keys, err := parseKeys(text)
		if err == nil {
			keys.logSkipped(log)
		}
		return keys, err
	}, place)
	if err != nil {
		return keySource{}, err
	}
	go file.Run(ctx, report)
	return keySource{current: file.Current, refresh: func(bool) {}}, nil
}

func followURL(ctx context.Context, url string, log *slog.Logger, report func(error)) (keySource, error) {
	var last atomic.Pointer[keySet]
	last.Store(newKeySet())
	load := func() error {
		keys, err := fetchKeys(ctx, url)
		if err == nil && keys.digest != last.Load().digest { // or every token would be verified anew
			last.Store(keys)
			keys.logSkipped(log)
		}
		return err
	}
	err := load()
	if err != nil && !errors.Is(err, errAway) {
		return keySource{}, err
	}
	report(err)
	paced := &rate.Sometimes{Interval: minFetchPause}
	wanted := make(chan struct{}, 1)
	refresh := func(wait bool) {
		if wait {
			paced.Do(func() { report(load()) })
			return
		}
		select {
		case wanted <- struct{}{}:
		default:
		}
	}
	go func() {
		for ticks := time.Tick(fetchEvery); ; refresh(true) {
			select {
			case <-ticks:
			case <-wanted:
			case <-ctx.Done():
				return
			}
		}
	}()
	return keySource{current: last.Load, refresh: refresh}, nil
}

func fetchKeys(ctx context.Context, url string) (*keySet, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errAway, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxKeySetBytes))
	switch status := response.StatusCode; {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errAway, err)
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return nil, fmt.Errorf("%w: %s", errAway, response.Status)
	case status != http.StatusOK:
		return nil, fmt.Errorf("its server answers %s", response.Status)
	}
	return parseKeys(text)
}
