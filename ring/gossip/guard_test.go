package gossip

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hashicorp/memberlist"
)

// fakeSockets counts what is sent, and sends nothing.
type fakeSockets struct {
	memberlist.Transport
	packets chan *memberlist.Packet
	sent    int
}

func (f *fakeSockets) PacketCh() <-chan *memberlist.Packet { return f.packets }
func (f *fakeSockets) StreamCh() <-chan net.Conn           { return nil }
func (f *fakeSockets) Shutdown() error                     { return nil }

func (f *fakeSockets) WriteTo([]byte, string) (time.Time, error) {
	f.sent++
	return time.Time{}, nil
}

func (f *fakeSockets) DialTimeout(string, time.Duration) (net.Conn, error) {
	f.sent++
	return nil, nil
}

func TestOnlyEncryptedGossipLeavesLoopback(t *testing.T) {
	for _, tc := range []struct {
		to        string
		encrypted bool
		want      int
	}{{"192.0.2.1:1", false, 0}, {"[2001:db8::1]:1", false, 0}, {"name.test:1", false, 0}, {"127.0.0.1:1", false, 2}, {"192.0.2.1:1", true, 2}} {
		sockets := &fakeSockets{}
		g := newGuard(sockets, tc.encrypted)
		_, writeErr := g.WriteTo(nil, tc.to)
		_, dialErr := g.DialTimeout(tc.to, time.Second)
		if sockets.sent != tc.want || (writeErr != nil && dialErr != nil) != (tc.want == 0) {
			t.Errorf("%+v: sent %d; errors %v, %v", tc, sockets.sent, writeErr, dialErr)
		}
		_ = g.Shutdown()
	}
}

func TestPaddedPacketIsDropped(t *testing.T) {
	sockets := &fakeSockets{packets: make(chan *memberlist.Packet, 2)}
	g := newGuard(sockets, true)
	defer func() { _ = g.Shutdown() }()
	sockets.packets <- &memberlist.Packet{Buf: []byte{0, 7}}
	sockets.packets <- &memberlist.Packet{Buf: []byte{1, 7}}
	if got := <-g.PacketCh(); got.Buf[0] != 1 {
		t.Errorf("delivered %v", got.Buf)
	}
}

type readerConn struct {
	net.Conn
	r io.Reader
}

func (c readerConn) Read(p []byte) (int, error) { return c.r.Read(p) }

// The stream is a real node's, so this also checks where the version is.
func TestPaddedStreamIsRefused(t *testing.T) {
	c := newCluster(t)
	c.secrets = []string{"s"}
	l, err := net.Listen("tcp", net.JoinHostPort(c.ip, "0"))
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	c.start("a", c.freeAddr(), nodeAddr(l.Addr().(*net.TCPAddr).AddrPort()))
	conn, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	stream := make([]byte, 32)
	if _, err := io.ReadFull(conn, stream); err != nil || stream[streamVersionOffset] != 1 {
		t.Fatalf("stream = %v, %v", stream, err)
	}
	for version, want := range []error{errPaddedVersion, nil} {
		stream[streamVersionOffset] = byte(version)
		for _, r := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream))} {
			if _, err := io.ReadAll(&guardedConn{Conn: readerConn{r: r}}); !errors.Is(err, want) {
				t.Errorf("version %d: error = %v, want %v", version, err, want)
			}
		}
	}
}
