package token

import (
	"bytes"
	"cmp"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/time/rate"

	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// missingEvery is the least time between two log lines about one claim.
const missingEvery = 10 * time.Minute

// A payload is a token's claims.
type payload struct {
	jwt.Claims
	Subject json.RawMessage `json:"sub"` // some issuers make these numbers
	ID      json.RawMessage `json:"jti"`
	all     map[string]any
}

func parsePayload(text []byte) (*payload, error) {
	p := &payload{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return p, cmp.Or(json.Unmarshal(text, p), decoder.Decode(&p.all))
}

// A namedClaim is one that the operator asked for. Until some token has it, its name may be misspelt, so it is logged.
type namedClaim struct {
	name   string // "" for none
	log    *slog.Logger
	seen   atomic.Bool
	logged rate.Sometimes
}

func newClaim(name string, log *slog.Logger) *namedClaim {
	return &namedClaim{name: name, log: log, logged: rate.Sometimes{Interval: missingEvery}}
}

// read returns the first of the choices that the claim has. With no choices, it returns the claim's first value.
func (c *namedClaim) read(p *payload, choices []string) string {
	if c.name == "" {
		return ""
	}
	values := find(p.all, c.name)
	if len(values) == 0 {
		c.missed(p)
		return ""
	}
	c.seen.Store(true)
	if len(choices) == 0 {
		return values[0]
	}
	for _, choice := range choices {
		if slices.Contains(values, choice) {
			return choice
		}
	}
	return ""
}

func (c *namedClaim) missed(p *payload) {
	if c.seen.Load() {
		return
	}
	c.logged.Do(func() {
		c.log.Warn("no token so far has had this claim as a string, a number or a list of them",
			"claim", c.name, "token_has", slices.Sorted(maps.Keys(p.all)))
	})
}

// Claim returns the values of a claim in a caller's token, if it has one. "org.id" reaches into an object.
func Claim(caller *httplimit.Caller, name string) []string {
	signed, err := jose.ParseSignedCompact(caller.Token, algorithms)
	if err != nil {
		return nil
	}
	p, _ := parsePayload(signed.UnsafePayloadWithoutVerification()) // Verify has read it
	return find(p.all, name)
}

// find tries the whole name, and then each dot as a step into an object, since names have dots of their own.
func find(object map[string]any, name string) []string {
	if values := texts(object[name]); values != nil {
		return values
	}
	for i := range len(name) {
		if nested, ok := object[name[:i]].(map[string]any); ok && name[i] == '.' {
			if values := find(nested, name[i+1:]); values != nil {
				return values
			}
		}
	}
	return nil
}

func texts(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case json.Number:
		return []string{value.String()}
	case []any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	}
	return all
}
