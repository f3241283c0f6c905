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

// send returns nil once the call holds its answer. After an error, only the call's arguments may be read.
// A call with an id is sent once more if its connection or its node fails while there is time left.
func (s *store) send(ctx context.Context, c *call) error {
	err := s.sendInTime(ctx, c)
	if err != nil && errors.Is(context.Cause(ctx), ErrUnavailable) && errors.Is(err, ctx.Err()) {
		return context.Cause(ctx)
	}
	return err
}

func (s *store) sendInTime(ctx context.Context, c *call) error {
	if c.id == "" {
		return s.sendOnce(ctx, c)
	}
	deadline := time.Now().Add(s.timeout)
	failure := s.sendOnce(ctx, c)
	if !errors.Is(failure, ErrUnavailable) || errors.Is(failure, s.errSilent) || time.Until(deadline) < s.timeout/10 {
		return failure
	}
	rest, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := s.sendOnce(rest, c)
	if err != nil && rest.Err() != nil && ctx.Err() == nil {
		return failure
	}
	return err
}

func (s *store) sendOnce(ctx context.Context, c *call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.encode()
	l := s.laneFor(ctx, c.user)
	if err := l.sendDirect(ctx, c); !errors.Is(err, errUseBatch) {
		return err
	}
	b, err := l.join(c)
	if err != nil {
		return err
	}
	if err := b.wait(ctx); err != nil {
		return err
	}
	c.asked = b.opened
	return c.err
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
	if s.onFailure != nil {
		s.onFailure(err)
	}
}

// outagePrefixes start the replies of a store that cannot decide now, whatever it is asked. "ERR " may come first.
var outagePrefixes = []string{"LOADING", "unavailable:", "TRYAGAIN", "CLUSTERDOWN", "OOM", "max number of clients"}

// isOutage tells a store that is away from a call that is wrong. A reply that is not known to be the former counts
// as the latter, so that it cannot fail open.
func isOutage(err error) bool {
	if _, isReply := errors.AsType[redis.Error](err); !isReply {
		return !errors.Is(err, redis.ErrClosed)
	}
	for _, prefix := range outagePrefixes {
		if redis.HasErrorPrefix(err, prefix) {
			return true
		}
	}
	return false
}
