package replication

import (
	"errors"
	"fmt"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
)

// complaintInterval spaces the log lines of a node that cannot join.
const complaintInterval = 3 * time.Second

// A Gate holds a starting node back. It returns what the node still lacks, or nil.
// It must not block. No peer comes into the View between its answer and the join.
type Gate func() error

// AddGate keeps the node from joining until the gate opens. Call it before Start. Links and Ask work meanwhile.
func (c *Cluster) AddGate(gate Gate) { c.gates = append(c.gates, gate) }

func (c *Cluster) join() {
	complainAt := c.Clock.Now() + time.Second
	c.every(pollInterval, func() bool {
		err := c.tryJoin()
		if now := c.Clock.Now(); err != nil && now >= complainAt {
			c.Log.Warn("not ready: answering LOADING", "why", err)
			complainAt = now + complaintInterval
		}
		return err != nil
	})
}

// tryJoin returns why the node is not active yet, or nil.
func (c *Cluster) tryJoin() (why error) {
	alone, problem := c.gossip.Alone() || c.members.Last(), c.gossip.Problem()
	foreignSeed := c.gossip.ForeignSeed()
	c.step(func(now time.Duration) {
		if foreignSeed != nil && len(c.peers) == 0 {
			why = foreignSeed
			return
		}
		if why = c.refusals.blocking(len(c.peers) > 0); why != nil {
			return
		}
		for _, gate := range c.gates {
			if why = gate(); why != nil {
				return
			}
		}
		c.machine.TryJoin(now, alone)
		switch missing := c.machine.Missing(); {
		case c.machine.Phase() >= custody.Active:
			c.firmUp(inUse)
			c.ready.Store(c.ready.Load() || c.machine.Status(now).Placed)
		case len(missing) > 0:
			why = fmt.Errorf("waiting up to %v for the saved members %v, which may hold counts. %s", c.JoinWait, missing, problem)
		case len(c.peers) > 0:
			why = errors.New("waiting for the members that its peers expect")
		default:
			why = fmt.Errorf("no node named by --join has answered. %s", problem)
		}
	})
	return why
}
