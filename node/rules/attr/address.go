package attr

import (
	"bytes"
	"errors"
	"net/netip"
)

// AddressMark starts the name of a user that stands for an address: "ip:192.0.2.7" or "ip:2001:db8::/64".
const AddressMark = "ip:"

// How much of an address names one caller, and one subnet. An IPv6 host owns a /64.
const (
	hostBits4, subnetBits4 = 32, 24
	hostBits6, subnetBits6 = 64, 56
)

var (
	errAddress = errors.New("must be an IP address, such as 192.0.2.7 or 2001:db8::1, without a port")
	errSubnet  = errors.New("the subnet is worked out from the address, so give that")
)

// ParseAddress reads a caller's address without allocating. The error reads on from the argument's name.
func ParseAddress(text []byte) (netip.Addr, error) {
	// Neither the address nor the error keeps the string.
	address, err := netip.ParseAddr(borrow(text))
	if err != nil {
		return netip.Addr{}, errAddress
	}
	return address.WithZone("").Unmap(), nil
}

// rangeOfUser returns the addresses that a user's name stands for, or the zero Prefix.
func rangeOfUser(user []byte) netip.Prefix {
	text, marked := bytes.CutPrefix(user, []byte(AddressMark))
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

// appendCounted appends the name of the host or the subnet that an address is counted as, or nothing if it is zero.
func appendCounted(out []byte, address netip.Addr, subnet bool) []byte {
	bits := hostBits6
	switch {
	case !address.IsValid():
		return out
	case address.Is4() && subnet:
		bits = subnetBits4
	case address.Is4():
		bits = hostBits4
	case subnet:
		bits = subnetBits6
	}
	return AppendRange(append(out, AddressMark...), netip.PrefixFrom(address, bits).Masked())
}

// firstCounted returns the first address of those that are counted under a name.
func firstCounted(name []byte) netip.Addr {
	text, _, _ := bytes.Cut(bytes.TrimPrefix(name, []byte(AddressMark)), []byte("/"))
	address, _ := ParseAddress(text)
	return address
}

// AppendRange appends a range, or a lone address without its length.
func AppendRange(out []byte, r netip.Prefix) []byte {
	if r.IsSingleIP() {
		return r.Addr().AppendTo(out)
	}
	return r.AppendTo(out)
}
