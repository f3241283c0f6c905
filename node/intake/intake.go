// Package intake bounds what the clients of an HTTP or gRPC port can make a process hold: connections, and the
// memory of their requests' headers.
//
// Past either bound, the address that holds the most loses a connection, so a flood from one address does not
// reach the others. The memory is an estimate: a parsed header takes many times its size on the wire.
package intake

import (
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// The memory for headers is bytesPerConnection for each connection allowed, and no less than minBytes.
	bytesPerConnection = 8 << 10
	minBytes           = 16 << 20
	logEvery           = 5 * time.Second
)

// A Port keeps the accounts of one listener.
type Port struct {
	maxConns      int
	maxBytes      int64
	expansion     int64         // bytes of memory for each byte of an unfinished request
	greeting      int64         // bytes that a new connection counts for
	headerTimeout time.Duration // 0 unless the port serves HTTP
	log           *slog.Logger
	logged        rate.Sometimes
	bytes         atomic.Int64
	dropped       atomic.Uint64

	mu      sync.Mutex // guards the rest, and each sender's conns
	conns   int
	senders map[netip.Prefix]*sender
}

// A sender is an IPv4 address or an IPv6 /64.
type sender struct {
	network netip.Prefix
	conns   map[*conn]struct{}
	bytes   atomic.Int64
}

// New makes the accounts of a port with up to maxConns connections.
func New(maxConns int, log *slog.Logger) *Port {
	return &Port{
		maxConns: maxConns, maxBytes: max(minBytes, int64(maxConns)*bytesPerConnection),
		log: log, logged: rate.Sometimes{Interval: logEvery}, senders: map[netip.Prefix]*sender{},
	}
}

// Dropped counts the connections that were closed to keep the bounds.
func (p *Port) Dropped() uint64 { return p.dropped.Load() }

// Listen puts a TCP listener under the bounds. Its server must have been given to GuardHTTP, or use GuardCalls.
func (p *Port) Listen(inner net.Listener) net.Listener { return listener{inner, p} }

type listener struct {
	net.Listener
	port *Port
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{TCPConn: accepted.(*net.TCPConn), port: l.port, opened: time.Now()}
	l.port.admit(c)
	c.change(func(h *holding) { h.greeting = l.port.greeting })
	return c, nil
}

func (p *Port) admit(c *conn) {
	network := networkOf(c.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap())
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.senders[network] == nil {
		p.senders[network] = &sender{network: network, conns: map[*conn]struct{}{}}
	}
	c.sender = p.senders[network]
	c.sender.conns[c] = struct{}{}
	p.conns++
	if p.conns > p.maxConns {
		busiest := greatest(p.senders, func(_ netip.Prefix, s *sender) int64 { return int64(len(s.conns)) })
		p.drop(p.senders[busiest].pick((*conn).dispensability), "connections")
	}
}

func networkOf(address netip.Addr) netip.Prefix {
	network, _ := address.Prefix(min(64, address.BitLen()))
	return network
}

// shed closes connections until the memory is within its bound.
func (p *Port) shed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.bytes.Load() > p.maxBytes && p.conns > 0 {
		largest := greatest(p.senders, func(_ netip.Prefix, s *sender) int64 { return s.bytes.Load() })
		p.drop(p.senders[largest].pick((*conn).size), "memory for requests' headers")
	}
}

func (s *sender) pick(score func(*conn) int64) *conn {
	return greatest(s.conns, func(c *conn, _ struct{}) int64 { return score(c) })
}

// greatest returns the key with the highest score. No score may be negative.
func greatest[K comparable, V any](items map[K]V, score func(K, V) int64) (best K) {
	highest := int64(-1)
	for key, value := range items {
		if s := score(key, value); s > highest {
			best, highest = key, s
		}
	}
	return best
}

// drop needs mu.
func (p *Port) drop(c *conn, short string) {
	p.forget(c)
	_ = c.TCPConn.Close() // its server finds out at the next read
	total := p.dropped.Add(1)
	p.logged.Do(func() {
		p.log.Warn("a port is full, so the address that holds the most loses connections",
			"port", c.TCPConn.LocalAddr().String(), "short_of", short, "address", c.sender.network.String(), "dropped", total)
	})
}

// forget needs mu.
func (p *Port) forget(c *conn) {
	if _, known := c.sender.conns[c]; !known {
		return
	}
	c.release()
	delete(c.sender.conns, c)
	p.conns--
	if len(c.sender.conns) == 0 {
		delete(p.senders, c.sender.network)
	}
}
