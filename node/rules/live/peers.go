package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/embedded"
)

const (
	syncInterval  = 500 * time.Millisecond
	askTimeout    = 2 * time.Second
	tellTimeout   = 250 * time.Millisecond // how long a write's reply waits for peers; a late one catches up by itself
	disagreeAfter = 10 * time.Second       // longer than a reload takes
	databaseGrace = 2 * time.Second        // how long a starting node with a saved copy waits for fresher rules
)

// A Cluster reaches the Rules of the other nodes.
type Cluster interface {
	// Name is what the other nodes call this one.
	Name() string
	// Joined reports whether this node has started deciding.
	Joined() bool
	// Peers names the other nodes.
	Peers() []string
	// Ask returns what the peer's Rules.Answer does.
	Ask(ctx context.Context, peer string, request []byte) ([]byte, error)
}

type peers struct {
	changed chan struct{}
	pulling chan struct{} // held during a pull, so that a large change is fetched from one peer and not from all

	mu     sync.Mutex // guards states and what they point to
	states map[string]*peerState
}

type peerState struct {
	busy      bool      // a sync with it is under way
	unsynced  error     // why we have yet to take its entries; nil once we have
	joined    bool      // it had joined by then, and so had the cluster's entries
	hasRules  bool      // it has rules from this node's own database
	agreedAt  time.Time // when it last had the same rules
	disagrees bool
	seen      rules.Seen // when it last differed; only the sync under way uses it
}

var errFetching = errors.New("still fetching them")

func newPeers() *peers {
	return &peers{changed: make(chan struct{}, 1), pulling: make(chan struct{}, 1)}
}

func (p *peers) syncSoon() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// tellPeers is the quick way for a change to travel. followPeers makes up for what it misses.
func (r *Rules) tellPeers(ctx context.Context, request []byte) {
	ctx, cancel := context.WithTimeout(ctx, tellTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for _, name := range r.cluster.Peers() {
		asking.Go(func() { _, _ = r.cluster.Ask(ctx, name, request) })
	}
	asking.Wait()
}

func (r *Rules) followPeers(ctx context.Context) {
	for ticks := time.Tick(syncInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case <-r.peers.changed:
		}
		for name, state := range r.peers.claimIdle(r.cluster.Peers()) {
			r.running.Go(func() {
				theirs, err := r.syncWith(ctx, name, state)
				r.finish(name, state, theirs, err)
			})
		}
	}
}

// claimIdle forgets the peers that have gone, and marks busy and returns those with no sync under way.
func (p *peers) claimIdle(names []string) map[string]*peerState {
	p.mu.Lock()
	defer p.mu.Unlock()
	states, idle := map[string]*peerState{}, map[string]*peerState{}
	for _, name := range names {
		state := p.states[name]
		if state == nil {
			state = &peerState{unsynced: errFetching}
		}
		states[name] = state
		if !state.busy {
			state.busy, idle[name] = true, state
		}
	}
	p.states = states
	return idle
}

// syncWith takes whatever a peer's replica has that ours lacks.
func (r *Rules) syncWith(ctx context.Context, name string, state *peerState) (theirs status, err error) {
	reply, err := r.ask(ctx, name, askStatus, nil)
	if err == nil {
		err = json.Unmarshal(reply, &theirs)
	}
	if err == nil && theirs.OffersKept && theirs.Joined && r.database != nil && !r.cluster.Joined() {
		err = r.inheritFrom(ctx, name)
	}
	mine := r.replica.Table()
	takeEnds := theirs.Joined && !r.cluster.Joined() && mine.Count(rules.Override) > 0
	if err != nil || theirs.ReplicaDigest == mine.Digest() && !takeEnds {
		return theirs, err
	}
	earlier := state.seen
	state.seen = theirs.Seen
	if r.cluster.Joined() && keepsUp(mine, earlier, theirs.Seen) {
		return theirs, nil
	}
	return theirs, r.pullFrom(ctx, name, takeEnds)
}

