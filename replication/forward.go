package replication

import "github.com/ringlimit/ringlimit/replication/forward"

// NewForwarder returns a forwarder. Calls that turn out to belong here go to a Server from Config.NewServer.
func (c *Cluster) NewForwarder() *forward.Forwarder { return c.forwarding.NewForwarder() }

// tickForwarding runs apart from tick, so that calls time out even while custody is stuck.
func (c *Cluster) tickForwarding() {
	c.every(forward.TickInterval, func() bool {
		c.forwarding.Tick()
		return true
	})
	c.forwarding.Stop()
}
