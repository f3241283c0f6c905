package client

import (
	"context"
	"fmt"
	"strings"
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
	rows      []string // "policy|limit|per", or with "|pair"; without any, the reply's own window
	err       error
	thaw      chan struct{} // not nil while frozen
	pipelines []int         // their sizes
	lastArgs  []any
	sent      []string // every command
}

// withStub runs test on a fake clock. The stub allows with 5 in a minute until it is told otherwise.
func withStub(t *testing.T, config Config, test func(*stub)) {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	defer rdb.Close()
	synctest.Test(t, func(t *testing.T) {
		s := &stub{t: t, reply: []int64{1, 5, 4, 0, 60_000, 60_000}}
		rdb.AddHook(hook(s.process))
		s.Client = New(rdb, config)
		defer pass(3 * senderLinger) // the bubble fails if a sender outlives this
		defer s.Close(context.Background())
		defer s.answer()
		test(s)
	})
}

// A hook takes all of a go-redis client's commands.
type hook redis.ProcessPipelineHook

func (h hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h hook) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return h(ctx, []redis.Cmder{cmd}) }
}

func (h hook) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return redis.ProcessPipelineHook(h)
}

func (s *stub) process(ctx context.Context, cmds []redis.Cmder) error {
	s.mu.Lock()
	s.pipelines, s.lastArgs = append(s.pipelines, len(cmds)), cmds[0].Args()
	thaw, err := s.thaw, s.err
	replies := make([][]byte, len(cmds))
	for i, cmd := range cmds {
		s.sent = append(s.sent, strings.Trim(fmt.Sprint(cmd.Args()), "[]"))
		replies[i] = s.replyTo(cmd.Args())
	}
	s.mu.Unlock()
	if thaw != nil {
		select {
		case <-thaw:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	for i, cmd := range cmds {
		cmd.(*command).reply = replies[i]
		cmd.SetErr(err)
	}
	return err
}

func (s *stub) replyTo(args []any) []byte {
	if args[0] == "ratelimit.settle" || args[0] == "ratelimit.reset" {
		return []byte(":1\r\n")
	}
	var numbers []byte
	for _, n := range s.reply {
		numbers = fmt.Appendf(numbers, ":%d\r\n", n)
	}
	if args[len(args)-1] != "VERBOSE" {
		return fmt.Appendf(nil, "*6\r\n%s", numbers)
	}
	rows := s.rows
	if rows == nil && s.reply[1] != Unlimited {
		rows = []string{fmt.Sprintf("default|%d/%dms|user,service", s.reply[1], s.reply[5])}
	}
	reply := fmt.Appendf(nil, "*7\r\n%s*%d\r\n", numbers, len(rows))
	for _, row := range rows {
		f := strings.Split(row+"|0", "|")
		reply = fmt.Appendf(reply, "*8\r\n+%s\r\n+%s\r\n:%d\r\n:%d\r\n:%d\r\n:%d\r\n:%s\r\n+%s\r\n",
			f[0], f[1], s.reply[0], s.reply[2], s.reply[3], s.reply[4], f[3], f[2])
	}
	return reply
}

// drain returns the commands sent since it was last called.
func (s *stub) drain() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := strings.Join(s.sent, "; ")
	s.sent = nil
	return sent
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

// pass moves a bubble's fake clock on, and lets all that was due by then finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
