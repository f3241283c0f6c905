package replication

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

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

// begin numbers a question. reply receives the rest of the frame that answers it, or is closed if the link is lost.
func (p *Peer) begin() (id uint64, reply chan []byte, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == nil {
		return 0, nil, errLinkLost
	}
	p.lastID++
	p.waiting[p.lastID] = make(chan []byte, 1)
	return p.lastID, p.waiting[p.lastID], nil
}

// take ends the wait for a reply. It returns nil if that has ended already.
func (p *Peer) take(id uint64) chan []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	reply := p.waiting[id]
	delete(p.waiting, id)
	return reply
}

// answer passes a reply on. Its asker may have given up.
func (p *Peer) answer(frame []byte) error {
	fields := wire.NewReader(frame)
	if reply := p.take(fields.Uint()); reply != nil {
		reply <- bytes.Clone(fields.Rest())
	}
	return fields.Err()
}

func (p *Peer) failRequests() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, reply := range p.waiting {
		close(reply)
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
	id, reply, err := peer.begin()
	if err != nil {
		return nil, err
	}
	peer.link.Send(kindAsk, append(wire.AppendBytes(wire.Append(nil, id), topic), question...))
	select {
	case <-ctx.Done():
		peer.take(id)
		return nil, ctx.Err()
	case frame, answered := <-reply:
		if !answered {
			return nil, errLinkLost
		}
		return readAnswer(frame)
	}
}

func readAnswer(frame []byte) ([]byte, error) {
	fields := wire.NewReader(frame)
	if problem := fields.Bytes(); len(problem) > 0 {
		return nil, errors.New(string(problem))
	}
	return fields.Rest(), fields.Err()
}

func (c *Cluster) serveAsk(peer *Peer, frame []byte) error {
	fields := wire.NewReader(bytes.Clone(frame))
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

// AskTimeout is how long AskAll waits.
const AskTimeout = time.Second

// An Answer is what one peer said, or why it did not.
type Answer struct {
	Peer *Peer
	Body []byte
	Err  error
}

// AskAll puts one question to every peer at once.
func (c *Cluster) AskAll(topic string, question []byte) []Answer {
	ctx, cancel := context.WithTimeout(c.ctx, AskTimeout)
	defer cancel()
	peers := c.View().Peers
	answers := make([]Answer, len(peers))
	var asking sync.WaitGroup
	for i, peer := range peers {
		asking.Go(func() {
			body, err := c.Ask(ctx, peer, topic, question)
			answers[i] = Answer{peer, body, err}
		})
	}
	asking.Wait()
	return answers
}
