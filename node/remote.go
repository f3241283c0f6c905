package node

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// These avoid TRYAGAIN and CLUSTERDOWN, on which some clients send a whole pipeline again.
var (
	errNoOwner        = errors.New("ERR unavailable: no node took the call in time; it was not run")
	errOutcomeUnknown = errors.New("ERR unavailable: the key's node was lost during the call, which may or may not have run")
)

// A call travels as wire byte strings: a head, and then its words. The head is its reply's protocol (2 or 3), its
// database, its unit, and whatever a later release adds.

// remote is the part of a batch that only forwarding needs.
type remote struct {
	forwarder *forward.Forwarder
	calls     []forward.Call
	origins   []*call
	requests  []byte
}

// bytes is about what r holds, with its forwarder's copies.
func (r *remote) bytes() int {
	if r == nil {
		return 0
	}
	return 2*cap(r.requests) + cap(r.calls)*int(unsafe.Sizeof(forward.Call{})) + keptReplyBytes
}

// runElsewhere appends to b.replies those of the calls that runHere passed over, but for any that their owner defers.
func (b *Batch) runElsewhere(transaction bool) {
	b.charge()
	if !b.elsewhere {
		return
	}
	n, out := b.node, b.replies
	if b.remote == nil {
		b.remote = &remote{forwarder: n.Cluster.NewForwarder()}
	}
	r, view, loading := b.remote, n.Cluster.View(), n.Cluster.Loading()
	r.calls, r.origins, r.requests = r.calls[:0], r.origins[:0], r.requests[:0]
	// A transaction is tried again whole or not at all.
	once := transaction && slices.ContainsFunc(b.calls, func(c call) bool { return c.Once })
	for _, i := range b.order {
		c := &b.calls[i]
		switch owner, direct := view.Route(c.partition()); {
		case c.answered():
		case loading:
			out = c.fail(out, command.ErrLoading)
		case n.Config.Redirect && direct && !transaction && !c.NoMoved:
			out = c.fail(out, fmt.Errorf("MOVED %d %s", c.Slot, owner.ClientAddr))
		default:
			r.add(c, once)
		}
	}
	r.forwarder.Forward(r.calls, b.sentAt)
	for i, c := range r.origins {
		switch sent := &r.calls[i]; sent.Outcome {
		case forward.Answered:
			c.start, out = len(out), append(out, sent.Reply...)
			c.end = len(out)
		case forward.Deferred:
		default:
			out = c.fail(out, failureOf(sent))
		}
	}
	if len(out)-len(b.replies) > keptReplyBytes {
		b.remote = nil // it has a copy
	}
	b.replies = out
	b.charge()
}

func (c *call) fail(out []byte, err error) []byte {
	c.start, out = len(out), redcon.AppendError(out, err.Error())
	c.end = len(out)
	return out
}

// failureOf is the reply to a call that was forwarded and not answered.
func failureOf(sent *forward.Call) error {
	if sent.Outcome == forward.Unknown {
		return errOutcomeUnknown
	}
	return errNoOwner
}

func appendRequest(out []byte, env *command.Env, unit int32, name string, args ...[]byte) []byte {
	protocol := byte(2)
	if env.RESP3 {
		protocol = 3
	}
	head := wire.Append(append(make([]byte, 0, 16), protocol, env.DB), uint64(unit))
	out = wire.AppendBytes(wire.AppendBytes(out, head), name)
	for _, arg := range args {
		out = wire.AppendBytes(out, arg)
	}
	return out
}

func (r *remote) add(c *call, once bool) {
	start := len(r.requests)
	r.requests = appendRequest(r.requests, c.Env, c.unit, c.Command.Name, c.Args[1:]...)
	r.calls = append(r.calls, forward.Call{Partition: c.partition(), Once: once || c.Once, Request: r.requests[start:]})
	r.origins = append(r.origins, c)
}
