// Package nodetest runs real nodes inside a test's process.
package nodetest

import (
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/ports"
	"github.com/ringlimit/ringlimit/replication"
)

// Open starts a node on loopback that joins seeds, and returns it with a listener on its client port.
func Open(dir string, seeds ...string) (*node.Node, *net.TCPListener, error) {
	return open(dir, func(c *node.Config) { c.Cluster.Seeds = seeds })
}

func open(dir string, adjust func(*node.Config)) (*node.Node, *net.TCPListener, error) {
	loopback := netip.MustParseAddr("127.0.0.1")
	addr := netip.AddrPortFrom(loopback, uint16(ports.Free(loopback)))
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		return nil, nil, err
	}
	config := node.Config{MaxMemory: 1 << 30, Log: slog.New(slog.DiscardHandler), Cluster: replication.Config{
		Name: addr.String(), Bind: loopback.String(), Addr: addr.String(), ClientAddr: addr.String(), Dir: dir, Replicas: 1,
	}}
	adjust(&config)
	n, err := node.New(config)
	if err == nil {
		err = n.Start()
	}
	return n, listener, err
}

// Start is Open for a test: it waits until the node is ready, and closes it afterwards.
func Start(t testing.TB, seeds ...string) (*node.Node, *net.TCPListener) {
	t.Helper()
	return StartWith(t, func(c *node.Config) { c.Cluster.Seeds = seeds })
}

// StartWith is Start for a node whose settings the test adjusts.
func StartWith(t testing.TB, adjust func(*node.Config)) (*node.Node, *net.TCPListener) {
	t.Helper()
	n, listener, err := open(t.TempDir(), adjust)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = listener.Close(), n.Close() })
	Await(t, "the node to be ready", n.Cluster.Ready)
	return n, listener
}

// Await fails the test if something does not come true in good time.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}
