package gossip

import (
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// maxDialTime is short so that a join across a split that has just healed does
// not sit out the kernel's pause between connection attempts.
const maxDialTime = 750 * time.Millisecond

// Memberlist does not authenticate the byte that gives a message's encryption
// version. If it reads 0 on a genuine message, memberlist strips padding that is
// not there and can panic. No node sends that version, so it is refused.
const (
	paddedVersion       = 0
	encryptedStreamType = 10 // first byte of an encrypted stream
	streamVersionOffset = 5  // after the type and a length; in a packet the version is first
)

var errPaddedVersion = errors.New("unsupported encryption version 0")

func listen(bind netip.AddrPort, logger *log.Logger) (memberlist.Transport, error) {
	if bind.Addr().Zone() != "" {
		// Memberlist would fail to parse it, and listen on every interface.
		return nil, fmt.Errorf("%s has an IPv6 zone, which gossip does not support", bind.Addr())
	}
	return memberlist.NewNetTransport(&memberlist.NetTransportConfig{
		BindAddrs: []string{bind.Addr().String()}, BindPort: int(bind.Port()), Logger: logger,
	})
}

// guard stands between memberlist and its sockets. It keeps unencrypted gossip
// on loopback, whatever DNS or a peer says, and refuses the padded version.
type guard struct {
	memberlist.Transport
	encrypted bool
	packets   chan *memberlist.Packet
	streams   chan net.Conn

	// The sockets do not shut down while a delivery is blocked, so deliveries are
	// dropped from closing on, and taken until closed.
	closing, closed chan struct{}
	once            sync.Once
}

func newGuard(sockets memberlist.Transport, encrypted bool) *guard {
	g := &guard{
		Transport: sockets, encrypted: encrypted,
		packets: make(chan *memberlist.Packet), streams: make(chan net.Conn),
		closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go g.relay()
	return g
}

func (g *guard) relay() {
	for {
		select {
		case p := <-g.Transport.PacketCh():
			if !g.encrypted || p.Buf[0] != paddedVersion {
				deliver(g.packets, p, g.closing)
			}
		case conn := <-g.Transport.StreamCh():
			if !deliver[net.Conn](g.streams, &guardedConn{Conn: conn}, g.closing) {
				conn.Close()
			}
		case <-g.closed:
			return
		}
	}
}

func deliver[T any](to chan<- T, value T, cancel <-chan struct{}) bool {
	select {
	case to <- value:
		return true
	case <-cancel:
		return false
	}
}

func (g *guard) PacketCh() <-chan *memberlist.Packet { return g.packets }
func (g *guard) StreamCh() <-chan net.Conn           { return g.streams }

func (g *guard) Shutdown() (err error) {
	g.once.Do(func() {
		close(g.closing)
		err = g.Transport.Shutdown()
		close(g.closed)
	})
	return err
}

func (g *guard) permit(addr string) error {
	to, err := netip.ParseAddrPort(addr)
	if err == nil && !g.encrypted && !to.Addr().IsLoopback() {
		return fmt.Errorf("%s is %w", to.Addr(), errNeedsSecret)
	}
	return err
}

func (g *guard) WriteTo(packet []byte, addr string) (time.Time, error) {
	if err := g.permit(addr); err != nil {
		return time.Time{}, err
	}
	return g.Transport.WriteTo(packet, addr)
}

func (g *guard) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	if err := g.permit(addr); err != nil {
		return nil, err
	}
	conn, err := g.Transport.DialTimeout(addr, min(timeout, maxDialTime))
	if err != nil {
		return nil, err
	}
	return &guardedConn{Conn: conn}, nil
}

// guardedConn checks the header of the one message that a stream brings.
type guardedConn struct {
	net.Conn
	header []byte
}

func (c *guardedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.header = append(c.header, p[:min(n, streamVersionOffset+1-len(c.header))]...)
	if len(c.header) > streamVersionOffset && c.header[0] == encryptedStreamType && c.header[streamVersionOffset] == paddedVersion {
		return 0, errPaddedVersion
	}
	return n, err
}
