// Package token tells who a JSON Web Token names, for [httplimit.Identity].
//
// A token counts only with a signature by one of the issuer's public keys, the right issuer and audience, and an
// expiry in the future. The caller is named by its claims and never by the token, so a refreshed one has the same quota.
package token

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

const (
	// leeway allows for the issuer's clock.
	leeway        = time.Minute
	maxTokenBytes = 16 << 10
	maxClaimBytes = 500 // with its prefix, a name fits the store
)

// algorithms leaves out "none", and HMAC, whose key is no public one.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Config says which tokens count, and how to read them.
type Config struct {
	// Keys is the http:// or https:// URL of a JSON Web Key Set, or the path of a file with one.
	Keys             string
	Issuer, Audience string
	// These name claims; "org.id" reaches into an object, and of a list the first item counts. UserClaim is "sub" by default.
	UserClaim, GroupClaim, AccountClaim string
	// Log hears of keys that cannot be read again. The default is slog's.
	Log *slog.Logger
	// OnBadToken, if set, is told why a token does not count. It must not block.
	OnBadToken func(error)
}

// A Verifier is safe for concurrent use.
type Verifier struct {
	config Config
	keys   keySource
}

// A verified is what a good token said.
type verified struct {
	claims httplimit.Claims
	until  time.Time
}

// New reads the keys, and keeps them current until ctx ends. A server of keys that is away is not an error.
func New(ctx context.Context, config Config) (*Verifier, error) {
	if config.Issuer == "" || config.Audience == "" {
		return nil, errors.New("tokens need an issuer and an audience, or one made for another service would count")
	}
	config.UserClaim = cmp.Or(config.UserClaim, "sub")
	keys, err := openKeys(ctx, config.Keys, cmp.Or(config.Log, slog.Default()))
	if err != nil {
		return nil, err
	}
	return &Verifier{config: config, keys: keys}, nil
}

// NamesAccounts reports whether tokens may name an account.
func (v *Verifier) NamesAccounts() bool { return v.config.AccountClaim != "" }

// Verify returns the claims of a good token.
func (v *Verifier) Verify(token string) (httplimit.Claims, bool) {
	claims, err := v.verify(token)
	if err != nil && v.config.OnBadToken != nil {
		v.config.OnBadToken(err)
	}
	return claims, err == nil
}

func (v *Verifier) verify(token string) (httplimit.Claims, error) {
	if len(token) > maxTokenBytes {
		return httplimit.Claims{}, errors.New("the token is too long")
	}
	digest := sha256.Sum256([]byte(token))
	if known, ok := v.keys.current().verified.Get(digest); ok && time.Now().Before(known.until) {
		return known.claims, nil
	}
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return httplimit.Claims{}, err
	}
	keys := v.keys.current()
	payload, err := keys.verify(signed)
	if err != nil {
		v.keys.refresh() // the issuer may have a new key, with or without a new id
		if newer := v.keys.current(); newer != keys {
			keys = newer
			payload, err = keys.verify(signed)
		}
	}
	if err != nil {
		return httplimit.Claims{}, err
	}
	known, err := v.read(payload)
	if err != nil {
		return httplimit.Claims{}, err
	}
	keys.verified.Add(digest, known)
	return known.claims, nil
}

func (v *Verifier) read(payload []byte) (verified, error) {
	var standard struct {
		jwt.Claims
		Subject json.RawMessage `json:"sub"` // some issuers make these numbers
		ID      json.RawMessage `json:"jti"`
	}
	var all map[string]any
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber()
	if err := cmp.Or(json.Unmarshal(payload, &standard), decoder.Decode(&all)); err != nil {
		return verified{}, err
	}
	expected := jwt.Expected{Issuer: v.config.Issuer, AnyAudience: jwt.Audience{v.config.Audience}}
	if err := standard.ValidateWithLeeway(expected, leeway); err != nil {
		return verified{}, err
	}
	claims := httplimit.Claims{
		Name: claim(all, v.config.UserClaim), Group: claim(all, v.config.GroupClaim), Account: claim(all, v.config.AccountClaim),
	}
	switch {
	case standard.Expiry == nil:
		return verified{}, errors.New("the token has no expiry")
	case claims.Name == "":
		return verified{}, errors.New("the token lacks the claim " + v.config.UserClaim)
	case max(len(claims.Name), len(claims.Group), len(claims.Account)) > maxClaimBytes:
		return verified{}, errors.New("a claim of the token is too long")
	}
	return verified{claims, standard.Expiry.Time().Add(leeway)}, nil
}

// claim tries the whole name first, as a claim named by a URL has dots of its own.
func claim(object map[string]any, name string) string {
	if name == "" {
		return ""
	}
	if value, ok := object[name]; ok {
		return text(value)
	}
	outer, inner, _ := strings.Cut(name, ".")
	nested, _ := object[outer].(map[string]any)
	return claim(nested, inner)
}

func text(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	case []any:
		if len(value) > 0 {
			return text(value[0])
		}
	}
	return ""
}
