package custody

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
)

// The oracle fails a test at the first eviction, and at a count that is lost.

const roomyBytes = 4 << 20

// filledCluster has three nodes, the fullest of which has used a share of its memory. It is quiet, or a flush
// would free some.
func filledCluster(t *testing.T, seed uint64, replicas int, share float64) *world {
	w := newWorld(t, seed)
	w.partitions, w.replicas, w.maxBytes, w.idle = 64, replicas, roomyBytes, true
	for range 3 {
		w.add()
	}
	w.settle()
	for !slices.ContainsFunc(w.nodes, func(n *simNode) bool { return float64(n.m.Table.Room()) < (1-share)*roomyBytes }) {
		w.fill(w.partitions, hourly)
		w.run(w.maxDelay + simStep)
	}
	return w
}

func (w *world) checkBallast() {
	w.t.Helper()
	w.oracle.noteEvictions()
	for number := range w.ballast {
		partition := number % w.partitions
		n := w.decider(partition)
		w.withShard(n, partition, func(s *ringbuf.Shard) {
			if d := (copyAt{w, n, s, partition}).decide(ballast(number), limit.Peek, hourly); d.Remaining != d.Limit-1 {
				w.fail(partition, "key %d counts %d", number, d.Limit-d.Remaining)
			}
		})
	}
}

func (w *world) total(of func(Status) int) (sum int) {
	for _, n := range w.running() {
		sum += of(n.m.Status(w.clock(n)))
	}
	return sum
}

func short(s Status) int  { return s.Short }
func noRoom(s Status) int { return s.NoRoom }

func (w *world) stop(n *simNode) {
	w.leave(n)
	w.until(n.name+" exits", func() bool { return n.m == nil })
}

func (w *world) wantAllCopies() {
	w.t.Helper()
	w.until("every partition has its copies", func() bool { return w.settled() && w.total(short)+w.total(noRoom) == 0 })
}

func forSeeds(t *testing.T, test func(t *testing.T, seed uint64)) {
	for seed := range min(max(*schedules/100, 1), 100) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { test(t, seed) })
	}
}

func TestRollingRestartOfNearlyFullNodesEvictsNothing(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		w := filledCluster(t, seed, 1, []float64{0.7, 0.85}[seed%2])
		for _, n := range w.nodes {
			w.stop(n)
			w.settle()
			if w.total(short) == 0 || w.total(noRoom) == 0 {
				t.Errorf("with %s away, %d partitions are short and %d declined", n.name, w.total(short), w.total(noRoom))
			}
			w.checkBallast()
			w.start(n)
			w.until("it is ready", func() bool { return n.m.Status(w.clock(n)).Placed })
		}
		w.wantAllCopies()
		w.checkBallast()
	})
}

func TestLastCopiesMayUseTheHeadroom(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		w := filledCluster(t, seed, 0, 0.63)
		w.stop(w.nodes[0])
		w.settle()
		w.checkBallast()
	})
}

func TestSmallNodeTakesOnlyWhatItHasRoomFor(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		w := filledCluster(t, seed, 1, 0.4)
		w.maxBytes = roomyBytes / 8
		small := w.add()
		w.settle()
		w.run(lossWindow)
		if status := small.m.Status(w.clock(small)); status.NoRoom == 0 || !small.m.Holds() || w.total(short) > 0 {
			t.Errorf("%d partitions are short, and the small node has %+v", w.total(short), status)
		}
		for range w.ballast / w.partitions / 2 { // its copies outgrow it, and it gives some back
			w.fill(w.partitions, hourly)
			w.run(time.Second)
		}
		w.stop(small)
		w.wantAllCopies()
		w.checkBallast()
	})
}

func TestFullNodesKeepTheirCopiesWhenALinkIsReset(t *testing.T) {
	forSeeds(t, func(t *testing.T, seed uint64) {
		w := filledCluster(t, seed, 1, 0.955)
		w.prompt = true
		w.hangUp(w.links[0])
		w.run(TickInterval)
		w.wantAllCopies()
		w.checkBallast()
	})
}

// keep charges so many new accounts of a partition, whose counts never go.
func (w *world) keep(n *simNode, partition, accounts int) {
	w.withShard(n, partition, func(s *ringbuf.Shard) {
		for range accounts {
			pair := limit.Pair{Limits: []limit.Limit{yearly}, Cost: 1, ByRule: true, Listed: true}
			pair.Key = s.Table().Key(ringbuf.Counted, []byte(ballast(w.ballast)), nil)
			w.check(limittest.Decide(s, limit.Take, []limit.Pair{pair}, &limit.Decision{}))
			w.ballast++
		}
	})
}

func TestFullNodeGivesUpWholeCopies(t *testing.T) {
	w := newWorld(t, 1)
	w.partitions, w.maxBytes, w.noClients = 16, 4*roomyBytes, true
	large := w.add()
	w.maxBytes = roomyBytes / 2
	small := w.add()
	w.settle()
	for i := range small.m.parts {
		small.m.parts[i].room.trialUntil = 0 // as after ten minutes
	}
	for range 30 {
		for i := range w.partitions {
			if large.m.Decides(i) {
				w.keep(large, i, 15)
			}
		}
		w.run(2 * TickInterval)
	}
	w.settle()
	status := small.m.Status(w.clock(small))
	if status.GivenUp == 0 || status.NoRoom == 0 || status.Copies == 0 || small.m.Table.Room() < 0 {
		t.Errorf("with %d bytes free, the small node has %+v", small.m.Table.Room(), status)
	}
	for i, p := range small.m.parts {
		if has, all := p.shard.Keys(), large.m.parts[i].shard.Keys(); p.role == replica && has != all || p.role == none && has > 0 {
			t.Errorf("its copy of partition %d has %d of %d keys", i, has, all)
		}
	}
	if kept := large.m.Table.Stats().Keys; kept != w.ballast {
		t.Errorf("%d of %d counts are left", kept, w.ballast)
	}
}

func TestFullNodeLeavesCountsWithTheirHolderUntilItHasRoom(t *testing.T) {
	w := newWorld(t, 1)
	w.partitions, w.replicas, w.maxBytes, w.noClients = 16, 0, roomyBytes/2, true
	full, other := w.add(), w.add()
	w.settle()
	own := slices.IndexFunc(full.m.parts, func(p partition) bool { return p.role == primary })
	w.crash(full)
	w.settle()
	w.keep(other, own, 10)
	w.run(lossWindow)
	w.crash(other)
	w.start(full)
	w.settle()
	w.keep(full, own, roomyBytes/2/ballastBytes) // with no MakeRoom between them, none is refused
	full.m.Table.MakeRoom(w.clock(full).Milliseconds())
	before := full.m.parts[own].shard.Keys()
	w.start(other)
	w.run(3 * time.Second)
	if p := &full.m.parts[own]; p.shard.Keys() != before || p.doubt == ringbuf.Whole || other.m.parts[own].shard.Keys() != 10 {
		t.Errorf("it has %d more keys and the doubt %d; their holder has %d", p.shard.Keys()-before, p.doubt, other.m.parts[own].shard.Keys())
	}
	w.withShard(full, own, (*ringbuf.Shard).Flush)
	w.settle()
	if keys := w.decider(own).m.parts[own].shard.Keys(); keys != 10 {
		t.Errorf("with room again, it has %d keys", keys)
	}
}
