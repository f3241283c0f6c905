package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const (
	clientsPerNode = 2
	pipelineCalls  = 8
	thinkTime      = 4 * time.Millisecond
	reconnectDelay = 20 * time.Millisecond
)

// busyUsers returns users who never reach their limit, who use it up, and who slide along it.
func busyUsers() []*user {
	var users []*user
	for i := range 200 {
		users = append(users,
			&user{fmt.Sprint("counter", i), 1_000_000, time.Hour},
			&user{fmt.Sprint("quota", i), int64(1 + i/2), time.Hour},
			&user{fmt.Sprint("sliding", i), 10, 2 * time.Second})
	}
	return users
}

// idleUsers returns enough users to be in nearly every partition.
func idleUsers() []*user {
	users := make([]*user, 3000)
	for i := range users {
		users[i] = &user{fmt.Sprint("idle", i), 10, time.Hour}
	}
	return users
}

// drive calls one node for random users until ctx ends.
func (s *scenario) drive(ctx context.Context, n *harness.Node, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	for ctx.Err() == nil {
		// A client that has failed to dial goes on failing for a second, so each error takes a new one.
		client := n.Client()
		for failed := false; !failed && ctx.Err() == nil; time.Sleep(thinkTime) {
			users := make([]*user, pipelineCalls)
			for i := range users {
				users[i] = s.busy[random.IntN(len(s.busy))]
			}
			failed = slices.ContainsFunc(s.send(client, "RATELIMIT", users), func(c call) bool { return c.err != nil })
		}
		client.Close()
		time.Sleep(reconnectDelay)
	}
}

// send makes one call for each user in a pipeline, and records them.
func (s *scenario) send(client *redis.Client, command string, users []*user) []call {
	from := s.now()
	cmds := pipeline(client, command, users)
	during := span{from, s.now()}

	calls := make([]call, len(users))
	for i, cmd := range cmds {
		d, err := harness.DecisionOf(cmd)
		calls[i] = call{during, users[i], client.Options().Addr, outcomeOf(command, d, err), d.Used(), err}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, calls...)
	return calls
}

func pipeline(client *redis.Client, command string, users []*user) []*redis.Cmd {
	ctx, pipe := context.Background(), client.Pipeline()
	cmds := make([]*redis.Cmd, len(users))
	for i, u := range users {
		cmds[i] = pipe.Do(ctx, command, u.name, "chaos", "LIMIT", u.limit, int64(u.window/time.Second))
	}
	_, _ = pipe.Exec(ctx) // each command keeps its own error
	return cmds
}

func outcomeOf(command string, d harness.Decision, err error) outcome {
	var netErr *net.OpError
	switch {
	case redis.IsLoadingError(err), errors.As(err, &netErr) && netErr.Op == "dial":
		return refused
	case err != nil:
		return unknown
	case command == "RATELIMIT.PEEK":
		return peeked
	case d.Allowed:
		return admitted
	}
	return denied
}

// crowd sends command for each of many users who have one hit, or get it now. They are there
// to make partitions large, so they are checked here and kept out of the history.
func (s *scenario) crowd(command string, size int) {
	s.t.Helper()
	const batch = 1000
	client := s.Running()[0].ClientFor(s.t)
	for first := 0; first < size; first += batch {
		users := make([]*user, batch)
		for i := range users {
			users[i] = &user{fmt.Sprintf("%012d", first+i), 10, time.Hour}
		}
		for _, cmd := range pipeline(client, command, users) {
			if d, err := harness.DecisionOf(cmd); err != nil || d.Used() != 1 {
				s.t.Fatalf("want one hit: %v", cmd)
			}
		}
	}
}
