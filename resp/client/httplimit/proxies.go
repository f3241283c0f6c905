package httplimit

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Proxies are the networks of the load balancers and proxies in front of a server.
type Proxies []netip.Prefix

// UnmarshalText reads addresses and CIDR networks separated by commas, or "none".
func (p *Proxies) UnmarshalText(text []byte) error {
	*p = Proxies{}
	if strings.EqualFold(string(text), "none") {
		return nil
	}
	for item := range strings.SplitSeq(string(text), ",") {
		item = strings.TrimSpace(item)
		network, err := netip.ParsePrefix(item)
		if address := ParseAddress(item); address.IsValid() {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return fmt.Errorf("%q is not an address, a network such as 10.0.0.0/8, or none", item)
		}
		*p = append(*p, network)
	}
	return nil
}

// Trusts reports whether peer is one of the proxies.
func (p Proxies) Trusts(peer netip.Addr) bool {
	return slices.ContainsFunc(p, func(network netip.Prefix) bool { return network.Contains(peer) })
}

// Client walks X-Forwarded-For from its end, where the proxies wrote, to the first address that is not theirs.
// All before that is the client's own claim. An unreadable entry leaves the proxy that wrote it as the client.
func (p Proxies) Client(peer netip.Addr, forwardedFor []string) netip.Addr {
	for _, line := range slices.Backward(forwardedFor) {
		for line != "" {
			comma := strings.LastIndexByte(line, ',')
			hop := ParseAddress(strings.TrimSpace(line[comma+1:]))
			if !hop.IsValid() {
				return peer
			}
			if peer, line = hop, line[:max(comma, 0)]; !p.Trusts(peer) {
				return peer
			}
		}
	}
	return peer
}

// ParseAddress reads an address with or without a port. It returns the zero address for anything else.
func ParseAddress(text string) netip.Addr {
	var address netip.Addr
	switch {
	case text == "":
	case strings.Count(text, ":") == 1 || strings.Contains(text, "]:"):
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	default:
		address, _ = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return address.Unmap().WithZone("")
}
