package custody

import (
	"slices"
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// origins writes to each partition, and returns the origins of those writes.
func (w *world) origins() (origins []uint64) {
	w.settle()
	for i := range w.partitions {
		n := w.decider(i)
		w.withShard(n, i, func(s *ringbuf.Shard) {
			copyAt{w, n, s, i}.decide("billed", limit.Take, yearly)
			origins = append(origins, s.Origin())
		})
	}
	return origins
}

func (w *world) rollingRestart() {
	for _, n := range w.running() {
		w.leave(n)
		w.until(n.name+" exits", func() bool { return n.m == nil })
		w.start(n)
		w.settle()
	}
}

func TestGracefulRestartsBeginNoOrigin(t *testing.T) {
	for seed := range uint64(12) {
		w := cluster(t, seed, 1+int(seed%4), 1)
		w.noClients, w.replaced = true, true // a flush would begin one
		w.run(PeerTimeout)
		first := w.origins()
		for i := range 6 {
			if i%3 == 0 {
				w.rollingRestart()
			} else {
				w.restartAll(i%3 == 1, w.rng.Perm(len(w.nodes)))
			}
			if now := w.origins(); !slices.Equal(now, first) {
				t.Fatalf("seed %d, restart %d: the origins were %x, and are %x", seed, i, first, now)
			}
		}
	}
}

func TestVersionStaysReadableHoweverManyCopiesItMerges(t *testing.T) {
	v := Version{{writer: 1, batch: 1 << 20}}
	for i := range writer(3 * maxWriters) {
		old := Version{{writer: 2 + i, batch: 1}}
		v.join(old)
		encoded := wire.NewReader(v.Append(nil))
		if read := ReadVersion(&encoded); encoded.Err() != nil || !read.covers(old) || read.latest() != 1<<20 {
			t.Fatalf("after %d merges: %v, %d marks", i, encoded.Err(), len(read))
		}
	}
}

func TestNodeThatStartsWithoutTheOthersBeginsItsOwnOrigins(t *testing.T) {
	w := cluster(t, 1, 2, 1)
	w.noClients = true
	first := w.origins()
	w.restartAll(true, []int{0})
	for i, origin := range w.origins() {
		if origin == first[i] {
			t.Errorf("partition %d carries its origin on", i)
		}
	}
}
