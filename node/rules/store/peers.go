package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	syncInterval  = 500 * time.Millisecond
	askTimeout    = 2 * time.Second
	tellTimeout   = 250 * time.Millisecond // how long a write's reply waits for peers; a late one catches up by itself
	disagreeAfter = 10 * time.Second       // longer than a reload takes
	catchUpRetry  = 50 * time.Millisecond
	databaseGrace = 2 * time.Second // how long a starting node with a saved copy waits for fresher rules
	complainEvery = 5 * time.Second
)

// A Cluster reaches the stores of the other nodes.
type Cluster interface {
	// Peers names the other nodes.
	Peers() []string
	// Ask returns what the peer's Store.Answer does.
	Ask(ctx context.Context, peer string, request []byte) ([]byte, error)
}

type peers struct {
	changed chan struct{}
	pulling chan struct{} // held during a pull, so that a large change is fetched from one peer and not from all

	mu      sync.Mutex // guards what follows
	cluster Cluster
	states  map[string]*peerState
}

type peerState struct {
	busy      bool      // a sync with it is under way
	since     time.Time // when it last had the same rules
	disagrees bool
}

func (p *peers) init() {
	p.changed, p.pulling, p.states = make(chan struct{}, 1), make(chan struct{}, 1), map[string]*peerState{}
}

// SetCluster connects the store to the other nodes. Without it the node is alone.
func (s *Store) SetCluster(c Cluster) {
	s.peers.mu.Lock()
	defer s.peers.mu.Unlock()
	s.peers.cluster = c
}

// PeersChanged makes the store compare itself with its peers now. It does not block.
func (s *Store) PeersChanged() {
	select {
	case s.peers.changed <- struct{}{}:
	default:
	}
}

func (p *peers) list() (Cluster, []string) {
	p.mu.Lock()
	cluster := p.cluster
	p.mu.Unlock()
	if cluster == nil {
		return nil, nil
	}
	return cluster, cluster.Peers()
}

// tellPeers is the quick way for a change to travel. followPeers makes up for what it misses.
func (s *Store) tellPeers(ctx context.Context, request []byte) {
	ctx, cancel := context.WithTimeout(ctx, tellTimeout)
	defer cancel()
	var asking sync.WaitGroup
	cluster, names := s.peers.list()
	for _, name := range names {
		asking.Go(func() { _, _ = cluster.Ask(ctx, name, request) })
	}
	asking.Wait()
}

func (s *Store) followPeers(ctx context.Context) {
	for ticks := time.Tick(syncInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case <-s.peers.changed:
		}
		cluster, names := s.peers.list()
		for name, state := range s.peers.claimIdle(names) {
			s.running.Go(func() {
				theirs, err := s.syncWith(ctx, cluster, name)
				s.compare(name, state, theirs, err == nil)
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
			state = new(peerState)
		}
		if states[name] = state; !state.busy {
			state.busy, idle[name] = true, state
		}
	}
	p.states = states
	return idle
}

// syncWith takes whatever a peer's replica has that ours lacks.
func (s *Store) syncWith(ctx context.Context, cluster Cluster, name string) (theirs status, err error) {
	ask := func(ctx context.Context, kind byte, body []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		return cluster.Ask(ctx, name, message(kind, body))
	}
	reply, err := ask(ctx, askStatus, nil)
	if err == nil {
		err = json.Unmarshal(reply, &theirs)
	}
	if err != nil || theirs.ReplicaDigest == s.replica.Table().Digest() {
		return theirs, err
	}
	select {
	case s.peers.pulling <- struct{}{}:
		defer func() { <-s.peers.pulling }()
	case <-ctx.Done():
		return theirs, ctx.Err()
	}
	return theirs, s.replica.Pull(ctx, func(ctx context.Context, request []byte) ([]byte, error) {
		return ask(ctx, askReplica, request)
	})
}

// compare ends a sync, and says so when a peer starts or stops disagreeing about the source. Paths and host names
// may differ between nodes, so sources of one kind are judged by what they hold.
func (s *Store) compare(name string, state *peerState, theirs status, answered bool) {
	s.peers.mu.Lock()
	defer s.peers.mu.Unlock()
	if state.busy = false; !answered {
		return
	}
	mine := s.status()
	differs := s.kind != Embedded && mine.SourceDigest != theirs.SourceDigest
	if !differs || state.since.IsZero() {
		state.since = time.Now()
	}
	disagrees := theirs.Source != s.kind || time.Since(state.since) > disagreeAfter
	if disagrees && !state.disagrees {
		s.log.Error("nodes disagree on the source of rules, so limits depend on which node holds a user; give all the same --rules",
			"peer", name, "peer_source", theirs.Source, "source", s.kind)
	} else if state.disagrees && !disagrees {
		s.log.Info("nodes agree on the source of rules again", "peer", name)
	}
	state.disagrees = disagrees
}

func (p *peers) disagreeing() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.states)), func(name string) bool { return !p.states[name].disagrees })
}

// CatchUp returns once the node may decide: it has rules from its source, and the cluster's embedded rules and
// overrides. Call it after the node has found its peers. Its only error is the context's.
func (s *Store) CatchUp(ctx context.Context) error {
	started := time.Now()
	for complained := started.Add(time.Second - complainEvery); ; {
		err := s.awaitSource(started)
		if err == nil {
			err = s.awaitPeers(ctx)
		}
		if err == nil {
			return nil
		}
		if time.Since(complained) >= complainEvery {
			complained = time.Now()
			s.log.Warn("not ready: waiting for the rules", "cause", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(catchUpRetry):
		}
	}
}

func (s *Store) awaitSource(started time.Time) error {
	err := s.source.Err()
	if s.database == nil || err == nil || s.source.Table() != nil && time.Since(started) > databaseGrace {
		return nil
	}
	return fmt.Errorf("%s: %w", s.location, err)
}

// awaitPeers succeeds after a sync with one peer that has caught up itself or, when all are starting, with all.
func (s *Store) awaitPeers(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	defer cancel()
	cluster, names := s.peers.list()
	failures := make([]error, len(names))
	for i, name := range names {
		asking.Go(func() {
			if theirs, err := s.syncWith(ctx, cluster, name); err != nil {
				failures[i] = fmt.Errorf("peer %s: %w", name, err)
			} else if theirs.Ready {
				s.ready.Store(true)
				cancel()
			}
		})
	}
	asking.Wait()
	if err := errors.Join(failures...); err != nil && !s.ready.Load() {
		return err
	}
	s.ready.Store(true)
	return nil
}
