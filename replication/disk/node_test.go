package disk

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
)

const (
	partitions = 3
	hourMs     = 3_600_000
	allowance  = 100
)

var written = Moment{NodeMs: 1_800_000_000_000, WallMs: 1_700_000_000_000}

// A testNode is a lone machine on a real folder. Its clock stands still, and its disk works only when told to.
type testNode struct {
	*Counts
	t       testing.TB
	now     Moment
	mu      sync.Mutex
	machine *custody.Machine
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folderWith makes a folder with these files.
func folderWith(t testing.TB, files map[string][]byte) string {
	dir := t.TempDir()
	for name, content := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

func newNode(t testing.TB, dir string, now Moment) *testNode { return newNodeWith(t, dir, now, 64<<20) }

func newNodeWith(t testing.TB, dir string, now Moment, maxBytes int64) *testNode {
	folder, err := Open(dir, slog.New(slog.DiscardHandler))
	check(t, err)
	table, err := ringbuf.New(partitions, maxBytes)
	check(t, err)
	n := &testNode{t: t, now: now}
	n.Counts = NewCounts(Config{
		Folder: folder, Table: table, SnapshotInterval: time.Hour, Now: func() Moment { return n.now }, Step: n.step,
	})
	self := custody.Member{Name: "n", Boot: custody.Boot(time.Now().UnixNano())}
	n.machine = custody.New(custody.Config{Self: self, Table: table, Log: n.Log()}, n.clock())
	t.Cleanup(n.kill)
	return n
}

// start loads a folder, and takes every partition.
func start(t testing.TB, dir string, now Moment) *testNode {
	t.Helper()
	n := newNode(t, dir, now)
	check(t, n.Load())
	n.machine.TryJoin(n.clock(), true)
	check(t, n.export(context.Background(), 0))
	return n
}

func (n *testNode) kill() {
	if n.Table != nil {
		n.Folder.Close()
		_, _ = n.log.closeFile(), n.Table.Close()
		n.Table = nil
	}
}

func (n *testNode) clock() time.Duration { return time.Duration(n.now.NodeMs) * time.Millisecond }

func (n *testNode) step(input func(*custody.Machine, time.Duration)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	input(n.machine, n.clock())
}

func (n *testNode) pass(ms int64) { n.now = Moment{n.now.NodeMs + ms, n.now.WallMs + ms} }

func (n *testNode) decide(action limit.Action, user int, cost, windowMs uint32) (d limit.Decision) {
	shard := n.Table.Shard(user % partitions)
	key := n.Table.Key(ringbuf.Counted, []byte(strconv.Itoa(user)), []byte("s"))
	pair := limit.Pair{Key: key, Cost: int64(cost), Limits: []limit.Limit{{Max: allowance, WindowMs: windowMs}}}
	shard.Lock(n.now.NodeMs)
	defer shard.Unlock()
	check(n.t, limittest.Decide(shard, action, []limit.Pair{pair}, &d))
	return d
}

// hit gives each of so many users a hit, and the batches to the log's queue.
func (n *testNode) hit(users int) {
	for user := range users {
		n.decide(limit.Take, user, 1, hourMs)
	}
	n.step((*custody.Machine).Flush)
}

func (n *testNode) used(user int) int64 {
	return allowance - n.decide(limit.Peek, user, 1, hourMs).Remaining
}

func (n *testNode) wantUsed(users int, want int64) {
	n.t.Helper()
	for user := range users {
		if got := n.used(user); got != want {
			n.t.Fatalf("user %d has %d hits, want %d", user, got, want)
		}
	}
}

func (n *testNode) flush() { n.t.Helper(); check(n.t, n.log.flush()) }
func (n *testNode) save()  { n.t.Helper(); check(n.t, n.snapshot(context.Background(), 0)) }

// crash starts a new node on what has been written.
func (n *testNode) crash() *testNode {
	n.t.Helper()
	n.kill()
	return start(n.t, n.Folder.dir, n.now)
}

func (n *testNode) read(name string) []byte {
	n.t.Helper()
	content, err := os.ReadFile(n.Folder.path(name))
	check(n.t, err)
	return content
}

func (n *testNode) foundDamage() bool {
	aside, err := filepath.Glob(n.Folder.path("*.damaged-*"))
	check(n.t, err)
	return len(aside) > 0
}
