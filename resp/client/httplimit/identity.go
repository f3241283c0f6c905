package httplimit

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// ErrIdentity marks a request that names its sender in a way that cannot be believed or read.
var ErrIdentity = errors.New("cannot tell who is calling")

// Identity says how to tell who sent a request. The zero value uses the address of the connection.
type Identity struct {
	// Proxies are the peers whose X-Forwarded-For and other headers below are believed. They must overwrite what
	// clients send in those.
	Proxies Proxies
	// UserHeader names the user, and GroupHeader their group.
	UserHeader, GroupHeader string
	// KeyHeader holds an API key. It is read from any peer, and is not verified here.
	KeyHeader string
	// AddressHeader, such as CF-Connecting-IP, gives the address in place of X-Forwarded-For.
	AddressHeader string
	// Tokens, if set, reads the bearer token in Authorization. A bad token counts as none.
	Tokens Tokens
}

// Tokens verifies JSON Web Tokens. Package token makes one.
type Tokens interface {
	// Verify returns the claims of a good token.
	Verify(token string) (claims Claims, ok bool)
	// NamesAccounts reports whether any token may name an account.
	NamesAccounts() bool
}

// Claims are what a good token says of its bearer.
type Claims struct{ Name, Group, Account string }

// A Caller is what is known of a request's sender. It counts as Name if set, else as Key if set, else as Address.
type Caller struct {
	Name, Key, Group string
	Address          netip.Addr
}

// Caller reads the sender of r.
func (id *Identity) Caller(r *http.Request) (Caller, error) {
	peer, h := ParseAddress(r.RemoteAddr), headerReader{header: r.Header}
	caller := Caller{Address: peer, Key: h.sole(id.KeyHeader)}
	if id.Proxies.Trusts(peer) {
		caller.Address = ParseAddress(h.sole(id.AddressHeader))
		if !caller.Address.IsValid() {
			caller.Address = id.Proxies.Client(peer, r.Header["X-Forwarded-For"])
		}
		caller.Name, caller.Group = h.sole(id.UserHeader), h.sole(id.GroupHeader)
	}
	if id.Tokens != nil {
		id.ReadToken(&caller, h.sole("Authorization"))
	}
	return caller, h.err
}

// ReadToken fills in what a caller lacks from the JSON Web Token in an Authorization header, if it has a good one.
func (id *Identity) ReadToken(caller *Caller, authorization string) {
	token := withoutScheme(authorization)
	if id.Tokens == nil || strings.Count(token, ".") != 2 || !strings.HasPrefix(token, "ey") { // a JWT starts with '{' in base64
		return
	}
	if caller.Key == authorization {
		caller.Key = "" // or each bad token would have a count of its own
	}
	claims, ok := id.Tokens.Verify(token)
	if ok && (caller.Name == "" || caller.Name == claims.Name) {
		caller.Name, caller.Group = claims.Name, cmp.Or(caller.Group, claims.Group)
	}
}

// A headerReader keeps its first error.
type headerReader struct {
	header http.Header
	err    error
}

// sole refuses a repeated header, as the application might read the other one.
func (h *headerReader) sole(name string) string {
	if name == "" {
		return ""
	}
	values := h.header.Values(name)
	if len(values) == 1 {
		return values[0]
	}
	if len(values) > 1 && h.err == nil {
		h.err = fmt.Errorf("%w: the header %s is repeated", ErrIdentity, name)
	}
	return ""
}

func withoutScheme(credential string) string {
	if scheme, token, ok := strings.Cut(credential, " "); ok && strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return credential
}

// kinds are the prefixes that keep one kind of user from posing as another.
var kinds = []string{"ip:", "key:", "user:"}

// AddressUser is the store's name for an address: "ip:192.0.2.7", or "ip:2001:db8::/64" as one host owns a /64.
// It is empty for the zero address.
func AddressUser(address netip.Addr) string {
	var text [64]byte
	switch address = address.Unmap(); {
	case address.Is4():
		return string(address.AppendTo(append(text[:0], "ip:"...)))
	case address.Is6():
		network, _ := address.Prefix(64)
		return string(network.AppendTo(append(text[:0], "ip:"...)))
	}
	return ""
}

// KeyUser is the store's name for an API key: "key:" and the first 32 hex digits of its SHA-256.
// A leading "Bearer " is not part of the key.
func KeyUser(key string) string {
	sum := sha256.Sum256([]byte(withoutScheme(key)))
	return "key:" + hex.EncodeToString(sum[:16])
}

// NameUser is the store's name for a named user: the name itself, so that rules can list it, unless it looks like
// another kind. Then it gets the prefix "user:".
func NameUser(name string) string {
	if slices.ContainsFunc(kinds, func(kind string) bool { return strings.HasPrefix(name, kind) }) {
		return "user:" + name
	}
	return name
}
