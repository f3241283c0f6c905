package client

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
)

// A stub takes the network's place under go-redis, so that tests of timing can run on a fake clock.
type stub struct {
	*Client
	t *testing.T

	mu        sync.Mutex
	reply     []int64
	err       error
	thaw      chan struct{} // not nil while frozen
	pipelines []int         // their sizes
	lastArgs  []any
}

// withStub runs test on a fake clock. The stub allows with 5 in a minute until it is told otherwise.
func withStub(t *testing.T, config Config, test func(*stub)) {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	defer rdb.Close()
	synctest.Test(t, func(t *testing.T) {
		s := &stub{t: t, reply: []int64{1, 5, 4, 0, 60_000, 60_000}}
		rdb.AddHook(s)
		s.Client = New(rdb, config)
		defer time.Sleep(3 * senderLinger) // the bubble fails if a sender outlives this
		defer s.answer()
		test(s)
	})
}

func (s *stub) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s *stub) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return s.process(ctx, []redis.Cmder{cmd}) }
}

func (s *stub) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return s.process
}

func (s *stub) process(ctx context.Context, cmds []redis.Cmder) error {
	s.mu.Lock()
	s.pipelines, s.lastArgs = append(s.pipelines, len(cmds)), cmds[0].Args()
	thaw, reply, err := s.thaw, s.reply, s.err
	s.mu.Unlock()
	if thaw != nil {
		select {
		case <-thaw:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	for _, cmd := range cmds {
		cmd.(*command).SetVal(reply)
		cmd.SetErr(err)
	}
	return err
}

// answer ends a freeze or a failure, and sets the reply if one is given.
func (s *stub) answer(reply ...int64) {
	s.mu.Lock()
	if s.thaw != nil {
		close(s.thaw)
	}
	s.thaw, s.err = nil, nil
	if reply != nil {
		s.reply = reply
	}
	s.mu.Unlock()
	synctest.Wait()
}

func (s *stub) freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.thaw = make(chan struct{})
}

func (s *stub) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
}

func (s *stub) allow(user string, options ...Option) Result {
	s.t.Helper()
	result, err := s.Allow(s.t.Context(), user, "service", options...)
	if err != nil {
		s.t.Error(err)
	}
	return result
}

// admitted counts how many of 200 calls pass.
func (s *stub) admitted(user string, options ...Option) (n int) {
	s.t.Helper()
	for range 200 {
		if s.allow(user, options...).Allowed {
			n++
		}
	}
	return n
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// replyError is an error reply from a server.
type replyError string

func (e replyError) Error() string { return string(e) }
func (replyError) RedisError()     {}
