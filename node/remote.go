package node

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ringlimit/ringlimit/node/auth"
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
// database, its unit, its credential if the owner needs that, and whatever a later release adds.
type head struct {
	resp3 bool
	db    uint8
	unit  int32
	by    *auth.Credential
}

func (h head) append(out []byte) []byte {
	protocol := byte(2)
	if h.resp3 {
		protocol = 3
	}
	out = wire.Append(append(out, protocol, h.db), uint64(h.unit))
	if h.by != nil {
		out = wire.AppendBytes(out, h.by.AppendBinary(make([]byte, 0, usualHeadBytes)))
	}
	return out
}

// usualHeadBytes is room for a head with a credential.
const usualHeadBytes = 96

func (c *call) head() head {
	h := head{resp3: c.RESP3, db: c.DB, unit: c.unit}
	if c.Command.UsesRights() {
		h.by = c.Credential
	}
	return h
}

// An outbox is what a batch has for other nodes: its calls, or the steps of a stage.
type outbox struct {
	forwarder *forward.Forwarder
	calls     []forward.Call
	places    []int // what the sender knows each call by
	requests  []byte
	// failed has the partitions that no node answered for. Later stages do not wait for them again.
	failed partitionSet
}

func (o *outbox) add(place, partition int, once bool, h head, name string, args ...[]byte) {
	start := len(o.requests)
	o.requests = wire.AppendBytes(wire.AppendBytes(o.requests, h.append(make([]byte, 0, usualHeadBytes))), name)
	for _, arg := range args {
		o.requests = wire.AppendBytes(o.requests, arg)
	}
	o.calls = append(o.calls, forward.Call{Partition: partition, Once: once, Request: o.requests[start:]})
	o.places = append(o.places, place)
}

func (o *outbox) reset() { o.calls, o.places, o.requests = o.calls[:0], o.places[:0], o.requests[:0] }

// bytes is about what o holds, with its forwarder's copies.
func (o *outbox) bytes() int {
	if o.forwarder == nil {
		return 0
	}
	return 2*cap(o.requests) + cap(o.calls)*int(unsafe.Sizeof(forward.Call{})) + keptReplyBytes
}

// retain keeps the calls that pass a test, ready to be sent.
func (o *outbox) retain(test func(place int, c *forward.Call) bool) {
	kept := 0
	for i := range o.calls {
		if c := &o.calls[i]; test(o.places[i], c) {
			o.calls[kept] = forward.Call{Partition: c.Partition, Once: c.Once, Request: c.Request}
			o.places[kept] = o.places[i]
			kept++
		}
	}
	o.calls, o.places = o.calls[:kept], o.places[:kept]
}

// forward makes one round trip, and gives take each reply, which it must copy, or the error in its place.
// The outbox keeps the calls that did not fit, and those that their owner has deferred.
func (b *Batch) forward(take func(place int, reply []byte, err error)) {
	o, loading := &b.outbox, b.node.Cluster.Loading()
	o.retain(func(place int, c *forward.Call) bool {
		switch {
		case loading:
			take(place, nil, command.ErrLoading)
		case o.failed.has(c.Partition):
			take(place, nil, errNoOwner)
		default:
			return true
		}
		return false
	})
	if o.forwarder == nil {
		o.forwarder = b.node.Cluster.NewForwarder()
	}
	sent := min(len(o.calls), forward.MaxCalls)
	for i := sent; i < len(o.calls); i++ {
		o.calls[i].Outcome = forward.Deferred
	}
	o.forwarder.Forward(o.calls[:sent], b.sentAt)
	o.retain(func(place int, c *forward.Call) bool {
		switch c.Outcome {
		case forward.Deferred:
			return true
		case forward.Answered:
			take(place, c.Reply, nil)
		default:
			o.failed.add(c.Partition)
			take(place, nil, failureOf(c))
		}
		return false
	})
}

// failureOf is the reply to a call that was forwarded and not answered.
func failureOf(sent *forward.Call) error {
	if sent.Outcome == forward.Unknown {
		return errOutcomeUnknown
	}
	return errNoOwner
}

// runElsewhere appends to b.replies those of the calls that runHere passed over, but for any that their owner defers.
func (b *Batch) runElsewhere() {
	b.account.Measure()
	if !b.elsewhere {
		return
	}
	n, before := b.node, len(b.replies)
	view, redirects := n.Cluster.View(), n.Config.Redirect && !n.Cluster.Loading()
	for _, i := range b.order {
		c := &b.calls[i]
		switch owner, direct := view.Route(c.partition()); {
		case c.answered():
		case redirects && direct && !c.NoMoved && !b.noMoved:
			b.replies = c.fail(b.replies, fmt.Errorf("MOVED %d %s", c.Slot, owner.ClientAddr))
		default:
			b.outbox.add(int(i), c.partition(), c.Once, c.head(), c.Command.Name, c.Args[1:]...)
		}
	}
	b.forward(b.takeReply)
	b.outbox.reset()
	if len(b.replies)-before > keptReplyBytes {
		b.outbox = outbox{} // its forwarder has a copy
	}
	b.account.Measure()
}

func (b *Batch) takeReply(place int, reply []byte, err error) {
	c := &b.calls[place]
	if err != nil {
		b.replies = c.fail(b.replies, err)
		return
	}
	c.start, b.replies = len(b.replies), append(b.replies, reply...)
	c.end = len(b.replies)
}
