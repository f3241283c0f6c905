package gateway

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var tokenFlags = []string{"--jwt-issuer", "https://id.example.com", "--jwt-audience", "api"}

type claims = map[string]any

// An issuer signs tokens with one key.
type issuer struct {
	t   *testing.T
	key jose.JSONWebKey
}

func newIssuer(t *testing.T, keyID string) issuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Check(t, err)
	return issuer{t, jose.JSONWebKey{Key: key, KeyID: keyID}}
}

// keys is a key set that also holds a key of an unknown kind.
func (i issuer) keys() string {
	public, err := json.Marshal(i.key.Public())
	harness.Check(i.t, err)
	return `{"keys": [{"kty": "later"}, ` + string(public) + `]}`
}

// bearer gives the header of a new token. A nil value takes a claim out.
func (i issuer) bearer(own claims) string { return i.bearerWith(jose.ES256, own) }

func (i issuer) bearerWith(algorithm jose.SignatureAlgorithm, own claims) string {
	all := claims{"iss": "https://id.example.com", "aud": []string{"api"}, "exp": time.Now().Add(time.Hour).Unix(), "jti": rand.Text()}
	maps.Copy(all, own)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: i.key}, nil)
	harness.Check(i.t, err)
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	harness.Check(i.t, err)
	return "Authorization: Bearer " + token
}

func TestTokens(t *testing.T) {
	t.Parallel()
	id, alice := newIssuer(t, "one"), claims{"sub": "alice"}
	keys := writeFile(t, "keys.json", "\ufeff"+id.keys())
	rules := writeFile(t, "rules.yaml", "rules: [{limits: [20/1h]}, {group: pro, limits: [30/1h]}]\n"+
		"policies: {plan: {per: [account], rules: [{user: acme, limits: [2/1h]}]}}")
	s := &stack{node: harness.NodeFor(t, harness.Options{Args: []string{"--rules", rules}})}
	s.gateway = startGateway(t, s.node.Addr(), slices.Concat(tokenFlags, []string{
		"--upstream", startApp(t, nil).URL, "--jwt-keys", keys, "--jwt-group-claim", "org.plans", "--jwt-account-claim", "https://example.com/org",
		"--api-key-header", "Authorization",
	})...)

	first := id.bearer(alice)
	equal(t, "under one token", passes(t, 15, s.addr, "/", first), 15)
	equal(t, "under a refreshed one", passes(t, 15, s.addr, "/", id.bearer(alice)), 5)
	equal(t, "in a group", passes(t, 40, s.addr, "/", id.bearer(claims{"sub": 9007199254740993, "org": claims{"plans": []string{"pro"}}})), 30)
	equal(t, "the hits of a user who is a number", s.used(t, "9007199254740993", "default", "1h"), 30)
	equal(t, "in an account", passes(t, 9, s.addr, "/", id.bearer(claims{"sub": "bob", "https://example.com/org": "acme"})), 2)
	equal(t, "named like it", passes(t, 9, s.addr, "/", id.bearer(claims{"sub": "acme"})), 9)
	get(t, s.addr, "/", id.bearer(claims{"sub": self}))
	equal(t, "the hits of an address that a user is named like", s.used(t, self, "default", "1h"), 0)

	parts := strings.Split(first, ".")
	bad := []string{
		id.bearer(claims{"sub": "alice", "iss": "other"}), id.bearer(claims{"sub": "alice", "aud": "other"}),
		id.bearer(claims{"sub": "alice", "exp": time.Now().Add(-2 * time.Minute).Unix()}), id.bearer(claims{"sub": "alice", "exp": nil}),
		id.bearer(claims{"sub": "alice", "nbf": time.Now().Add(time.Hour).Unix()}), id.bearer(nil), newIssuer(t, "one").bearer(alice),
		issuer{t, jose.JSONWebKey{Key: []byte(id.keys()), KeyID: "one"}}.bearerWith(jose.HS256, alice),
		"Authorization: Bearer " + base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
	}
	for _, header := range bad {
		equal(t, header, get(t, s.addr, "/", header).status, http.StatusOK)
	}
	equal(t, "hits of the address", s.used(t, self, "default", "1h"), int64(len(bad)))
	equal(t, "bad tokens", s.metric(t, "bad_tokens_total"), float64(len(bad)))

	harness.Check(t, os.WriteFile(keys, []byte(newIssuer(t, "two").keys()), 0o600))
	eventually(t, "a withdrawn key's token is anonymous", func() bool { return get(t, s.addr, "/", first).status == http.StatusOK })
}

