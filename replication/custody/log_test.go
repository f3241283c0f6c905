package custody

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// A loggedNode is a lone machine with one partition, and its log.
type loggedNode struct {
	*Machine
	t       *testing.T
	records []byte
	full    bool
}

func (n *loggedNode) Add(head, ops []byte) { n.records = append(append(n.records, head...), ops...) }
func (n *loggedNode) HasRoom() bool        { return !n.full }

// loadNode returns a node that has loaded records, and has yet to join.
func loadNode(t *testing.T, boot Boot, records []byte) *loggedNode {
	table, err := ringbuf.New(1, 16<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	n := &loggedNode{t: t}
	n.Machine = New(Config{Self: Member{Name: "n", Boot: boot}, Table: table, Log: n}, time.Hour)
	if err := n.Load(n.now, records, 0); err != nil {
		t.Fatal(err)
	}
	n.EndLoad()
	return n
}

func newLoggedNode(t *testing.T) *loggedNode {
	n := loadNode(t, 1<<20, nil)
	n.TryJoin(n.now, true)
	n.finishSaving()
	return n
}

func (n *loggedNode) finishSaving() {
	for n.Saving() {
		n.SaveSome(n.now)
	}
}

func (n *loggedNode) hit(users int, window time.Duration) {
	shard, limits := n.Table.Shard(0), []limit.Limit{{Max: 1 << 30, WindowMs: uint32(window.Milliseconds())}}
	shard.Lock(n.nowMs())
	for user := range users {
		pair := limit.Pair{Key: n.Table.Key(ringbuf.Counted, []byte(strconv.Itoa(user)), nil), Cost: 1, Limits: limits}
		if err := limittest.Decide(shard, limit.Take, []limit.Pair{pair}, new(limit.Decision)); err != nil {
			n.t.Fatal(err)
		}
	}
	shard.Unlock()
	n.Flush(n.now)
}

func (n *loggedNode) version() Version    { return slices.Clone(n.parts[0].version) }
func (n *loggedNode) reload() *loggedNode { return loadNode(n.t, 2<<20, n.records) }

// wantLoaded checks whether a copy that has every write and the loaded one can stand in for each other.
func (n *loggedNode) wantLoaded(exact bool) {
	n.t.Helper()
	whole, loaded := n.version(), n.reload().version()
	if whole.covers(loaded) != exact || loaded.covers(whole) != exact {
		n.t.Errorf("the node has version %v and its log %v; want them equal: %v", whole, loaded, exact)
	}
}

func TestLoadedVersionClaimsOnlyWhatTheLogHas(t *testing.T) {
	n := newLoggedNode(t)
	n.hit(10_000, time.Hour)
	n.wantLoaded(true)

	missOneBatch := func() {
		n.full = true
		n.hit(1, time.Hour)
		n.full = false
		n.ReviewLog(n.now + leaveOutFor)
		n.hit(1, time.Hour)
	}
	missOneBatch()
	n.wantLoaded(false)

	n.SaveAll()
	n.SaveSome(n.now)
	missOneBatch()
	n.finishSaving()
	n.wantLoaded(false)

	n.SaveAll()
	n.finishSaving()
	n.hit(1, time.Hour)
	n.wantLoaded(true)
}

func TestPartitionDroppedDuringItsExportIsNotSaved(t *testing.T) {
	n := newLoggedNode(t)
	n.hit(10_000, time.Hour)
	n.records = nil
	n.SaveAll()
	n.SaveSome(n.now)
	n.Stop(n.now)
	n.drop(&n.parts[0])
	n.finishSaving()
	if loaded := n.reload(); loaded.Holds() || loaded.Table.Stats().Keys > 0 {
		t.Errorf("%d keys were loaded", loaded.Table.Stats().Keys)
	}
}

func TestAValueThatALogLeftOutComesBackInAMerge(t *testing.T) {
	n := newLoggedNode(t)
	record := func(n *loggedNode, name string) *ringbuf.Record {
		return new(n.Table.Shard(0).Open(new(n.Table.Key(ringbuf.Value, []byte(name), nil))))
	}
	for _, name := range []string{"before", "left out", "after"} {
		n.full = name == "left out"
		value.Set(record(n, name), value.Value{Data: []byte("1"), DeadlineMs: ringbuf.Never})
		n.Flush(n.now)
	}
	loaded := n.reload()
	ops, _ := n.Table.Shard(0).Export(nil, &ringbuf.Cursor{}, 1<<20)
	if _, found := value.Peek(record(loaded, "left out")); found {
		t.Fatal("the log left nothing out")
	}
	if err := loaded.replay.Add(loaded.Table.Spare(0), ops, 0); err != nil {
		t.Fatal(err)
	}
	loaded.replay.Run(loaded.nowMs())
	loaded.Table.Shard(0).Merge(loaded.Table.Spare(0), &ringbuf.Cursor{}, mergeKeys)
	if _, found := value.Peek(record(loaded, "left out")); !found {
		t.Error("the value was taken to have ended")
	}
}