func (r *Rules) ask(ctx context.Context, name string, kind byte, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return r.cluster.Ask(ctx, name, message(kind, body))
}

func (r *Rules) pullFrom(ctx context.Context, name string, takeEnds bool) error {
	select {
	case r.peers.pulling <- struct{}{}:
		defer func() { <-r.peers.pulling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return r.replica.Pull(ctx, func(ctx context.Context, request []byte) ([]byte, error) {
		return r.ask(ctx, name, askReplica, request)
	}, takeEnds)
}

// inheritFrom takes the last good versions of the database's bad rows, which only running nodes have.
func (r *Rules) inheritFrom(ctx context.Context, name string) error {
	reply, err := r.ask(ctx, name, askKept, nil)
	if err != nil {
		return err
	}
	kept, err := rules.ParseBatch(reply)
	if err != nil {
		return err
	}
	return r.database.Inherit(ctx, kept)
}

// keepsUp reports whether a large table may differ from a peer's only by writes that are on their way, as during a bulk
// load. A pull would then copy all of it in vain. If one of those is missed, the next sync pulls.
func keepsUp(table *rules.Table, peerSawEarlier, peerSees rules.Seen) bool {
	seen := table.Marks().Seen()
	return table.Bytes() > embedded.MaxMessageBytes && !maps.Equal(seen, peerSees) && seen.CoversAll(peerSawEarlier)
}

// finish ends a sync, and says so when a peer starts or stops disagreeing about the source. Paths and host names
// may differ between nodes, so sources of one kind are judged by what they hold.
func (r *Rules) finish(name string, state *peerState, theirs status, err error) {
	r.peers.mu.Lock()
	defer r.peers.mu.Unlock()
	state.busy = false
	if err == nil || state.unsynced != nil {
		state.unsynced, state.joined = err, theirs.Joined && err == nil
	}
	if err != nil {
		return
	}
	mine := r.status()
	state.hasRules = r.kind == Postgres && theirs.Location == r.location && theirs.SourceDigest != 0
	differs := r.kind != Embedded && mine.SourceDigest != theirs.SourceDigest
	if !differs || state.agreedAt.IsZero() {
		state.agreedAt = time.Now()
	}
	disagrees := theirs.Source != r.kind || time.Since(state.agreedAt) > disagreeAfter
	if disagrees && !state.disagrees {
		r.log.Error("nodes disagree on the source of rules, so limits depend on which node holds a user; give all the same --rules",
			"peer", name, "peer_source", theirs.Source, "source", r.kind)
	} else if state.disagrees && !disagrees {
		r.log.Info("nodes agree on the source of rules again", "peer", name)
	}
	state.disagrees = disagrees
}

func (p *peers) disagreeing() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.states)), func(name string) bool { return !p.states[name].disagrees })
}

// Missing says what keeps a starting node from deciding, and does not block. It returns nil when the node has rules from
// its source, and the embedded rules and overrides of one peer that has joined or, failing that, of all its peers.
func (r *Rules) Missing() error {
	unread := r.database != nil && !r.database.HasRead()
	if err := r.source.Err(); unread && err != nil && (r.source.Table() == nil || time.Since(r.opened) < databaseGrace) {
		return fmt.Errorf("waiting for the rules from %s: %w", r.location, err)
	}
	r.peers.mu.Lock()
	defer r.peers.mu.Unlock()
	for name, state := range r.peers.states {
		if state.hasRules && r.Set().Stored.Bytes() == 0 {
			return fmt.Errorf("waiting for the rules from %s, which has lost those that %s has; "+
				"restore them, or run `ringlimit rules apply` at that node", r.location, name)
		}
	}
	var missing error
	for _, name := range r.cluster.Peers() {
		switch state := r.peers.states[name]; {
		case state == nil:
			r.peers.syncSoon()
			missing = fmt.Errorf("waiting for the rules of %s", name)
		case state.unsynced != nil:
			missing = fmt.Errorf("waiting for the rules of %s: %w", name, state.unsynced)
		case state.joined:
			return nil
		}
	}
	return missing
}
