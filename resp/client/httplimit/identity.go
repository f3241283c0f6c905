package httplimit

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/textproto"
	"strings"
)

// ErrIdentity marks a request that names its sender in a way that cannot be believed or read.
var ErrIdentity = errors.New("cannot tell who is calling")

// Identity says how to tell who sent a request. The zero value uses the address of the connection.
type Identity struct {
	// Proxies are the peers whose X-Forwarded-For and other headers below are believed. They must overwrite what
	// clients send in those.
	Proxies Proxies
	// UserHeader names the user, GroupHeader their group, and AccountHeader who pays.
	UserHeader, GroupHeader, AccountHeader string
	// KeyHeader holds an API key. It is read from any peer, and is not verified here.
	KeyHeader string
	// AddressHeader, such as CF-Connecting-IP, gives the address in place of X-Forwarded-For.
	AddressHeader string
	// Tokens, if set, reads the token in Authorization. A bad token counts as none.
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

// NamesAccounts reports whether callers may have accounts.
func (id *Identity) NamesAccounts() bool {
	return id.AccountHeader != "" || id.Tokens != nil && id.Tokens.NamesAccounts()
}

// Caller reads the sender of r.
func (id *Identity) Caller(r *http.Request) (Caller, error) {
	h := headerReader{header: r.Header}
	caller := Caller{Address: ParseAddress(r.RemoteAddr), Key: h.sole(id.KeyHeader), AmongAccounts: id.NamesAccounts()}
	if id.Proxies.Trusts(caller.Address) {
		caller.Address = id.forwarded(caller.Address, &h)
		caller.Name, caller.Group, caller.Account = h.sole(id.UserHeader), h.sole(id.GroupHeader), h.sole(id.AccountHeader)
	}
	if id.Tokens != nil {
		id.ReadToken(&caller, h.sole("Authorization"))
	}
	return caller, h.err
}

// address is the sender's, whatever else its headers say.
func (id *Identity) address(r *http.Request) netip.Addr {
	peer := ParseAddress(r.RemoteAddr)
	if !id.Proxies.Trusts(peer) {
		return peer
	}
	return id.forwarded(peer, &headerReader{header: r.Header})
}

func (id *Identity) forwarded(proxy netip.Addr, h *headerReader) netip.Addr {
	if given := ParseAddress(h.sole(id.AddressHeader)); given.IsValid() {
		return given
	}
	return id.Proxies.Client(proxy, h.header["X-Forwarded-For"])
}

// ReadToken fills in what a caller lacks from the JSON Web Token in an Authorization header, if it has a good one.
func (id *Identity) ReadToken(caller *Caller, authorization string) {
	token := withoutScheme(authorization)
	if id.Tokens == nil || !looksLikeJWT(token) {
		return
	}
	if withoutScheme(caller.Key) == token {
		caller.Key = "" // or each bad token would have a count of its own
	}
	claims, ok := id.Tokens.Verify(token)
	if ok && (caller.Name == "" || caller.Name == claims.Name) {
		caller.Name, caller.Group = claims.Name, cmp.Or(caller.Group, claims.Group)
		caller.Account, caller.Token = cmp.Or(caller.Account, claims.Account), token
	}
}

// looksLikeJWT looks for three parts, and a '{' in base64 that a quote, a space or a line break follows.
func looksLikeJWT(token string) bool {
	return strings.Count(token, ".") == 2 && (strings.HasPrefix(token, "ey") || strings.HasPrefix(token, "ew"))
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
		return textproto.TrimString(values[0]) // HTTP/2 keeps spaces that an application would drop
	}
	if len(values) > 1 && h.err == nil {
		h.err = fmt.Errorf("%w: the header %s is repeated", ErrIdentity, name)
	}
	return ""
}

// withoutScheme drops the first word of a credential, such as Bearer, DPoP or ApiKey. Applications take a scheme in
// any letter case and with any spaces, so no spelling of it may make another key.
func withoutScheme(credential string) string {
	credential = textproto.TrimString(credential)
	if end := strings.IndexAny(credential, " \t"); end >= 0 {
		return textproto.TrimString(credential[end:])
	}
	return credential
}
