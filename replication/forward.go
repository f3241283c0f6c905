package replication

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// forwardTimeout is how long a call looks for a node to decide it. A failover takes well under half of that.
	forwardTimeout = 5 * time.Second
	// relayTimeout is how long a relay keeps a call that it cannot place before sending it back.
	relayTimeout = 100 * time.Millisecond
	// maxHops is how many links a call may cross before it goes back to start again.
	maxHops    = 3
	retryPause = 5 * time.Millisecond
)

// MaxCalls bounds the calls given to one Forward.
const MaxCalls = 4096

// An Outcome is how far a call has got.
type Outcome uint8

// The outcomes.
const (
	Pending  Outcome = iota // it has not run; after Forward, it found no node to decide it
	Answered                // Reply is set
	Unknown                 // it may have run, and will not be tried again
	outcomes
)

// A Call is a request for whichever node decides its partition.
type Call struct {
	Partition int
	// Once is for a call that must not run twice. Any other is sent again if a link is lost before its reply.
	Once    bool
	Outcome Outcome
	Request []byte
	Reply   []byte
}

// A Server runs calls on this node.
type Server interface {
	// Serve answers, in order, the calls whose partitions this node decides. Once it has passed over a call, it passes over
	// the later ones of that partition. Replies are good until the next Serve.
	Serve(calls []*Call)
}

type forwardCounters struct {
	sent, failed atomic.Uint64
	serving      atomic.Int64
	lastServed   atomic.Int64
}

func (f *forwardCounters) quietSince(t time.Duration) bool {
	return f.serving.Load() == 0 && f.lastServed.Load() <= int64(t)
}

// A Forwarder gets calls answered wherever they belong. It keeps its buffers, and is for one goroutine at a time.
type Forwarder struct {
	cluster *Cluster
	server  Server
	local   []*Call
	legs    []*leg // the first active of them are in use
	active  int
	kept    []byte // replies that have to outlast a round
}

// A leg is one round's calls for one peer.
type leg struct {
	request
	peer  *Peer
	calls []*Call
	sent  bool
}

// NewForwarder returns a Forwarder that gives server the calls which turn out to belong here.
func (c *Cluster) NewForwarder(server Server) *Forwarder {
	return &Forwarder{cluster: c, server: server}
}

// Forward returns when every call has an outcome, or time is up. Calls of one partition run in order.
// Replies are good until the next Forward.
func (f *Forwarder) Forward(calls []Call) {
	f.forward(calls, 0, nil)
	for i := range calls {
		if calls[i].Outcome != Answered {
			f.cluster.forwarding.failed.Add(1)
		}
	}
}

func (f *Forwarder) forward(calls []Call, hops int, from *Peer) {
	timeout := forwardTimeout
	if from != nil {
		timeout = relayTimeout
	}
	f.kept = f.kept[:0]
	for deadline := time.Duration(0); ; {
		view := f.cluster.View()
		f.round(view, calls, hops)
		if !slices.ContainsFunc(calls, func(c Call) bool { return c.Outcome == Pending }) {
			return
		}
		now := f.cluster.Clock.Now()
		if deadline == 0 {
			deadline = now + timeout
		}
		if now >= deadline || hops >= maxHops || f.cluster.ctx.Err() != nil {
			return
		}
		f.keepReplies(calls)
		select {
		case <-view.Changed:
		case <-time.After(retryPause):
		}
		if from != nil && from.link.Err() != nil {
			return // the sender has given these up
		}
	}
}

func (f *Forwarder) keepReplies(calls []Call) {
	f.kept = nil
	for i := range calls {
		f.kept = append(f.kept, calls[i].Reply...)
		calls[i].Reply = f.kept[len(f.kept)-len(calls[i].Reply):]
	}
}

// round sends each pending call one step. All use one view, so a partition's calls stay together.
func (f *Forwarder) round(view *View, calls []Call, hops int) {
	f.local, f.active = f.local[:0], 0
	for i := range calls {
		call := &calls[i]
		switch route := &view.routes[call.Partition]; {
		case call.Outcome != Pending:
		case route.local:
			f.local = append(f.local, call)
		case route.peer != nil && hops < maxHops:
			l := f.legTo(route.peer)
			l.calls = append(l.calls, call)
		}
	}
	for _, l := range f.legs[:f.active] {
		l.send(hops + 1)
		f.cluster.forwarding.sent.Add(uint64(len(l.calls)))
	}
	if len(f.local) > 0 {
		f.server.Serve(f.local)
	}
	for _, l := range f.legs[:f.active] {
		l.collect()
	}
}

func (f *Forwarder) legTo(peer *Peer) *leg {
	for _, l := range f.legs[:f.active] {
		if l.peer == peer {
			return l
		}
	}
	if f.active == len(f.legs) {
		f.legs = append(f.legs, &leg{request: newRequest()})
	}
	l := f.legs[f.active]
	l.peer, l.calls = peer, l.calls[:0]
	f.active++
	return l
}

// send writes a frame of calls: the request's number, the hops so far, and for each call its partition, Once and request.
func (l *leg) send(hops int) {
	if l.sent = false; !l.peer.begin(&l.request) {
		l.done <- errLinkLost
		return
	}
	l.frame = wire.Append(l.frame, uint64(hops))
	for _, call := range l.calls {
		head := uint64(call.Partition) << 1
		if call.Once {
			head |= 1
		}
		l.frame = wire.AppendBytes(wire.Append(l.frame, head), call.Request)
	}
	l.sent = l.peer.link.SendInTurn(kindCalls, l.frame)
}

// collect reads the reply: for each call, its outcome and its reply.
func (l *leg) collect() {
	err := <-l.done
	if err == nil {
		if err = l.readReplies(); err != nil {
			l.peer.link.Close(err)
		}
	}
	for _, call := range l.calls {
		if err != nil {
			call.Outcome, call.Reply = Pending, nil
			if call.Once && l.sent {
				call.Outcome = Unknown
			}
		}
	}
	l.peer = nil
}

func (l *leg) readReplies() error {
	fields := wire.NewReader(l.reply)
	for _, call := range l.calls {
		call.Outcome, call.Reply = Outcome(fields.Below(int(outcomes))), fields.Bytes()
	}
	return fields.Err()
}