func TestKeysFromAURL(t *testing.T) {
	t.Parallel()
	for name, keyIDs := range map[string][2]string{"a new id": {"one", "two"}, "the same id": {"one", "one"}, "no id": {}} {
		t.Run(name, func(t *testing.T) { checkKeysFromAURL(t, keyIDs[0], keyIDs[1]) })
	}
}

func checkKeysFromAURL(t *testing.T, oldID, newID string) {
	var id atomic.Pointer[issuer]
	id.Store(new(newIssuer(t, oldID)))
	server := startApp(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(id.Load().keys())) })
	s := startStack(t, "[{limits: 50/1h}]", nil, append([]string{"--jwt-keys", server.URL}, tokenFlags...)...)
	get(t, s.addr, "/", id.Load().bearer(claims{"sub": "alice"}))
	id.Store(new(newIssuer(t, newID)))
	get(t, s.addr, "/", id.Load().bearer(claims{"sub": "alice"}))
	equal(t, "hits under both keys", s.used(t, "alice", "default", "1h"), 2)
	passes(t, 20, s.addr, "/", newIssuer(t, "unknown").bearer(claims{"sub": "alice"}))
	equal(t, "fetches", server.hits.Load(), 2)

	server.Close()
	away := startStack(t, "[]", nil, append([]string{"--jwt-keys", server.URL}, tokenFlags...)...)
	equal(t, "status with the keys away", get(t, away.addr, "/", id.Load().bearer(claims{"sub": "alice"})).status, http.StatusOK)
	harness.Check(t, away.WaitLog("cannot read the keys"))
}

func TestTheAddressHeader(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{limits: 3/1h}]", nil, "--trusted-proxies", cdn, "--address-header", "CF-Connecting-IP")
	claim := "CF-Connecting-IP: 192.0.2.%d"
	equal(t, "visitors of the CDN", passes(t, 9, s.addr, "/", "From: "+cdn, claim), 9)
	equal(t, "the application sees a client's claim", strings.Contains(get(t, s.addr, "/", claim).body, "192.0.2"), false)
	equal(t, "a client that sends it itself", passes(t, 9, s.addr, "/", claim), 2)
}

func TestTheTokensOfRealIssuers(t *testing.T) {
	t.Parallel()
	id := newIssuer(t, "one")
	keys := strings.Replace(id.keys(), `"kty":"EC"`, `"kty":"EC","x5t":"odd==","x5c":["`+id.negativeSerial()+`"]`, 1)
	rules := writeFile(t, "rules.yaml", "rules: [{limits: [20/1h]}, {group: pro, limits: [30/1h]}, {group: team, limits: [40/1h]}]\n"+
		"policies: {plan: {per: [account], rules: [{user: acme, limits: [2/1h]}]}}")
	s := &stack{node: harness.NodeFor(t, harness.Options{Args: []string{"--rules", rules}})}
	s.gateway = startGateway(t, s.node.Addr(), slices.Concat(tokenFlags, []string{
		"--upstream", startApp(t, nil).URL, "--jwt-keys", writeFile(t, "keys.json", keys), "--jwt-audience", "web",
		"--jwt-group-claim", "https://example.com/claims.role", "--jwt-groups", "team,pro", "--jwt-account-claim", "kubernetes.io.namespace",
	})...)
	harness.Check(t, s.WaitLog("some keys for tokens cannot be used"))

	for user, c := range map[string]struct {
		claims claims
		hits   int64
	}{
		"cognito": {claims{"aud": nil, "client_id": "api"}, 1}, "clerk": {claims{"aud": nil, "azp": "api"}, 1},
		"second audience": {claims{"aud": "web"}, 1}, "none": {claims{"aud": nil}, 0}, "another client": {claims{"aud": nil, "azp": "other"}, 0},
		"another audience": {claims{"aud": "other", "azp": "api", "client_id": "api"}, 0},
	} {
		c.claims["sub"] = user
		get(t, s.addr, "/", id.bearer(c.claims))
		equal(t, "hits of "+user, s.used(t, user, "default", "1h"), c.hits)
	}
	harness.Check(t, s.WaitLog(`"claim":"kubernetes.io.namespace"`))
	get(t, s.addr, "/", strings.Replace(id.bearer(claims{"sub": "bound"}), "Bearer", "DPoP", 1))
	equal(t, "hits under DPoP", s.used(t, "bound", "default", "1h"), 1)

	for roles, want := range map[string]string{"offline_access pro": "30", "pro team": "40", "offline_access": "20"} {
		token := id.bearer(claims{"sub": roles, "https://example.com/claims": claims{"role": strings.Fields(roles)}})
		equal(t, "the limit of "+roles, get(t, s.addr, "/", token).header.Get("X-RateLimit-Limit"), want)
	}
	equal(t, "in a namespace", passes(t, 3, s.addr, "/", id.bearer(claims{"sub": "pod", "kubernetes.io": claims{"namespace": "acme"}})), 2)
}

