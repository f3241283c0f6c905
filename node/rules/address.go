package rules

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// ParseRange reads the address of a rule: one, or a range such as 192.0.2.0/24.
func ParseRange(text string) (netip.Prefix, error) {
	written, err := netip.ParsePrefix(text)
	if address, notOne := netip.ParseAddr(text); notOne == nil && address.Zone() == "" {
		written, err = address.Prefix(address.BitLen())
	}
	switch {
	case err != nil:
		return netip.Prefix{}, fmt.Errorf("address %.60q must be one such as 192.0.2.7, or a range such as 192.0.2.0/24", text)
	case written != written.Masked():
		return netip.Prefix{}, fmt.Errorf("address %s does not start its range; write %s, or %s alone",
			text, written.Masked(), written.Addr())
	}
	return canonicalRange(written), nil
}

func canonicalRange(r netip.Prefix) netip.Prefix {
	const mappedBits = 96
	if r = r.Masked(); r.Addr().Is4In6() {
		return netip.PrefixFrom(r.Addr().Unmap(), r.Bits()-mappedBits)
	}
	return r
}

// FormatRange is the inverse of ParseRange. It is empty for the zero Prefix.
func FormatRange(r netip.Prefix) string { return string(attr.AppendRange(nil, r)) }

// CheckReach refuses a rule that is meant for addresses and would match none. Rules that are stored already still load.
func (k Key) CheckReach() error {
	if k.Kind >= ruleKinds || !strings.HasPrefix(k.User, attr.AddressMark) {
		return nil
	}
	if call := (attr.Call{User: []byte(k.User)}); string(call.Get(attr.Address)) == k.User {
		return nil
	}
	return fmt.Errorf("user %s is never the name of a caller from the gateway, which writes ip:192.0.2.7 or "+
		"ip:2001:db8::/64; give the rule an address instead of a user", Quote(k.User))
}
