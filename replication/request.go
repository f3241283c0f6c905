package replication

import (
	"context"
	"errors"
	"fmt"

	"github.com/ringlimit/ringlimit/replication/link"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// maxServing bounds one peer's questions in progress here. Past it, they are refused.
	maxServing = 16 << 10
	// MaxAskBytes bounds a question and its answer.
	MaxAskBytes = link.MaxFrameBytes / 2
)

var errLinkLost = errors.New("the link to the peer was lost")

// A request is a frame that awaits a reply with the same number. It can be used again once it is done.
type request struct {
	id    uint64
	frame []byte
	reply []byte
	done  chan error
}

func newRequest() request { return request{done: make(chan error, 1)} }

// begin numbers a request and starts its frame. If it is true, done will receive exactly once.
func (p *Peer) begin(r *request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == nil {
		return false
	}
	p.lastID++
	r.id, r.frame = p.lastID, wire.Append(r.frame[:0], p.lastID)
	p.waiting[r.id] = r
	return true
}

func (p *Peer) take(id uint64) *request {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.waiting[id]
	delete(p.waiting, id)
	return r
}

// answer passes a reply on. Its asker may have given up.
func (p *Peer) answer(frame []byte) error {
	fields := wire.NewReader(frame)
	if r := p.take(fields.Uint()); r != nil {
		r.reply = append(r.reply[:0], fields.Rest()...)
		r.done <- nil
	}
	return fields.Err()
}

func (p *Peer) failRequests() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.waiting {
		r.done <- errLinkLost
	}
	p.waiting = nil
}

// admit reserves room for one more of the peer's requests; the caller receives from p.serving when it is over.
func (p *Peer) admit() bool {
	select {
	case p.serving <- struct{}{}:
		return true
	default:
		return false
	}
}

// A Handler answers a peer's question. It runs in a goroutine of its own and may keep the bytes.
type Handler func(from *Peer, question []byte) (answer []byte, err error)

// Handle sets the handler of a topic. Call it before Start.
func (c *Cluster) Handle(topic string, handler Handler) { c.handlers[topic] = handler }

// Ask puts a question to a peer's handler of a topic, and returns its answer or its error.
func (c *Cluster) Ask(ctx context.Context, peer *Peer, topic string, question []byte) ([]byte, error) {
	if len(question) > MaxAskBytes {
		return nil, fmt.Errorf("a question of %d bytes is too long", len(question))
	}
	r := newRequest()
	if !peer.begin(&r) {
		return nil, errLinkLost
	}
	peer.link.Send(kindAsk, append(wire.AppendBytes(r.frame, topic), question...))
	select {
	case <-ctx.Done():
		peer.take(r.id)
		return nil, ctx.Err()
	case err := <-r.done:
		if err != nil {
			return nil, err
		}
	}
	fields := wire.NewReader(r.reply)
	if problem := fields.Bytes(); len(problem) > 0 {
		return nil, errors.New(string(problem))
	}
	return fields.Rest(), fields.Err()
}

func (c *Cluster) serveAsk(peer *Peer, frame []byte) error {
	fields := wire.NewReader(append([]byte(nil), frame...))
	id, topic := fields.Uint(), string(fields.Bytes())
	if fields.Err() != nil {
		return fields.Err()
	}
	reply := func(answer []byte, err error) {
		problem := ""
		if err != nil {
			answer, problem = nil, err.Error()
		} else if len(answer) > MaxAskBytes {
			answer, problem = nil, fmt.Sprintf("an answer of %d bytes is too long", len(answer))
		}
		peer.link.Send(kindReply, append(wire.AppendBytes(wire.Append(nil, id), problem), answer...))
	}
	switch handler := c.handlers[topic]; {
	case handler == nil:
		reply(nil, fmt.Errorf("%s does not know the topic %q", c.Name, topic))
	case !peer.admit():
		reply(nil, fmt.Errorf("%s is too busy", c.Name))
	default:
		c.workers.Go(func() {
			reply(handler(peer, fields.Rest()))
			<-peer.serving
		})
	}
	return nil
}
