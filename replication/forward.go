package replication

import "github.com/ringlimit/ringlimit/replication/forward"

// The names of package forward that a Cluster's user needs.
type (
	Call      = forward.Call
	Server    = forward.Server
	Forwarder = forward.Forwarder
)

// As in package forward.
const (
	MaxCalls = forward.MaxCalls
	Pending  = forward.Pending
	Answered = forward.Answered
	Unknown  = forward.Unknown
	Deferred = forward.Deferred
)

// NewForwarder returns a Forwarder. Calls that turn out to belong here go to a Server from Config.NewServer.
func (c *Cluster) NewForwarder(Server) *Forwarder { return c.forwarding.NewForwarder() }

// tickForwarding runs apart from tick, so that calls time out even while custody is stuck.
func (c *Cluster) tickForwarding() {
	c.every(forward.TickInterval, func() bool {
		c.forwarding.Tick()
		return true
	})
	c.forwarding.Stop()
}
