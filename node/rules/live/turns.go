package live

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
)

// A plan reads the rules that it changes, as one that sets an attribute reads the rest of the profile. So nodes that are
// linked write embedded rules in turn, and each first takes in the write before its own.
//
// The turns form a queue, as in a CLH lock. A keeper remembers only the last turn. A writer swaps its own in, and asks the
// node whose turn came out to answer when that is over. So there is no release to lose and no lease to outlast.
// A node that does not answer is passed over, since both sides of a split accept writes.

const (
	// keepers is how many nodes keep a queue: the first by name, in which order a writer joins them. Two writers still
	// share one while they disagree about a member.
	keepers = 2
	// turnTimeout bounds the wait for other nodes' writes.
	turnTimeout = 10 * time.Second
)

// A turn is one write of one node.
type turn struct {
	Node string `json:"node"`
	ID   uint64 `json:"id"`
}

type turns struct {
	writing chan struct{} // held while this node has a turn, or waits for it

	mu   sync.Mutex    // guards what follows
	last turn          // of the queue that this node keeps
	own  turn          // this node's latest
	over chan struct{} // closed when own is
}

// inTurn runs a write once those before it have ended.
func (r *Rules) inTurn(ctx context.Context, write func() error) error {
	select {
	case r.turns.writing <- struct{}{}:
		defer func() { <-r.turns.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	own := turn{r.cluster.Name(), rand.Uint64()}
	defer close(r.turns.begin(own))
	r.queueUp(ctx, own)
	if err := ctx.Err(); err != nil {
		return err
	}
	return write()
}

func (r *Rules) queueUp(ctx context.Context, own turn) {
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	names := append(r.cluster.Peers(), own.Node)
	slices.Sort(names)
	var followed turn
	for _, keeper := range names[:min(keepers, len(names))] {
		before, err := r.swapAt(ctx, keeper, own)
		if err == nil && before.Node != "" && before.Node != own.Node && before != followed {
			r.follow(ctx, before)
			followed = before
		}
	}
}

// swapAt puts a turn at the end of a keeper's queue, and returns the one before it.
func (r *Rules) swapAt(ctx context.Context, keeper string, own turn) (before turn, err error) {
	if keeper == own.Node {
		return r.turns.swap(own), nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	err = r.askAbout(ctx, keeper, askToQueue, own, &before)
	return before, err
}

// follow waits for the end of another node's turn, and fetches its write if the news of that has not come.
func (r *Rules) follow(ctx context.Context, before turn) {
	var theirs rules.Seen
	err := r.askAbout(ctx, before.Node, askTurnEnd, before, &theirs)
	if err == nil && !r.replica.Table().Marks().Seen().CoversAll(theirs) {
		_ = r.pullFrom(ctx, before.Node, false) // if it fails, the node is passed over
	}
}

func (r *Rules) askAbout(ctx context.Context, name string, kind byte, t turn, answer any) error {
	body, _ := json.Marshal(t) // none of its types can fail
	reply, err := r.cluster.Ask(ctx, name, message(kind, body))
	if err != nil {
		return err
	}
	return json.Unmarshal(reply, answer)
}

// answerAbout serves askAbout.
func (r *Rules) answerAbout(ctx context.Context, kind byte, body []byte) ([]byte, error) {
	var t turn
	if err := json.Unmarshal(body, &t); err != nil {
		return nil, err
	}
	if kind == askToQueue {
		return json.Marshal(r.turns.swap(t))
	}
	if err := r.turns.awaitEnd(ctx, t); err != nil {
		return nil, err
	}
	return json.Marshal(r.replica.Table().Marks().Seen())
}

// begin returns the channel to close at the end of the turn.
func (t *turns) begin(own turn) chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.own, t.over = own, make(chan struct{})
	return t.over
}

func (t *turns) swap(next turn) (before turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, t.last = t.last, next
	return before
}

// awaitEnd returns when a turn of this node is over. Any but its latest is.
func (t *turns) awaitEnd(ctx context.Context, which turn) error {
	t.mu.Lock()
	own, over := t.own, t.over
	t.mu.Unlock()
	if which != own {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	select {
	case <-over:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
