package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxLanes bounds the lanes left behind by nodes that changed address. Past it, all are made afresh.
const maxLanes = 1024

// A store carries calls to the nodes. Each node has its own lane, so that a frozen one delays no other's users.
type store struct {
	rdb       redis.UniversalClient
	timeout   time.Duration
	local     *local      // mirrors each answer before its caller wakes
	onFailure func(error) // may be nil
	errSilent error
	labels    labels

	// answered is set by the first reply. Before it, asking a ClusterClient for a user's node would block.
	answered atomic.Bool
	anyNode  *lane

	mu    sync.RWMutex // guards lanes
	lanes map[*redis.Client]*lane
}

func newStore(rdb redis.UniversalClient, timeout time.Duration, local *local, onFailure func(error)) *store {
	s := &store{
		rdb: rdb, timeout: timeout, local: local, onFailure: onFailure,
		errSilent: fmt.Errorf("%w: no answer within %v", ErrUnavailable, timeout),
		labels:    labels{byText: newCache[*label](maxLabels)},
		lanes:     map[*redis.Client]*lane{},
	}
	s.anyNode = newLane(s, nil)
	return s
}

// send returns nil once the call holds its answer. After an error, only the call's arguments and mayHaveRun may be
// read. A context that ends with ErrUnavailable as its cause is a shorter time-out.
func (s *store) send(ctx context.Context, c *call) error {
	err := s.sendInTime(ctx, c)
	if err != nil && errors.Is(context.Cause(ctx), ErrUnavailable) && errors.Is(err, ctx.Err()) {
		return context.Cause(ctx)
	}
	return err
}

// sendInTime has a second try in two cases, if there is time left: the node has answered a probe, or the call has an id
// and its connection or its node failed.
func (s *store) sendInTime(ctx context.Context, c *call) error {
	var start time.Time // reading the clock is left to the calls that need it
	if c.id != "" {
		start = time.Now()
	}
	failure := s.sendOnce(ctx, c)
	switch {
	case errors.Is(failure, errProbeFirst):
		start = time.Now()
		if err := s.probe(ctx, c); err != nil {
			return err
		}
	case c.id == "" || !errors.Is(failure, ErrUnavailable) || errors.Is(failure, s.errSilent) || isAboutOneCall(failure):
		return failure
	}
	if time.Since(start) > s.timeout/2 {
		return failure
	}
	rest, cancel := context.WithDeadline(ctx, start.Add(s.timeout))
	defer cancel()
	switch err := s.sendOnce(rest, c); {
	case err != nil && rest.Err() != nil && ctx.Err() == nil:
		return s.errSilent
	case errors.Is(err, errProbeFirst):
		return failure
	default:
		return err
	}
}

// probe finds out whether the store would answer the call. If it would not, sending the call would make it doubtful.
func (s *store) probe(ctx context.Context, c *call) error {
	err := s.sendOnce(ctx, &call{op: opPeek, owed: true, request: c.request})
	if errors.Is(err, ErrUnavailable) || ctx.Err() != nil {
		return err
	}
	return nil // a refusal is an answer
}

func (s *store) sendOnce(ctx context.Context, c *call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.encode()
	l := s.laneFor(ctx, c.user)
	err := l.sendDirect(ctx, c)
	if errors.Is(err, errUseBatch) {
		b, refusal := l.join(c)
		if refusal != nil {
			return refusal
		}
		switch err = b.wait(ctx); {
		case err == nil:
			c.asked, err = b.opened, c.err
		case errors.Is(err, s.errSilent) && !b.sent:
			return err
		}
	}
	if err != nil && c.mayLeaveTrace(err) {
		c.mayHaveRun = true
	}
	return err
}

// isAway reports whether a call for the user would be refused without a try.
func (s *store) isAway(user string) bool {
	l := s.laneFor(context.Background(), user)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refuses()
}

func (s *store) laneFor(ctx context.Context, user string) *lane {
	node, err := s.nodeFor(ctx, user)
	if node == nil || err != nil {
		return s.anyNode // whose pipeline meets the same error, and reports it
	}
	s.mu.RLock()
	l := s.lanes[node]
	s.mu.RUnlock()
	if l != nil {
		return l
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.lanes) >= maxLanes {
		clear(s.lanes)
	}
	if s.lanes[node] == nil {
		s.lanes[node] = newLane(s, node)
	}
	return s.lanes[node]
}

func (s *store) nodeFor(ctx context.Context, user string) (*redis.Client, error) {
	switch rdb := s.rdb.(type) {
	case *redis.Client:
		return rdb, nil
	case *redis.ClusterClient:
		if s.answered.Load() {
			return rdb.MasterForKey(ctx, user)
		}
	case *redis.Ring:
		return rdb.GetShardClientForKey(user)
	}
	return nil, nil
}

// exchange sends calls as one pipeline and decodes their replies. It returns an error if the store answered none.
func (s *store) exchange(calls []*call) error {
	ctx := context.Background() // the pipeline is shared, so no caller's context may cancel it
	if len(calls) == 1 {
		_ = s.rdb.Process(ctx, &calls[0].command) // the command holds the error
	} else {
		commands := make([]redis.Cmder, len(calls))
		for i, c := range calls {
			commands[i] = &c.command
		}
		pipe := s.rdb.Pipeline()
		_ = pipe.BatchProcess(ctx, commands...)
		_, _ = pipe.Exec(ctx)
	}
	unanswered := 0
	for _, c := range calls {
		c.decode(&s.labels)
		if c.err == nil && !s.answered.Load() {
			s.answered.Store(true)
		}
		if errors.Is(c.err, ErrUnavailable) {
			unanswered++
		}
	}
	if unanswered == len(calls) {
		return calls[0].err
	}
	return nil
}

// failed reports a pipeline that got no answer.
func (s *store) failed(err error) {
	if cluster, ok := s.rdb.(*redis.ClusterClient); ok {
		cluster.ReloadState(context.Background()) // left alone, it keeps a silent node in its map for a minute
	}
	s.report(err)
}

func (s *store) report(err error) {
	if s.onFailure != nil {
		s.onFailure(err)
	}
}
