package client

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/resp"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

// The calls of a user reach two slots, as their account is not the user.
const billingRules = `
RATELIMIT.RULE SET LIMIT 1000~concurrent LIMIT 4000000000/10s => OK
RATELIMIT.RULE SET SERVICE login LIMIT 3/1s~lockout~1h => OK
RATELIMIT.POLICY SET credit PER account => OK
RATELIMIT.RULE SET POLICY credit SERVICE llm LIMIT 100000000000~total => OK
RATELIMIT.POLICY SET plan PER account => OK
RATELIMIT.RULE SET POLICY plan SERVICE llm LIMIT 100000000000/calendar~day LIMIT 100000000000/calendar~month LIMIT 1000000~calls/calendar~month => OK`

// midnight is ten minutes after the start of a test on a link.
var midnight = time.Date(2040, 3, 15, 0, 0, 0, 0, time.UTC)

// A fault is what a link does with commands.
type fault string

const (
	healthy fault = "healthy"
	down    fault = "down"   // no connection can be made
	frozen  fault = "frozen" // they run when the fault ends
	late    fault = "late"   // so do these, but the client does not wait: a fake clock stands still while anyone waits for a lock
	deaf    fault = "deaf"   // they run, and their replies are lost
	full    fault = "full"   // charges get OOM
	split   fault = "split"  // settlements find no receipt for now
)

// A link joins a client to a real node, with both on a fake clock.
type link struct {
	*Client
	t       *testing.T
	observe *Client // on the same node, whatever the fault
	run     func(*command)

	mu    sync.Mutex
	fault fault
	stuck [][]any // in a frozen node
	thaw  chan struct{}
	sent  int // commands that charge
}

func withLink(t *testing.T, config Config, test func(*link)) {
	run := startNode(t)
	rdb, observer := redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"}), redis.NewClient(&redis.Options{Addr: "127.0.0.1:0"})
	defer rdb.Close()
	defer observer.Close()
	synctest.Test(t, func(t *testing.T) {
		pass(time.Until(midnight.Add(-10 * time.Minute)))
		l := &link{t: t, run: run, fault: healthy}
		rdb.AddHook(hook(l.process))
		observer.AddHook(hook((&link{run: run}).process))
		l.Client, l.observe = New(rdb, config), New(observer, Config{})
		defer pass(time.Second) // the bubble fails if a goroutine outlives this
		defer l.heal()
		l.allow("first") // so that the client knows the limits
		test(l)
	})
}

// startNode returns a function that runs a command at the time of the bubble that calls it.
func startNode(t *testing.T) func(*command) {
	var now clock.Manual
	now.Set(midnight.Add(-time.Hour).UnixMilli(), midnight.Add(-time.Hour).UnixMilli())
	n, listener := nodetest.StartWith(t, func(c *node.Config) { c.Time = &now })
	resp.Serve(listener, resp.Config{Node: n, MaxClients: 100, Log: n.Config.Log})
	nodetest.Expect(t, billingRules, n)
	rdb := redis.NewClient(&redis.Options{Addr: listener.Addr().String(), ReadTimeout: time.Minute})
	commands, done := make(chan *command), make(chan struct{})
	t.Cleanup(func() { close(commands); _ = rdb.Close() })
	go func() {
		for c := range commands {
			_ = rdb.Process(context.Background(), c)
			done <- struct{}{}
		}
	}()
	var one sync.Mutex
	return func(c *command) {
		one.Lock()
		defer one.Unlock()
		now.Set(time.Now().UnixMilli(), time.Now().UnixMilli())
		commands <- c
		<-done
	}
}

func (l *link) process(ctx context.Context, cmds []redis.Cmder) error {
	l.mu.Lock()
	fault, thaw := l.fault, l.thaw
	for _, cmd := range cmds {
		l.pass(cmd.(*command))
	}
	l.mu.Unlock()
	if fault == frozen {
		select {
		case <-thaw:
		case <-ctx.Done():
		}
	}
	return cmds[0].Err()
}

func (l *link) pass(c *command) {
	name := c.Args()[0]
	switch {
	case l.fault == down:
		c.SetErr(&net.OpError{Op: "dial", Err: errors.New("connection refused")})
	case l.fault == frozen || l.fault == late:
		l.stuck = append(l.stuck, append([]any(nil), c.Args()...))
		c.SetErr(io.EOF)
	case l.fault == full && name == "ratelimit":
		c.SetErr(replyError("OOM no room"))
	case l.fault == split && name == "ratelimit.settle":
		c.SetErr(replyError("ERR " + replyUnknownID))
	default:
		l.run(c)
		if name == "ratelimit" {
			l.sent++
		}
		if l.fault == deaf {
			c.SetErr(io.EOF)
		}
	}
}

// set ends one fault, and starts another.
func (l *link) set(f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, args := range l.stuck {
		var c command
		c.start(args, false)
		l.run(&c)
	}
	if l.fault == frozen {
		close(l.thaw)
	}
	l.fault, l.stuck, l.thaw = f, nil, make(chan struct{})
}

// heal ends the fault, and waits until nothing is owed.
func (l *link) heal() {
	l.set(healthy)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	equal(l.t, "the error of Close", l.Close(ctx), nil)
}

// trip has the client find the fault, with calls that change nothing.
func (l *link) trip(f fault) {
	l.set(f)
	for range maxFailures {
		_, _ = l.Peek(l.t.Context(), "nobody", "llm")
	}
}

func payer(user string) Option { return Account(user + " inc") }

func (l *link) allow(user string, options ...Option) Result {
	l.t.Helper()
	result, err := l.Allow(l.t.Context(), user, "llm", append([]Option{payer(user)}, options...)...)
	equal(l.t, "error", err, nil)
	return result
}

func (l *link) reserve(user string, options ...Option) *Reservation {
	l.t.Helper()
	r, err := l.Reserve(l.t.Context(), user, "llm", append([]Option{payer(user)}, options...)...)
	equal(l.t, "error", err, nil)
	return r
}

// A bill is what the node has of one user.
type bill struct{ cost, calls, places int64 }

func (l *link) bill(user string) bill {
	return bill{l.used(user, "0/calendar month"), l.used(user, "calls/calendar month"), l.used(user, "concurrent")}
}

// used reads the limit whose text ends so.
func (l *link) used(user, limit string) int64 {
	result, err := l.observe.Peek(l.t.Context(), user, "llm", payer(user), Detail())
	for _, row := range result.Rows() {
		if strings.HasSuffix(row.Text, limit) {
			return row.Capacity - row.Remaining
		}
	}
	l.t.Errorf("no %s in %+v, %v", limit, result.Rows(), err)
	return 0
}
