package live_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/node/rules/manage"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A cluster is nodes that reach each other by function call.
type cluster struct {
	t      *testing.T
	source string
	dirs   map[string]string

	mu    sync.Mutex // guards what follows
	nodes map[string]*node
	sides map[string]int // only nodes on one side reach each other
	logs  bytes.Buffer
}

type node struct {
	*live.Rules
	cluster  *cluster
	name     string
	commands *command.Table
	counts   noCounts
	joined   atomic.Bool
}

func newCluster(t *testing.T, source string, names ...string) *cluster {
	c := &cluster{t: t, source: source, dirs: map[string]string{}, nodes: map[string]*node{}, sides: map[string]int{}}
	for _, name := range strings.Fields("a b c d") {
		c.dirs[name] = t.TempDir()
	}
	t.Cleanup(func() { c.stop(c.names()...) })
	for _, name := range names {
		c.start(name)
	}
	return c
}

func (c *cluster) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.logs.Write(line)
}

func (c *cluster) log() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.logs.String()
}

func (c *cluster) names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return sortedKeys(c.nodes)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (c *cluster) node(name string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[name]
}

// open starts a node, but does not wait for its rules.
func (c *cluster) open(name string) *node {
	c.t.Helper()
	log := slog.New(slog.NewTextHandler(c, nil))
	n := &node{cluster: c, name: name}
	s, err := live.Open(live.Config{Source: c.source, Dir: c.dirs[name], Cluster: n, Log: log})
	check(c.t, err)
	n.Rules, n.commands = s, command.NewTable(log, manage.Commands(context.Background(), s, &n.counts, log)...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[name] = n
	return n
}

func (c *cluster) start(name string) *node {
	c.t.Helper()
	n := c.open(name)
	check(c.t, n.catchUpWithin(time.Minute))
	return n
}

func (n *node) catchUpWithin(d time.Duration) error {
	for deadline := time.Now().Add(d); ; time.Sleep(10 * time.Millisecond) {
		if err := n.Missing(); err == nil || time.Now().After(deadline) {
			n.joined.Store(err == nil)
			return err
		}
	}
}

func (n *node) Name() string { return n.name }
func (n *node) Joined() bool { return n.joined.Load() }

func (c *cluster) stop(names ...string) {
	for _, name := range names {
		n := c.node(name)
		c.mu.Lock()
		delete(c.nodes, name)
		c.mu.Unlock()
		check(c.t, n.Close())
	}
}

func (c *cluster) moveTo(side int, names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		c.sides[name] = side
	}
}

func (n *node) Peers() []string {
	return slices.DeleteFunc(n.cluster.names(), func(name string) bool { return name == n.name })
}

func (n *node) Ask(ctx context.Context, name string, request []byte) ([]byte, error) {
	const maxMessageBytes = 4 << 20
	n.cluster.mu.Lock()
	peer, apart := n.cluster.nodes[name], n.cluster.sides[name] != n.cluster.sides[n.name]
	n.cluster.mu.Unlock()
	if peer == nil || apart {
		return nil, errors.New("unreachable")
	}
	reply, err := peer.Answer(ctx, slices.Clone(request))
	if max(len(request), len(reply)) > maxMessageBytes {
		return nil, errors.New("too large")
	}
	return reply, err
}

// noCounts stands for a cluster that has decided nothing, or whose counts cannot be read.
type noCounts struct {
	manage.Counts
	err error
}

func (c *noCounts) Abandoned(*rules.Table, rules.Batch) ([]string, error) { return nil, c.err }

// admin is the client of every command.
type admin struct{}

func (admin) Addr() string             { return "test" }
func (admin) Account() *budget.Account { return nil }

// do runs a command such as "RULE ...", followed by further arguments, and returns the reply's parts joined by "; ".
func (n *node) do(line string, more ...string) string {
	var args [][]byte
	for _, word := range append(strings.Fields("RATELIMIT."+line), more...) {
		args = append(args, []byte(word))
	}
	var call command.Call
	check(n.cluster.t, call.Start(&command.Env{Client: admin{}}, n.commands.Find(args[0]), args))
	call.Execute()
	_, reply := redcon.ReadNextRESP(call.Out)
	if reply.Type != redcon.Array {
		return reply.String()
	}
	var parts []string
	reply.ForEach(func(part redcon.RESP) bool {
		parts = append(parts, part.String())
		return true
	})
	return strings.Join(parts, "; ")
}

// expect checks a reply. A want that ends in "..." is a prefix.
func (n *node) expect(line, want string, more ...string) {
	n.cluster.t.Helper()
	prefix, partial := strings.CutSuffix(want, "...")
	if got := n.do(line, more...); got != want && (!partial || !strings.HasPrefix(got, prefix)) {
		n.cluster.t.Fatalf("%s: %s gave %.500q; want %q", n.name, line, got, want)
	}
}

func (n *node) apply(text string, flags ...string) string {
	file, err := rulefile.Parse([]byte(text))
	check(n.cluster.t, err)
	return n.applyFile(file, flags...)
}

func (n *node) applyTable(table *rules.Table) string {
	return n.applyFile(&rulefile.File{Table: table})
}

func (n *node) applyFile(file *rulefile.File, flags ...string) string {
	data := string(manage.EncodeUpload(file))
	n.expect("RULE UPLOAD id 0", "OK", data[:10])
	n.expect("RULE UPLOAD id 10", "OK", data[10:])
	return n.do(fmt.Sprint("RULE APPLY id ", len(data)), flags...)
}

// limits is what a decision would use.
func (n *node) limits(user, service string) string {
	var m rules.Match
	n.Set().Default().Lookup(&rules.Query{Call: attr.Call{User: []byte(user), Service: []byte(service)}}, &m)
	return limit.FormatList(m.Limits)
}

// await waits until every node shows want.
func (c *cluster) await(want string, show func(*node) string) {
	c.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for _, name := range c.names() {
		for got := show(c.node(name)); got != want; got = show(c.node(name)) {
			if time.Now().After(deadline) {
				c.t.Fatalf("%s shows %.500q; want %q\n%s", name, got, want, c.log())
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
}

func (c *cluster) awaitLimits(user, service, want string) {
	c.t.Helper()
	c.await(want, func(n *node) string { return n.limits(user, service) })
}

func (c *cluster) awaitReply(line, want string) {
	c.t.Helper()
	c.await(want, func(n *node) string { return n.do(line) })
}

// awaitError waits until every node's health names a cause; "<nil>" waits for none.
func (c *cluster) awaitError(cause string) {
	c.t.Helper()
	c.await(cause, func(n *node) string {
		if text := fmt.Sprint(n.Health().Err); !strings.Contains(text, cause) {
			return text
		}
		return cause
	})
}

// pass moves a bubble's fake clock on, and lets all that was due by then finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
