// Package ringbuf is the table that holds every key of a node. It finds records, makes room for them, drops them when
// they expire or memory is short, and copies them to other tables. It does not look into them: the packages below
// this one each own a Type of entry.
//
// Time is always an argument, in milliseconds of a clock that never steps back, and nothing here does I/O.
//
// Records lie in one arena outside the Go heap, so the collector neither scans them nor sizes itself by them.
// A shard packs its records densely by size class and finds them by linear hashing. It grows and shrinks a few
// buckets at a time, so no call ever waits for a rebuild. Records move when their neighbours grow or leave:
// a Record is good only until another record of its shard changes.
package ringbuf

import (
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

const (
	// MaxTableBytes is the most that a table can address.
	MaxTableBytes = 120 << 30
	// Never is the deadline of an entry that does not expire. Every time is below it.
	Never = op.Never
)

// A Table is a fixed number of shards that share one memory cap.
type Table struct {
	arena *arena
	// shards holds the live shards, then a spare for each.
	shards     []Shard
	seed       maphash.Seed
	hashMask   uint64
	wallStepMs atomic.Int64

	lookAt  atomic.Int64 // the Room below which MakeRoom has work to do
	crowded atomic.Bool

	trustedUntilMs atomic.Int64

	dirty   []atomic.Uint64 // a bit for each shard whose journal is not empty
	onDirty func()

	upkeep                    sync.Mutex // guards the cursors and samples
	compactAt                 int
	sweepAt, evictAt          tableCursor
	sample                    sample
	sampler                   rand.PCG // starts the same in every table, so that a simulation repeats
	expired, evicted, skipped atomic.Uint64
}

// New returns an empty table that MakeRoom keeps within maxBytes. Memory is taken as it is needed.
func New(shards int, maxBytes int64) (*Table, error) {
	a, err := newArena(maxBytes)
	if err != nil {
		return nil, err
	}
	t := &Table{
		arena:    a,
		shards:   make([]Shard, 2*shards),
		seed:     maphash.MakeSeed(),
		hashMask: ^uint64(0),
		dirty:    make([]atomic.Uint64, (shards+63)/64),
		onDirty:  func() {},
	}
	t.lookAt.Store(t.floorBytes())
	t.SetTrustedUntil(Never)
	for i := range t.shards {
		s := &t.shards[i]
		s.table, s.arena, s.index = t, a, i
		s.directory.Store(noDirectory)
		s.SetOrigin(0)
	}
	return t, nil
}

// Close returns the table's memory. Nothing may use the table afterwards.
func (t *Table) Close() error { return unmap(t.arena.mem) }

// Shards is the number of live shards.
func (t *Table) Shards() int { return len(t.shards) / 2 }

// Shard returns live shard i.
func (t *Table) Shard(i int) *Shard { return &t.shards[i] }

// Spare returns the shard in which a new copy of shard i is put together before it replaces or joins the old.
func (t *Table) Spare(i int) *Shard { return &t.shards[t.Shards()+i] }

// SetWallStep says how far the wall clock is ahead of the table's. Only calendar counts follow the wall clock.
func (t *Table) SetWallStep(ms int64) { t.wallStepMs.Store(ms) }

// CollideAll gives every key of a new table the same hash, for tests.
func (t *Table) CollideAll() { t.hashMask = 0 }

// Stats describes a table.
type Stats struct {
	Keys      int // one for each count and value; includes those expired that the sweep has not reached
	UsedBytes int64
	MaxBytes  int64
	Expired   uint64
	Evicted   uint64 // live keys dropped at the memory cap
	Skipped   uint64 // brief ops that no journal got; it lags by a sweep
}

// Stats takes no lock.
func (t *Table) Stats() Stats {
	stats := Stats{
		UsedBytes: t.arena.usedBytes(),
		MaxBytes:  t.arena.maxBytes,
		Expired:   t.expired.Load(),
		Evicted:   t.evicted.Load(),
		Skipped:   t.skipped.Load(),
	}
	for i := range t.shards {
		stats.Keys += t.shards[i].Keys()
	}
	return stats
}

// Room is how many bytes are left under the cap.
func (t *Table) Room() int64 { return t.arena.maxBytes - t.arena.usedBytes() }

// HasRoomFor reports whether the keys that some ops describe would fit under the cap.
func (t *Table) HasRoomFor(ops []byte) bool {
	const bytesPerOpByte = 4 // more than the table needs
	return t.Room() >= int64(bytesPerOpByte*len(ops))
}

func (t *Table) records() (n int) {
	for i := range t.shards {
		n += int(t.shards[i].records.Load())
	}
	return n
}
