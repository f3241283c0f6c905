package httplimit

import (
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
	// Proxies are the peers whose X-Forwarded-For, UserHeader and GroupHeader are believed.
	Proxies Proxies
	// UserHeader names the user, and GroupHeader their group. The proxies must overwrite what clients send in them.
	UserHeader, GroupHeader string
	// KeyHeader holds an API key. It is read from any peer, and is not verified here.
	KeyHeader string
}

// A Caller is what is known of a request's sender. It counts as Name if set, else as Key if set, else as Address.
type Caller struct {
	Name, Key, Group string
	Address          netip.Addr
}

// Caller reads the sender of r.
func (id *Identity) Caller(r *http.Request) (Caller, error) {
	peer := ParseAddress(r.RemoteAddr)
	caller := Caller{Address: peer}
	var keyErr, nameErr, groupErr error
	caller.Key, keyErr = soleHeader(r, id.KeyHeader)
	if id.Proxies.Trusts(peer) {
		caller.Address = id.Proxies.client(peer, r.Header["X-Forwarded-For"])
		caller.Name, nameErr = soleHeader(r, id.UserHeader)
		caller.Group, groupErr = soleHeader(r, id.GroupHeader)
	}
	return caller, errors.Join(keyErr, nameErr, groupErr)
}

// soleHeader refuses a repeated header, as the application might read the other one.
func soleHeader(r *http.Request, name string) (string, error) {
	if name == "" {
		return "", nil
	}
	if len(r.Header.Values(name)) > 1 {
		return "", fmt.Errorf("%w: the header %s is repeated", ErrIdentity, name)
	}
	return r.Header.Get(name), nil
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
	if scheme, token, ok := strings.Cut(key, " "); ok && strings.EqualFold(scheme, "Bearer") {
		key = strings.TrimSpace(token)
	}
	sum := sha256.Sum256([]byte(key))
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
