package gossip

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	defaultPort   = 6379
	maxPort       = math.MaxUint16 - PortOffset
	lookupTimeout = 2 * time.Second
)

var errNeedsSecret = errors.New("beyond loopback, which needs --cluster-secret (the same on every node)")

// endpoint is a host, by name or IP address, and its gossip port.
type endpoint struct {
	host string
	port uint16
}

// parseEndpoint reads a node's address as users write it: host or host:port.
func parseEndpoint(text string) (endpoint, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), strconv.Itoa(defaultPort)
	}
	if _, err := netip.ParseAddr(host); err != nil && (host == "" || strings.ContainsAny(host, ":/[]@, \t\r\n")) {
		return endpoint{}, fmt.Errorf("%q is not a host or host:port", text)
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 || n > maxPort {
		return endpoint{}, fmt.Errorf("%q needs a port from 1 to %d, as gossip uses that port + %d", text, maxPort, PortOffset)
	}
	return endpoint{host, uint16(n) + PortOffset}, nil
}

// ip returns the host's address if it was written as one.
func (e endpoint) ip() (netip.Addr, bool) {
	ip, err := netip.ParseAddr(e.host)
	return ip.Unmap(), err == nil
}

type lookupFunc func(ctx context.Context, network, host string) ([]netip.Addr, error)

func (e endpoint) resolve(ctx context.Context, lookup lookupFunc) ([]netip.Addr, error) {
	if ip, ok := e.ip(); ok {
		return []netip.Addr{ip}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := lookup(ctx, "ip", e.host)
	var ips []netip.Addr
	for _, ip := range found {
		ips = append(ips, ip.Unmap())
	}
	return ips, err
}

// location is where this node's gossip is.
type location struct {
	bind, advertised netip.AddrPort
	interfaces       []netip.Addr // this machine's addresses, if bind is a wildcard
}

func locate(c Config, lookup lookupFunc) (at location, err error) {
	if slices.Contains(c.Secrets, "") {
		return at, errors.New("--cluster-secret is empty")
	}
	bind, err := netip.ParseAddr(c.Bind)
	if err != nil {
		return at, fmt.Errorf("--bind %q is not an IP address", c.Bind)
	}
	self, err := parseEndpoint(c.Self.Addr)
	if err != nil {
		return at, fmt.Errorf("this node's address: %w", err)
	}
	at.bind = netip.AddrPortFrom(bind.Unmap(), self.port)
	if len(c.Secrets) == 0 && !bind.IsLoopback() {
		return at, fmt.Errorf("gossip on %s is %w", bind, errNeedsSecret)
	}
	if bind.IsUnspecified() {
		if at.interfaces, err = interfaceAddrs(); err != nil {
			return at, err
		}
	}
	ip := at.advertisedIP(self, lookup)
	if !ip.IsValid() || ip.IsUnspecified() {
		return at, fmt.Errorf("other nodes cannot reach %s: set --advertise to an address of this machine", c.Self.Addr)
	}
	if len(c.Secrets) == 0 && !ip.IsLoopback() {
		return at, fmt.Errorf("--advertise %s is %w", ip, errNeedsSecret)
	}
	at.advertised = netip.AddrPortFrom(ip.WithZone(""), self.port)
	return at, nil
}

// advertisedIP picks the IP address that memberlist needs. A host name only helps
// to choose among this machine's own: the name of a pod that has just started
// may not resolve yet, or may still give the address of its last boot.
func (at location) advertisedIP(self endpoint, lookup lookupFunc) netip.Addr {
	if ip, ok := self.ip(); ok {
		return ip
	}
	if !at.bind.Addr().IsUnspecified() {
		return at.bind.Addr()
	}
	named, _ := self.resolve(context.Background(), lookup)
	candidates := slices.Concat(named, at.interfaces)
	for _, usable := range []func(netip.Addr) bool{netip.Addr.IsGlobalUnicast, netip.Addr.IsLoopback} {
		for _, ip := range candidates {
			if usable(ip) && slices.Contains(at.interfaces, ip) {
				return ip
			}
		}
	}
	return netip.Addr{}
}

func interfaceAddrs() (ips []netip.Addr, err error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("listing this machine's addresses: %w", err)
	}
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips, nil
}

func (at location) isSelf(addr netip.AddrPort) bool {
	if addr == at.bind || addr == at.advertised {
		return true
	}
	local := addr.Addr().IsLoopback() || slices.Contains(at.interfaces, addr.Addr())
	return local && at.bind.Addr().IsUnspecified() && addr.Port() == at.bind.Port()
}

// others returns a seed's addresses without this node's own.
func (at location) others(ips []netip.Addr, port uint16) (addrs []netip.AddrPort) {
	for _, ip := range ips {
		addr := netip.AddrPortFrom(ip, port)
		// "localhost" gives one address of each family, and means one node.
		twin := port == at.bind.Port() && ip.IsLoopback() && at.bind.Addr().IsLoopback() &&
			ip.Is4() != at.bind.Addr().Is4() && slices.Contains(ips, at.bind.Addr())
		if !twin && !at.isSelf(addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// nodeAddr writes a gossip address as users know the node, by its --port.
func nodeAddr(gossipAddr netip.AddrPort) string {
	return netip.AddrPortFrom(gossipAddr.Addr(), gossipAddr.Port()-PortOffset).String()
}
