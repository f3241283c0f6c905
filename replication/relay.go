package replication

import (
	"errors"

	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// maxReplyBytes bounds the replies to one frame of calls.
	maxReplyBytes = link.MaxFrameBytes / 2
	// keptRelayBytes is the largest frame after which a relay's buffers are used again.
	keptRelayBytes = 256 << 10
)

// A relay serves one frame of a peer's calls.
type relay struct {
	*Forwarder
	from    *Peer
	id      uint64
	hops    int
	in, out []byte
	calls   []Call
}

var errTooManyCalls = errors.New("malformed message: too many calls")

func (c *Cluster) serveCalls(peer *Peer, frame []byte) error {
	r := c.relays.Get().(*relay)
	if err := r.decode(peer, frame); err != nil {
		return err
	}
	c.forwarding.serving.Add(1)
	if !peer.admit() {
		r.reply(peer.link.Send)
		return nil
	}
	go r.serve()
	return nil
}

func (r *relay) decode(from *Peer, frame []byte) error {
	r.from, r.in, r.calls = from, append(r.in[:0], frame...), r.calls[:0]
	fields := wire.NewReader(r.in)
	r.id, r.hops = fields.Uint(), fields.Below(maxHops+1)
	for fields.More() {
		if len(r.calls) == MaxCalls {
			return errTooManyCalls
		}
		head := fields.Below(2 * r.cluster.Table.Shards())
		r.calls = append(r.calls, Call{Partition: head >> 1, Once: head&1 != 0, Request: fields.Bytes()})
	}
	return fields.Err()
}

func (r *relay) serve() {
	r.forward(r.calls, r.hops, r.from)
	<-r.from.serving
	r.reply(r.from.link.SendInTurn)
}

func (r *relay) reply(send func(kind byte, payload []byte) bool) {
	c := r.cluster
	r.out = wire.Append(r.out[:0], r.id)
	for i := range r.calls {
		call := &r.calls[i]
		if len(r.out)+len(call.Reply) > maxReplyBytes && call.Outcome == Answered {
			call.Outcome, call.Reply = Unknown, nil
		}
		r.out = wire.AppendBytes(wire.Append(r.out, uint64(call.Outcome)), call.Reply)
	}
	send(kindReply, r.out)
	if r.from = nil; len(r.in)+len(r.out) <= keptRelayBytes {
		c.relays.Put(r)
	}
	c.forwarding.lastServed.Store(int64(c.Clock.Now()))
	c.forwarding.serving.Add(-1)
}
