package replication

import (
	"context"
	"sync"
	"time"
)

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
