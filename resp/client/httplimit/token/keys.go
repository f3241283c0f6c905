package token

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	lru "github.com/hashicorp/golang-lru/v2"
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

var errAway = errors.New("its server does not answer")

// A keySet is the keys at one time, and the tokens that they have verified.
type keySet struct {
	digest   [sha256.Size]byte // of the text that they were read from
	keys     []jose.JSONWebKey
	verified *lru.Cache[[sha256.Size]byte, verified]
}

func newKeySet() *keySet {
	cache, _ := lru.New[[sha256.Size]byte, verified](maxVerified) // it fails only for a size below 1
	return &keySet{verified: cache}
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
	for _, raw := range file.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) != nil || key.Use == "enc" {
			continue
		}
		if public := key.Public(); public.Valid() {
			set.keys = append(set.keys, public)
		}
	}
	if len(set.keys) == 0 {
		return nil, errors.New(`it has no "keys" list with a public key for signatures; an issuer names that list as its jwks_uri`)
	}
	return set, nil
}

func (s *keySet) verify(signed *jose.JSONWebSignature) ([]byte, error) {
	header := signed.Signatures[0].Header
	for _, key := range s.keys {
		if header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if payload, err := signed.Verify(key.Key); err == nil {
			return payload, nil
		}
	}
	return nil, errors.New("none of the issuer's keys signed the token")
}

// A keySource keeps the last good keys.
type keySource struct {
	current func() *keySet
	refresh func()
}

func openKeys(ctx context.Context, place string, log *slog.Logger) (keySource, error) {
	report := func(err error) {
		if err != nil && ctx.Err() == nil {
			log.Warn("cannot read the keys for tokens; the last good ones stay in use", "error", err)
		}
	}
	if strings.HasPrefix(place, "https://") || strings.HasPrefix(place, "http://") {
		return followURL(ctx, place, report)
	}
	file, err := watch.Open(func() (*keySet, error) {
		text, err := yamlfile.ReadFile(place, maxKeySetBytes)
		if err != nil {
			return nil, err
		}
		return parseKeys(text)
	}, place)
	if err != nil {
		return keySource{}, err
	}
	go file.Run(ctx, report)
	return keySource{current: file.Current, refresh: func() {}}, nil
}

func followURL(ctx context.Context, url string, report func(error)) (keySource, error) {
	var last atomic.Pointer[keySet]
	last.Store(newKeySet())
	load := func() error {
		keys, err := fetchKeys(ctx, url)
		if err == nil && keys.digest != last.Load().digest { // or every token would be verified anew
			last.Store(keys)
		}
		return err
	}
	err := load()
	if err != nil && !errors.Is(err, errAway) {
		return keySource{}, err
	}
	report(err)
	paced := &rate.Sometimes{Interval: minFetchPause}
	refresh := func() { paced.Do(func() { report(load()) }) }
	go func() {
		for ticks := time.Tick(fetchEvery); ; refresh() {
			select {
			case <-ticks:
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
