// Package token tells who a JSON Web Token names, for [httplimit.Identity].
//
// A token counts only with a signature by one of its own issuer's public keys, the right audience, and an expiry in
// the future. The caller is named by its claims and never by the token, so a refreshed one has the same quota.
package token

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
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
	// MoreIssuers are accepted too. Two issuers may give one name to different people, so users and accounts under
	// other keys than the first are named "<issuer>#<name>", after the first issuer with those keys.
	MoreIssuers   []Issuer
	MoreAudiences []string
	// These name claims; "org.id" reaches into an object, and of a list the first item counts. UserClaim is "sub" by default.
	UserClaim, GroupClaim, AccountClaim string
	// Groups, if set, are the only values of GroupClaim that count. The first of them that a token has is its group.
	Groups []string
	// Log hears of keys that cannot be used, and of claims that no token has. The default is slog's.
	Log *slog.Logger
	// OnBadToken, if set, is told why a token does not count. It must not block.
	OnBadToken func(error)
}

// An Issuer is the "iss" of some tokens, and the place of the keys that sign them.
type Issuer struct{ Name, Keys string }

// A Verifier is safe for concurrent use.
type Verifier struct {
	signers              []*signer
	audiences, groups    []string
	user, group, account *namedClaim
	onBadToken           func(error)
	impatient            bool
}

// A signer is one place of keys, and the issuers whose tokens they sign.
type signer struct {
	keySource
	place   string
	issuers []string
	prefix  string // of its users and accounts
}

// A verified is what a good token said.
type verified struct {
	claims httplimit.Claims
	until  time.Time
}

// New reads the keys, and keeps them current until ctx ends. A server of keys that is away is not an error.
func New(ctx context.Context, config Config) (*Verifier, error) {
	log := cmp.Or(config.Log, slog.Default())
	v := &Verifier{
		audiences: append([]string{config.Audience}, config.MoreAudiences...), groups: config.Groups,
		user:  newClaim(cmp.Or(config.UserClaim, "sub"), log),
		group: newClaim(config.GroupClaim, log), account: newClaim(config.AccountClaim, log),
		onBadToken: config.OnBadToken,
	}
	for _, issuer := range append([]Issuer{{config.Issuer, config.Keys}}, config.MoreIssuers...) {
		if issuer.Name == "" || slices.Contains(v.audiences, "") {
			return nil, errors.New("tokens need an issuer and an audience, or one made for another service would count")
		}
		if err := v.accept(ctx, issuer, log); err != nil {
			return nil, fmt.Errorf("the issuer %s: %w", issuer.Name, err)
		}
	}
	return v, nil
}

func (v *Verifier) accept(ctx context.Context, issuer Issuer, log *slog.Logger) error {
	if v.signerOf(issuer.Name) != nil {
		return errors.New("it is given twice")
	}
	if i := slices.IndexFunc(v.signers, func(s *signer) bool { return s.place == issuer.Keys }); i >= 0 {
		v.signers[i].issuers = append(v.signers[i].issuers, issuer.Name)
		return nil
	}
	keys, err := openKeys(ctx, issuer.Keys, log.With("issuer", issuer.Name))
	if err != nil {
		return err
	}
	s := &signer{keySource: keys, place: issuer.Keys, issuers: []string{issuer.Name}}
	if len(v.signers) > 0 {
		s.prefix = issuer.Name + "#"
	}
	v.signers = append(v.signers, s)
	return nil
}

func (v *Verifier) signerOf(issuer string) *signer {
	for _, s := range v.signers {
		if slices.Contains(s.issuers, issuer) {
			return s
		}
	}
	return nil
}

// Impatient returns a Verifier with the same keys that never waits for newer ones. A token that none of them signed
// is bad, and they are fetched in the background.
func (v *Verifier) Impatient() *Verifier {
	impatient := *v
	impatient.impatient = true
	return &impatient
}

// NamesAccounts reports whether tokens may name an account.
func (v *Verifier) NamesAccounts() bool { return v.account.name != "" }

// Verify returns the claims of a good token.
func (v *Verifier) Verify(token string) (httplimit.Claims, bool) {
	known, err := v.recall(token)
	if err != nil && v.onBadToken != nil {
		v.onBadToken(err)
	}
	return known.claims, err == nil
}

// recall verifies a token unless the current keys have done so.
func (v *Verifier) recall(token string) (verified, error) {
	if len(token) > maxTokenBytes {
		return verified{}, errors.New("the token is too long")
	}
	digest := sha256.Sum256([]byte(token))
	for _, s := range v.signers {
		if known, ok := s.current().verified().Get(digest); ok && time.Now().Before(known.until) {
			return *known, nil
		}
	}
	known, keys, err := v.verify(token)
	if err == nil {
		keys.verified().Add(digest, new(known))
	}
	return known, err
}

func (v *Verifier) verify(token string) (verified, *keySet, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return verified{}, nil, err
	}
	p, err := parsePayload(signed.UnsafePayloadWithoutVerification()) // its issuer picks the keys
	if err != nil {
		return verified{}, nil, err
	}
	s := v.signerOf(p.Issuer)
	if s == nil {
		return verified{}, nil, fmt.Errorf("the token's issuer is %.200q", p.Issuer)
	}
	keys, err := s.verify(signed, !v.impatient)
	if err != nil {
		return verified{}, nil, err
	}
	if err := p.check(v.audiences); err != nil {
		return verified{}, nil, err
	}
	claims, err := v.read(p, s)
	return verified{claims, p.Expiry.Time().Add(leeway)}, keys, err
}

func (p *payload) check(audiences []string) error {
	meantFor := p.Audience
	if len(meantFor) == 0 { // as in Cognito's access tokens and Clerk's session tokens
		meantFor = slices.Concat(texts(p.all["client_id"]), texts(p.all["azp"]))
	}
	switch {
	case !slices.ContainsFunc(audiences, meantFor.Contains):
		return fmt.Errorf("the token's audience is %.200q", strings.Join(meantFor, ","))
	case p.Expiry == nil:
		return errors.New("the token has no expiry")
	}
	return p.ValidateWithLeeway(jwt.Expected{}, leeway)
}

func (v *Verifier) read(p *payload, from *signer) (httplimit.Claims, error) {
	claims := httplimit.Claims{
		Name: v.user.read(p, nil), Group: v.group.read(p, v.groups), Account: v.account.read(p, nil),
	}
	if claims.Name == "" {
		return httplimit.Claims{}, errors.New("the token lacks the claim " + v.user.name)
	}
	claims.Name = from.prefix + claims.Name
	if claims.Account != "" {
		claims.Account = from.prefix + claims.Account
	}
	for _, other := range v.signers[1:] {
		if other != from && (strings.HasPrefix(claims.Name, other.prefix) || strings.HasPrefix(claims.Account, other.prefix)) {
			return httplimit.Claims{}, errors.New("the token names a user or an account of another issuer")
		}
	}
	if max(len(claims.Name), len(claims.Group), len(claims.Account)) > maxClaimBytes {
		return httplimit.Claims{}, errors.New("a claim of the token is too long")
	}
	return claims, nil
}
