package httplimit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/resp/client"
)

const (
	// KeyAddressGroup is the group of the count that one address's unlisted API keys share. A rule for it sets how much
	// they may send together.
	KeyAddressGroup = "api-key-address"
	// DescriptorPrefix starts the store's name for a descriptor of Envoy's.
	DescriptorPrefix = "envoy:"
)

var errNobody = fmt.Errorf("%w: there is no user and no IP address", ErrIdentity)

// A Caller is what is known of a request's sender. It counts as Name if set, else as Key if set, else as Address.
type Caller struct {
	Name, Key, Group string
	Address          netip.Addr
	// Account is who pays. Without one, the user is an account of the same name.
	Account string
	// AmongAccounts says that other callers have accounts. A Name without one then pays as "user:" and the name, so
	// that nobody can spend an account's quota by taking its name.
	AmongAccounts bool
	// Token is the JSON Web Token that names the caller. It has been verified.
	Token string
}

// User is the store's name for the caller.
func (c *Caller) User() (string, error) {
	switch {
	case c.Name != "":
		return NameUser(c.Name), nil
	case !c.Address.IsValid():
		return "", errNobody
	case c.Key != "":
		return KeyUser(c.Key), nil
	}
	return AddressUser(c.Address), nil
}

// AppendOptions adds the caller's group, account and address to the options of its pair.
func (c *Caller) AppendOptions(options []client.Option) []client.Option {
	if c.Group != "" {
		options = append(options, client.Group(c.Group))
	}
	if c.Account != "" {
		options = append(options, client.Account(AccountName(c.Account)))
	} else if c.AmongAccounts && c.Name != "" {
		options = append(options, client.Account("user:"+c.Name))
	}
	if c.Address.IsValid() {
		options = append(options, client.Address(c.Address))
	}
	return options
}

// Guard is nil unless the caller counts as its key. Anyone can make up keys, so those that the store does not list by
// name also share a count for each address, in the default policy alone. Guard joins that count, and must be the last
// option of a call whose first pair is the caller's.
func (c *Caller) Guard() client.Option {
	if c.Name != "" || c.Key == "" {
		return nil
	}
	group := client.Group(cmp.Or(c.Group, KeyAddressGroup))
	return client.AndAlike("key:"+AddressUser(c.Address), group, unlessListed, onlyDefault)
}

var detail, unlessListed, onlyDefault = client.Detail(), client.UnlessListed(), client.OnlyPolicy(defaultPolicy)

// An Ask is a Client's Allow, Peek or Refund.
type Ask func(ctx context.Context, user, service string, options ...client.Option) (client.Result, error)

// Decide asks about a caller, in one question that every policy of the store applies to.
func Decide(ctx context.Context, ask Ask, caller Caller, service string, options ...client.Option) Verdict {
	user, err := caller.User()
	if err != nil {
		return Verdict{Service: service, Err: err}
	}
	const ownOptions = 5
	all := caller.AppendOptions(append(append(make([]client.Option, 0, len(options)+ownOptions), options...), detail))
	if guard := caller.Guard(); guard != nil {
		all = append(all, guard)
	}
	result, err := ask(ctx, user, service, all...)
	return Verdict{Result: result, User: user, Service: service, Err: err}
}

// kinds are the prefixes that keep one kind of name from posing as another.
var kinds = []string{"ip:", "key:", "user:", "account:", DescriptorPrefix}

func looksLikeAKind(name string) bool {
	return slices.ContainsFunc(kinds, func(kind string) bool { return strings.HasPrefix(name, kind) })
}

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
// A scheme before a space, such as "Bearer" or "ApiKey", is not part of the key.
func KeyUser(key string) string {
	sum := sha256.Sum256([]byte(withoutScheme(key)))
	return "key:" + hex.EncodeToString(sum[:16])
}

// NameUser is the store's name for a named user: the name itself, so that rules can list it, unless it looks like
// another kind. Then it gets the prefix "user:".
func NameUser(name string) string {
	if looksLikeAKind(name) {
		return "user:" + name
	}
	return name
}

// AccountName is NameUser for an account, with the prefix "account:".
func AccountName(name string) string {
	if looksLikeAKind(name) {
		return "account:" + name
	}
	return name
}
