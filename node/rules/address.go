package rules

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unsafe"
)

// addressMark starts the name of a user that stands for an address: "ip:192.0.2.7" or "ip:2001:db8::/64".
const addressMark = "ip:"

// How much of an address names one caller, and one subnet. An IPv6 host owns a /64.
const (
	hostBits4, subnetBits4 = 32, 24
	hostBits6, subnetBits6 = 64, 56
)

var errAddress = errors.New("must be an IP address, such as 192.0.2.7 or 2001:db8::1, without a port")

// ParseAddress reads a caller's address without allocating. The error reads on from the argument's name.
func ParseAddress(text []byte) (netip.Addr, error) {
	// Neither the address nor the error keeps the string.
	address, err := netip.ParseAddr(unsafe.String(unsafe.SliceData(text), len(text)))
	if err != nil {
		return netip.Addr{}, errAddress
	}
	return address.WithZone("").Unmap(), nil
}

// rangeOfUser returns the addresses that a user's name stands for, or the zero Prefix.
func rangeOfUser(user []byte) netip.Prefix {
	text, marked := bytes.CutPrefix(user, []byte(addressMark))
	if !marked {
		return netip.Prefix{}
	}
	text, isHost6 := bytes.CutSuffix(text, []byte("/64"))
	address, _ := ParseAddress(text) // the zero address makes the zero Prefix
	if isHost6 {
		return netip.PrefixFrom(address, hostBits6)
	}
	return netip.PrefixFrom(address, address.BitLen())
}

// appendSubject appends the name of the host or the subnet that an address is counted as.
func appendSubject(out []byte, address netip.Addr, subject Subject) []byte {
	bits := hostBits6
	switch {
	case address.Is4() && subject == Address:
		bits = hostBits4
	case address.Is4():
		bits = subnetBits4
	case subject == Subnet:
		bits = subnetBits6
	}
	return appendRange(append(out, addressMark...), netip.PrefixFrom(address, bits).Masked())
}

// StartOfSubnet returns the first address of a subnet that a policy counts under this name.
func StartOfSubnet(subject []byte) netip.Addr {
	subnet, _ := netip.ParsePrefix(strings.TrimPrefix(string(subject), addressMark))
	return subnet.Addr()
}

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
func FormatRange(r netip.Prefix) string { return string(appendRange(nil, r)) }

func appendRange(out []byte, r netip.Prefix) []byte {
	if r.IsSingleIP() {
		return r.Addr().AppendTo(out)
	}
	return r.AppendTo(out)
}

// CheckReach refuses a rule that is meant for addresses and would match none. Rules that are stored already still load.
func (k Key) CheckReach() error {
	if k.Kind >= ruleKinds || !strings.HasPrefix(k.User, addressMark) {
		return nil
	}
	if r := rangeOfUser([]byte(k.User)); r.IsValid() && string(appendSubject(nil, r.Addr(), Address)) == k.User {
		return nil
	}
	return fmt.Errorf("user %s is never the name of a caller from the gateway, which writes ip:192.0.2.7 or "+
		"ip:2001:db8::/64; give the rule an address instead of a user", Quote(k.User))
}

// rangeSizes is a set of prefix lengths: a bit for each of IPv6's, and then for each of IPv4's.
type rangeSizes [3]uint64

const firstSize4 = 129

func (s *rangeSizes) add(r netip.Prefix) {
	bit := r.Bits()
	if r.Addr().Is4() {
		bit += firstSize4
	}
	s[bit/64] |= 1 << (bit % 64)
}

func (s *rangeSizes) addAll(o rangeSizes) {
	for i := range s {
		s[i] |= o[i]
	}
}

// longestFirst lists the lengths of each family.
func (s *rangeSizes) longestFirst() (v4, v6 []int) {
	for bit := firstSize4 + hostBits4; bit >= 0; bit-- {
		switch {
		case s[bit/64]>>(bit%64)&1 == 0:
		case bit >= firstSize4:
			v4 = append(v4, bit-firstSize4)
		default:
			v6 = append(v6, bit)
		}
	}
	return v4, v6
}