// negativeSerial is a certificate for the issuer's key that Go refuses to read.
func (i issuer) negativeSerial() string {
	key := i.key.Key.(*ecdsa.PrivateKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(0x7f010203)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	harness.Check(i.t, err)
	der = bytes.Replace(der, []byte{0x7f, 1, 2, 3}, []byte{0xff, 1, 2, 3}, 1)
	_, err = x509.ParseCertificate(der)
	contains(i.t, "the error", fmt.Sprint(err), "negative serial")
	return base64.StdEncoding.EncodeToString(der)
}

func TestSeveralIssuers(t *testing.T) {
	t.Parallel()
	a, b := newIssuer(t, "key"), newIssuer(t, "key")
	keysA, keysB := writeFile(t, "a.json", a.keys()), writeFile(t, "b.json", b.keys())
	s := startStack(t, "[{limits: 50/1h}]", nil, "--jwt-audience", "api",
		"--jwt-issuer", "a", "--jwt-keys", keysA, "--jwt-issuer", "b", "--jwt-keys", keysB, "--jwt-issuer", "alias", "--jwt-keys", keysA)
	for _, token := range []string{
		a.bearer(claims{"iss": "a", "sub": "7"}), a.bearer(claims{"iss": "alias", "sub": "7"}), b.bearer(claims{"iss": "b", "sub": "7"}),
		b.bearer(claims{"iss": "a", "sub": "7"}), a.bearer(claims{"iss": "a", "sub": "b#7"}), a.bearer(claims{"iss": "c", "sub": "7"}),
	} {
		passes(t, 2, s.addr, "/", token)
	}
	for user, want := range map[string]int64{"7": 4, "b#7": 2, self: 6} {
		equal(t, "hits of "+user, s.used(t, user, "default", "1h"), want)
	}
}

func TestEnvoyWaitsForNoKeys(t *testing.T) {
	t.Parallel()
	old, renewed, release := newIssuer(t, "one"), newIssuer(t, "two"), make(chan struct{})
	var fetched atomic.Bool
	server := startApp(t, func(w http.ResponseWriter, r *http.Request) {
		if !fetched.Swap(true) {
			fmt.Fprint(w, old.keys())
			return
		}
		select {
		case <-release:
			fmt.Fprint(w, renewed.keys())
		case <-r.Context().Done():
		}
	})
	e := startEnvoyService(t, "127.0.0.1", append([]string{"--jwt-keys", server.URL}, tokenFlags...)...)
	d := descriptor("remote_address=192.0.2.1 authorization=")
	d.Entries[1].Value = strings.TrimPrefix(renewed.bearer(claims{"sub": "alice"}), "Authorization: ")
	e.ask(d)
	close(release)
	equal(t, "hits of the address meanwhile", e.used(t, "ip:192.0.2.1", "default", "1h"), 1)
	eventually(t, "the new key counts", func() bool { e.ask(d); return e.used(t, "alice", "default", "1h") > 0 })
	equal(t, "fetches", server.hits.Load(), 2)
}
