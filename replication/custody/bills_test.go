package custody

import (
	"encoding/binary"
	"flag"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Billed clients reserve under an id, repeat that until they are answered, and then settle in the same way. Their
// ledger knows only what they were told, and in the end each account's counts must equal it.

const (
	reservedCost = 1000
	maxOpenBills = 12
)

var billedLimits = []limit.Limit{mustParse("4000000000/calendar month"), mustParse("4000000000/calendar year")}

type ledger struct {
	billing bool
	hold    time.Duration
	once    bool // ids are sent with ONCE
	open    []*bill
	issued  int
	owed    map[int]int64 // by partition, each of which has one account
}

type bill struct {
	id, partition int
	cost          int64
	reserved      bool
	try           *billCall // the one whose reply its client waits for
	retryAt       time.Duration
}

// A billCall is one try.
type billCall struct {
	*bill
	settles bool
	sentAt  time.Duration
}

// The replies.
const (
	done = iota
	unknownID
	unavailable
)

func (w *world) offerBills() {
	if w.billing && !w.idle && len(w.open) < maxOpenBills && w.rng.IntN(8) == 0 {
		w.issued++
		cost := []int64{0, 10, reservedCost, 1500}[w.rng.IntN(4)] // never over the limit, so no call is denied
		w.open = append(w.open, &bill{id: w.issued, partition: w.rng.IntN(w.partitions), cost: cost})
	}
	for _, b := range w.open {
		if n := w.nodes[w.rng.IntN(len(w.nodes))]; w.now >= b.retryAt && n.takesCalls() {
			b.try, b.retryAt = &billCall{b, b.reserved, w.now}, w.now+100*time.Millisecond+w.upTo(time.Second)
			n.unread = append(n.unread, b.try)
		}
	}
	for _, n := range w.nodes {
		if len(n.unread) > 0 && w.awake(n) {
			w.readBills(n)
		}
	}
}

// readBills starts the calls in a node's sockets, though their clients may have given up while it was frozen.
func (w *world) readBills(n *simNode) {
	for _, try := range n.unread {
		job := &simJob{entry: n.m.Self.Boot, startedAt: w.now}
		job.calls = []*simCall{{job: job, key: &simKey{partition: try.partition}, action: take, bill: try}}
		w.startJob(n, job, w.clock(n)-(w.now-try.sentAt))
	}
	n.unread = nil
}

func accountKey(s *ringbuf.Shard) ringbuf.Key {
	return s.Table().Key(ringbuf.Policy, []byte("account"), []byte("plan"))
}

func (w *world) runBill(s *ringbuf.Shard, try *billCall, late time.Duration) (reply byte) {
	id := limit.ID{
		Key:    s.Table().Key(ringbuf.Receipt, []byte("account"), []byte(strconv.Itoa(try.id))),
		HoldMs: uint32(w.hold.Milliseconds()), Fingerprint: 1,
	}
	if w.once {
		id.LateMs = limit.NeverReused
	} else if late > 0 {
		id.LateMs = late.Milliseconds() + 1
	}
	call := limit.Call{Action: limit.Take, ID: id}
	if !try.settles {
		call.Pairs = []limit.Pair{{Key: accountKey(s), Limits: billedLimits, Cost: reservedCost, ByRule: true}}
		w.check(call.Run(s))
		return done
	}
	switch {
	case call.Settle(s, &id, limit.Final{Cost: try.cost, Calls: -1}).Found:
		return done
	case s.Doubt() != ringbuf.Whole:
		return unavailable
	}
	return unknownID
}

// told takes the outcome of a try. A client that has given up on it hears nothing.
func (w *world) told(try *billCall, call *forward.Call) {
	b := try.bill
	if b.try != try || call.Outcome != forward.Answered {
		return
	}
	_, size := binary.Uvarint(call.Reply)
	switch reply := call.Reply[size]; {
	case reply == unknownID:
		w.fail(b.partition, "bill %d was answered, and its id is now unknown", b.id)
	case reply == unavailable:
	case try.settles:
		w.owed[b.partition] += b.cost
		w.open = slices.DeleteFunc(w.open, func(other *bill) bool { return other == b })
	default:
		b.reserved, b.try, b.retryAt = true, nil, w.now+w.upTo(500*time.Millisecond)
	}
}

// audit holds every copy of every account to the ledger.
func (w *world) audit() {
	w.t.Helper()
	w.idle = true
	w.until("every bill is settled", func() bool { return len(w.open) == 0 })
	w.oracle.converged()
	for partition := range w.partitions {
		for _, n := range append(w.replicasOf(partition), w.decider(partition)) {
			for _, used := range w.billed(n, partition) {
				if used != w.owed[partition] {
					w.fail(partition, "%s bills %d, and the clients were told %d", n.name, used, w.owed[partition])
				}
			}
		}
	}
}

func (w *world) billed(n *simNode, partition int) (used []int64) {
	w.withShard(n, partition, func(s *ringbuf.Shard) {
		call := limit.Call{Action: limit.Peek, Pairs: []limit.Pair{{Key: accountKey(s), Limits: billedLimits, Cost: 1}}}
		w.check(call.Run(s))
		for _, row := range call.Rows {
			used = append(used, row.Capacity-row.Remaining)
		}
	})
	return used
}

func billedCluster(t *testing.T, seed uint64, nodes, partitions int) *world {
	w := newWorld(t, seed)
	w.partitions = partitions
	w.replicas, w.maxBytes, w.noClients = 1+int(seed%7)/5, 8*simMaxBytes, true
	w.ledger = ledger{billing: true, hold: time.Hour, once: seed%2 == 0, owed: map[int]int64{}}
	for range nodes {
		w.add()
	}
	w.settle()
	return w
}

// oneFaultEpisode is what no bill may be lost to: a node or a zone crashes or freezes, and the crashed come back
// with their folders or without.
func (w *world) oneFaultEpisode() {
	w.pause(time.Second)
	n := w.pick(1)
	if n == nil {
		return
	}
	w.fault(n, w.rng.IntN(4))
	w.pause(2 * time.Second)
	for _, n := range w.nodes {
		if n.m == nil && !w.gone[n.name] {
			if w.rng.IntN(2) == 0 {
				n.disk.removeOldest(len(n.disk.files))
			}
			w.start(n)
		}
	}
}

// lostOutputEpisode has a node whose last words never leave it, as it freezes or crashes.
func (w *world) lostOutputEpisode() {
	n := w.pick(1)
	if n == nil {
		return
	}
	w.replaced = true
	for _, other := range w.nodes {
		w.cut[[2]int{n.index, other.index}] = true
	}
	w.pause(500 * time.Millisecond)
	crashes := w.rng.IntN(2) == 0
	if crashes {
		w.crash(n)
	} else {
		w.freeze(3*time.Second, n)
	}
	w.run(3 * time.Second)
	if clear(w.cut); crashes {
		n.disk.removeOldest(len(n.disk.files))
		w.start(n)
	}
}

// TestBills runs random schedules. One replays with -seed SEED -schedules 3.
func TestBills(t *testing.T) {
	runSeeds(t, *schedules/3, func(t *testing.T, seed uint64) {
		w := billedCluster(t, seed, 2+int(seed%5), simPartitions)
		episodes := []func(){
			w.gracefulEpisode, w.oneFaultEpisode, w.oneFaultEpisode, w.lostOutputEpisode, w.lostOutputEpisode,
			w.splitEpisode, w.splitEpisode, w.restartEpisode, w.lateRestartEpisode, w.blipEpisode, w.stuckEpisode,
		}
		for range 3 {
			w.run(300 * time.Millisecond)
			episodes[w.rng.IntN(len(episodes))]()
			w.audit()
		}
	})
}

var restarts = flag.Int("restarts", 300, "how many crashes, and how many graceful restarts, TestBillsOutlastRestarts has")

func TestBillsOutlastRestarts(t *testing.T) {
	runSeeds(t, max(*schedules/3000, 2), func(t *testing.T, seed uint64) {
		w := billedCluster(t, seed, []int{1, 3, 2}[seed%3], 3)
		w.mergeKeys, w.hold = mergeKeys, 15*time.Second // or old receipts would take most of the time
		for i := range 2 * *restarts {
			w.run(200 * time.Millisecond)
			n := w.pick(0)
			if w.replaced = true; i%2 == 0 {
				w.crash(n)
			} else {
				w.stop(n)
			}
			w.pause(400 * time.Millisecond)
			w.start(n)
			w.settle()
			w.save(n) // as a real node does that has loaded a log
		}
		w.audit()
	})
}

// The shard must know, while it merges, that it has now met the copy that would have had the charge.
func TestHealTakesBackASettlementOfACallThatWasNeverCharged(t *testing.T) {
	for seed := range uint64(20) {
		w := newWorld(t, seed)
		w.noClients = true
		for range 3 {
			w.add()
		}
		w.settle()
		w.fill(int(seed%2)*w.partitions, hourly) // or the other copy has nothing new
		w.run(time.Second)
		partition := slices.IndexFunc(w.nodes[0].m.parts, func(p partition) bool { return p.role == none })
		w.oracle.beginSplit()
		w.cutOff(w.nodes[0])
		w.until("it starts empty", func() bool { return w.nodes[0].m.Decides(partition) })
		w.withShard(w.nodes[0], partition, func(s *ringbuf.Shard) {
			id := limit.ID{Key: s.Table().Key(ringbuf.Receipt, []byte("account"), []byte("id")), Use: 5}
			home := limit.Settlement{Final: limit.Final{Cost: 3 * reservedCost, Calls: -1}, Admitted: true, LeftMs: 3_600_000}
			pairs := []limit.Pair{{Key: accountKey(s), Limits: billedLimits, Cost: reservedCost, ByRule: true}}
			new(limit.Call).SettleElsewhere(s, &id, &home, limit.AppendBills(nil, pairs))
		})
		w.run(time.Second)
		if used := w.billed(w.nodes[0], partition); used[0] != 2*reservedCost {
			t.Fatalf("seed %d: apart, it bills %v", seed, used)
		}
		clear(w.cut)
		w.settle()
		if used := w.billed(w.decider(partition), partition); used[0] != 0 {
			t.Errorf("seed %d: after the heal, it bills %v", seed, used)
		}
	}
}
