package chaos

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A fault befalls one node of a business for about so long.
type fault struct {
	name  string
	usual time.Duration
	cause func(b *business, n *harness.Node, length time.Duration)
}

var (
	crash   = fault{"crash", calm, (*business).crash}
	freeze  = fault{"freeze", outage, (*business).freeze}
	split   = fault{"split", outage, (*business).split}
	restart = fault{"restart", 0, (*business).restart}
	replace = fault{"replace", 0, (*business).replace}
	isolate = fault{"cut off the region of", outage, (*business).isolate}
)

// suffer returns once every partition has its copies again, as the promises are for one fault at a time.
func (b *business) suffer(f fault, n *harness.Node, length time.Duration) {
	b.t.Helper()
	b.t.Logf("%7.3fs %s %s (%s) for %v", b.now().Seconds(), f.name, n.Name, n.Addr(), length)
	f.cause(b, n, length)
	b.t.Logf("%7.3fs over", b.now().Seconds())
	awaitAllCopies(b.t, b.regionOf(n))
}

func (b *business) regionOf(n *harness.Node) *harness.Cluster {
	return b.regions[slices.IndexFunc(b.regions, func(c *harness.Cluster) bool { return slices.Contains(c.Nodes, n) })]
}

func without(nodes []*harness.Node, these ...*harness.Node) []*harness.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *harness.Node) bool { return slices.Contains(these, n) })
}

func (b *business) kill(n *harness.Node) {
	defer b.noteLoss(b.now())
	n.Kill()
}

func (b *business) crash(n *harness.Node, length time.Duration) {
	b.kill(n)
	time.Sleep(length)
	b.check(n.Start())
}

// replace starts an empty node at the address, which has a new name half of the time.
func (b *business) replace(n *harness.Node, length time.Duration) {
	b.kill(n)
	b.check(os.RemoveAll(n.Dir))
	if b.random.IntN(2) == 0 {
		n.Name = fmt.Sprint(n.Name[:len("eu1")], "-", b.now().Milliseconds())
	}
	n.Join = nil
	for _, other := range without(b.regionOf(n).Nodes, n) {
		n.Join = append(n.Join, other.Addr())
	}
	time.Sleep(length)
	b.check(n.Start())
}

func (b *business) restart(n *harness.Node, length time.Duration) {
	b.check(n.Stop())
	time.Sleep(length)
	b.check(n.Start())
}

// freeze first drops what the node sends to its peers for a moment, so that it has run calls of which they never hear.
func (b *business) freeze(n *harness.Node, length time.Duration) {
	from := b.now()
	b.lan.drop([]*harness.Node{n}, without(b.regionOf(n).Nodes, n))
	time.Sleep(50 * time.Millisecond)
	b.check(n.Freeze())
	b.noteLoss(from)
	time.Sleep(length)
	b.lan.heal()
	b.check(n.Thaw())
}

func (b *business) split(n *harness.Node, length time.Duration) {
	from := b.now()
	b.lan.cut([]*harness.Node{n}, without(b.regionOf(n).Nodes, n))
	b.noteLoss(from)
	time.Sleep(length)
	b.lan.heal()
}

func (b *business) isolate(n *harness.Node, length time.Duration) {
	region := b.regionOf(n).Nodes
	b.lan.cut(region, without(b.lan.nodes, region...))
	time.Sleep(3 * length) // so that some outlast the links' time-out
	b.lan.heal()
}
