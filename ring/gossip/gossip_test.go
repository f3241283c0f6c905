package gossip

import (
	"net"
	"slices"
	"strings"
	"testing"
)

func TestSeedStartsLast(t *testing.T) {
	c := newCluster(t)
	seed := c.freeAddr()
	a, b := c.start("a", c.freeAddr(), seed), c.start("b", c.freeAddr(), seed)
	c.eventually("problem reported", func() bool { return strings.Contains(a.Problem(), "refused") })
	if a.Alone() || !strings.HasPrefix(a.Problem(), seed) || strings.Contains(a.Problem(), "\n") {
		t.Errorf("alone = %v, problem = %q", a.Alone(), a.Problem())
	}
	s := c.start("seed", seed, seed)
	if !s.Alone() {
		t.Error("a node that is its own only seed has nobody to wait for")
	}
	c.agree("met", a, b, s)
	if len(a.Changed()) != 1 {
		t.Error("no change was signalled")
	}
	c.eventually("problem cleared", func() bool { return a.Problem() == "" })
}

func TestLeaveAndCrash(t *testing.T) {
	c := newCluster(t)
	nodes := c.form(4)
	nodes[3].Close()
	c.agree("left", nodes[:3]...)
	nodes[2].crash()
	c.agree("crash noticed", nodes[:2]...)
}

func TestRestart(t *testing.T) {
	for _, how := range []string{"same address", "new address", "same address without seeds"} {
		t.Run(how, func(t *testing.T) {
			c := newCluster(t)
			nodes := c.form(5)
			old, addr, seeds := nodes[4], nodes[4].Addr, []string{nodes[0].Addr}
			if how == "new address" {
				addr = c.freeAddr()
			}
			if strings.HasSuffix(how, "without seeds") {
				seeds = nil
			}
			old.crash()
			nodes[4] = c.start(old.Name, addr, seeds...)
			c.agree("restart seen", nodes...)
		})
	}
}

func TestNameInUse(t *testing.T) {
	c := newCluster(t)
	nodes := c.form(3)
	second := c.start(nodes[1].Name, c.freeAddr(), nodes[0].Addr)
	c.eventually("conflict", func() bool { return len(second.Conflict()) > 0 })
	c.wantError(<-second.Conflict(), nodes[1].Addr+` is already named "n1"`)
	c.agree("the first keeps the name", nodes...)
	if got := second.Members(); len(got) > 0 {
		t.Errorf("the second node was shown %v", got)
	}
}

// The seed is gone, so only the memory of lost peers can heal this split.
func TestSplitHeals(t *testing.T) {
	c := newCluster(t)
	nodes := c.form(5)
	nodes[0].Close()
	nodes = nodes[1:]
	for _, n := range nodes[:2] {
		c.side.Store(n.roster.self.gossipAddr.String(), 1)
	}
	c.agree("one side alone", nodes[:2]...)
	c.agree("other side alone", nodes[2:]...)
	c.side.Clear()
	c.agree("healed", nodes...)
}

func TestDNSSeedIsLookedUpAgain(t *testing.T) {
	c := newCluster(t)
	a := c.start("a", c.freeAddr())
	_, port, _ := net.SplitHostPort(a.Addr)
	b := c.start("b", c.freeAddr(), "nodes.test:"+port)
	if b.Alone() || !strings.Contains(b.Problem(), "no such host") {
		t.Errorf("alone = %v, problem = %q", b.Alone(), b.Problem())
	}
	c.dns.Store("nodes.test", addrs(c.ip))
	c.agree("met", a, b)
}

func TestAloneOnceTheSeedResolvesToSelf(t *testing.T) {
	c := newCluster(t)
	_, port, _ := net.SplitHostPort(c.freeAddr())
	n := c.start("a", "pod-0.test:"+port, "pods.test:"+port)
	if n.Alone() {
		t.Error("alone before the seed resolved")
	}
	c.dns.Store("pods.test", addrs(c.ip))
	c.eventually("change signalled", func() bool { return len(n.Changed()) > 0 })
	if !n.Alone() {
		t.Error("not alone")
	}
}

func TestIPv6(t *testing.T) {
	l, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6 loopback:", err)
	}
	l.Close()
	c := newCluster(t)
	c.ip = "::1"
	c.form(2)
}

func TestSecretRotation(t *testing.T) {
	c := newCluster(t)
	c.secrets = []string{"old"}
	nodes := c.form(2)
	for _, c.secrets = range [][]string{{"old", "new"}, {"new", "old"}, {"new"}} {
		for i, n := range nodes {
			n.Close()
			nodes[i] = c.start(n.Name, n.Addr, nodes[1-i].Addr)
			c.agree("restarted", nodes...)
		}
	}
}

func TestWrongSecretIsExplainedOnBothSides(t *testing.T) {
	for name, tc := range map[string]struct {
		seed, joiner       []string
		seedLog, joinerLog string
	}{
		"different":  {[]string{"a"}, []string{"b"}, "secret differs", "secret differs"},
		"missing":    {[]string{"a"}, nil, "this node has one", "this node has none"},
		"unexpected": {nil, []string{"b"}, "this node has none", "this node has one"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.secrets = tc.seed
			seed := c.start("seed", c.freeAddr())
			c.secrets = tc.joiner
			joiner := c.start("joiner", c.freeAddr(), seed.Addr)
			c.eventually("explained", func() bool {
				return strings.Contains(seed.logged.String(), tc.seedLog) &&
					strings.Contains(joiner.logged.String(), tc.joinerLog) && strings.Contains(joiner.Problem(), tc.joinerLog)
			})
			if got := slices.Concat(seed.Members(), joiner.Members()); len(got) > 0 {
				t.Errorf("members = %v", got)
			}
		})
	}
}

func TestStartErrors(t *testing.T) {
	c := newCluster(t)
	_, err := c.tryStart("b", c.start("a", c.freeAddr()).Addr)
	c.wantError(err, "cannot open the gossip port")
	_, err = c.tryStart(strings.Repeat("n", 500), c.freeAddr())
	c.wantError(err, "bytes too long")
	_, err = c.tryStart("", c.freeAddr())
	c.wantError(err, "--name must not be empty")
}
