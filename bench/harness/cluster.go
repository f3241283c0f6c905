package harness

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Cluster is a set of nodes that join each other.
type Cluster struct {
	Nodes []*Node
	base  Options
}

// StartCluster starts size nodes with the same options, and waits until they have settled.
// The nodes take the zones a, b and c in turn. If o.Port is set, their ports count up from it.
func StartCluster(size int, o Options) (*Cluster, error) {
	c := NewCluster(o)
	if err := c.Grow(size); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// NewCluster returns a cluster with no nodes yet.
func NewCluster(o Options) *Cluster { return &Cluster{base: o} }

// Add prepares one more node, which the caller may adjust and then starts.
// It joins the nodes that were added before it.
func (c *Cluster) Add() (*Node, error) {
	o := c.base
	o.Args = slices.Clone(o.Args)
	o.Zone = []string{"a", "b", "c"}[len(c.Nodes)%3]
	if o.Port != 0 {
		// Another cluster on these ports would answer for this one.
		if o.Port += len(c.Nodes); !setIsFree(o.Port) {
			return nil, fmt.Errorf("port %d is in use, or one of those 1000, 2000 and 3000 above it", o.Port)
		}
	}
	for _, other := range c.Nodes {
		o.Join = append(o.Join, other.Addr())
	}
	n, err := NewNode(o)
	if err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, n)
	return n, nil
}

// Grow starts that many more nodes, one after another, and waits until the cluster has settled.
func (c *Cluster) Grow(count int) error {
	for range count {
		n, err := c.Add()
		if err != nil {
			return err
		}
		if err := n.Start(); err != nil {
			return err
		}
	}
	return c.WaitSettled()
}

// Running returns the nodes that have a live process.
func (c *Cluster) Running() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Running() })
}

// Addrs returns the client addresses of the running nodes.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, n := range c.Running() {
		addrs = append(addrs, n.Addr())
	}
	return addrs
}

// WaitSettled waits until the running nodes know each other and no one else, and have nothing
// left to move. None may be frozen.
func (c *Cluster) WaitSettled() error {
	nodes := c.Running()
	return Eventually(func() error {
		var errs []error
		for _, n := range nodes {
			errs = append(errs, n.Settled(len(nodes)))
		}
		return errors.Join(errs...)
	})
}

// LetCopiesCatchUp is for a test that is about to crash a node, which may lose the last 100 ms of hits.
// It leaves room for a busy machine.
func LetCopiesCatchUp() { time.Sleep(500 * time.Millisecond) }

// Close kills every node and removes their directories.
func (c *Cluster) Close() {
	for _, n := range c.Nodes {
		n.Close()
	}
}
