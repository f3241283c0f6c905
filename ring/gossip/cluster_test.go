package gossip

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
)

// cluster runs nodes on real loopback sockets, with a fake DNS and links that can be cut.
type cluster struct {
	*testing.T
	ip      string
	secrets []string
	used    map[string]bool

	dns  sync.Map // host name to []netip.Addr
	side sync.Map // gossip address to a number; different numbers cannot talk
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	c := &cluster{T: t, ip: "127.0.0.1", used: map[string]bool{}}
	if runtime.GOOS == "linux" {
		// On an address of its own, no other test takes a port that this one has freed.
		c.ip = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
	}
	return c
}

// freeAddr returns a node address whose gossip port is free.
func (c *cluster) freeAddr() string {
	for {
		sockets, err := listen(netip.AddrPortFrom(netip.MustParseAddr(c.ip), 0), log.Default())
		if err == nil {
			port := sockets.(*memberlist.NetTransport).GetAutoBindPort()
			_ = sockets.Shutdown()
			if addr := net.JoinHostPort(c.ip, fmt.Sprint(port-PortOffset)); !c.used[addr] {
				c.used[addr] = true
				return addr
			}
		} else if !strings.Contains(err.Error(), "in use") {
			c.Fatal(err)
		}
	}
}

func (c *cluster) lookup(_ context.Context, _, host string) ([]netip.Addr, error) {
	if ips, ok := c.dns.Load(host); ok {
		return ips.([]netip.Addr), nil
	}
	return nil, errors.New("no such host")
}

func addrs(ips ...string) (parsed []netip.Addr) {
	for _, ip := range ips {
		parsed = append(parsed, netip.MustParseAddr(ip))
	}
	return parsed
}

// cuttable drops what is sent to the other side of a split.
type cuttable struct {
	memberlist.Transport
	c    *cluster
	from string
}

func (t cuttable) cut(to string) bool {
	a, _ := t.c.side.Load(t.from)
	b, _ := t.c.side.Load(to)
	return a != b
}

func (t cuttable) WriteTo(packet []byte, to string) (time.Time, error) {
	if t.cut(to) {
		return time.Now(), nil
	}
	return t.Transport.WriteTo(packet, to)
}

func (t cuttable) DialTimeout(to string, timeout time.Duration) (net.Conn, error) {
	if t.cut(to) {
		time.Sleep(timeout)
		return nil, errors.New("i/o timeout")
	}
	return t.Transport.DialTimeout(to, timeout)
}

// logBuffer collects a node's log.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

type testNode struct {
	*Gossip
	Member
	logged *logBuffer
}

func (c *cluster) tryStart(name, addr string, seeds ...string) (testNode, error) {
	n := testNode{Member: Member{name, "zone of " + name, rand.Uint64(), addr}, logged: &logBuffer{}}
	config := Config{Self: n.Member, Bind: c.ip, Seeds: seeds, Secrets: c.secrets, Log: slog.New(slog.NewTextHandler(n.logged, nil))}
	var err error
	n.Gossip, err = start(config, network{c.lookup, func(bind netip.AddrPort, l *log.Logger) (memberlist.Transport, error) {
		sockets, err := listen(bind, l)
		return cuttable{sockets, c, bind.String()}, err
	}})
	if err == nil {
		c.Cleanup(n.Close)
	}
	return n, err
}

func (c *cluster) start(name, addr string, seeds ...string) testNode {
	c.Helper()
	n, err := c.tryStart(name, addr, seeds...)
	if err != nil {
		c.Fatal(err)
	}
	return n
}

// form starts nodes that join the first, and waits until all know each other.
func (c *cluster) form(size int) []testNode {
	c.Helper()
	nodes := []testNode{c.start("n0", c.freeAddr())}
	for i := 1; i < size; i++ {
		nodes = append(nodes, c.start(fmt.Sprint("n", i), c.freeAddr(), nodes[0].Addr))
	}
	c.agree("formed", nodes...)
	return nodes
}

// crash stops a node without a word to the others.
func (n testNode) crash() {
	n.closing.Do(func() {
		n.stop()
		n.loops.Wait()
		_ = n.list.Shutdown()
	})
}

func (c *cluster) eventually(what string, ok func() bool) {
	c.Helper()
	began := time.Now()
	for !ok() {
		if time.Since(began) > 30*time.Second {
			c.Fatalf("timed out: %s", what)
		}
		time.Sleep(2 * time.Millisecond)
	}
	c.Logf("%s after %v", what, time.Since(began).Round(time.Millisecond))
}

// agree waits until each node's members are exactly the others.
func (c *cluster) agree(what string, nodes ...testNode) {
	c.Helper()
	c.eventually(what, func() bool {
		for _, n := range nodes {
			members := append(n.Members(), n.Member)
			missing := func(other testNode) bool { return !slices.Contains(members, other.Member) }
			if len(members) != len(nodes) || slices.ContainsFunc(nodes, missing) {
				return false
			}
		}
		return true
	})
	for _, n := range nodes {
		if len(n.Conflict()) > 0 {
			c.Errorf("%s: %v", n.Addr, <-n.Conflict())
		}
	}
}

func (c *cluster) wantError(err error, part string) {
	c.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
		c.Errorf("error = %v, want one line with %q", err, part)
	}
}
