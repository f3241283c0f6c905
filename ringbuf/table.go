// Package ringbuf is the store: a ring of up to 100 (time, weight) slots for each user, service and window,
// in a sharded table that also holds short values with a deadline.
//
// Time is always an argument, in milliseconds of a clock that never steps back, and nothing here does I/O.
//
// Every record lies in one arena outside the Go heap, so the collector neither scans it nor sizes itself by it.
// A shard packs its records densely by size class and finds them by linear hashing. It grows and shrinks a few
// buckets at a time, so no call ever waits for a rebuild. Records move when their neighbours grow or leave:
// a *record is good only until the next change to its shard.
package ringbuf

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// MaxTableBytes is the most that a table can address.
const MaxTableBytes = 120 << 30

// Kind separates the key spaces of a table.
type Kind uint8

// The kinds of key.
const (
	Counted Kind = iota // the hits that RATELIMIT enforces
	Shadow              // the hits of a rule on trial
	Value               // a short string
)

// A Key names a pair or a value. It borrows its bytes; the table copies what it keeps.
type Key struct {
	User, Service []byte
	Kind          Kind
	hash          uint64
}

// Hash is the same for a user and service of any kind, for the life of the table.
func (k *Key) Hash() uint64 { return k.hash }

// short is as much of the hash as a record keeps.
func (k *Key) short() uint32 { return uint32(k.hash) }

// A Table is a fixed number of shards that share one memory cap.
type Table struct {
	arena *arena
	// shards holds the live shards, then a spare for each.
	shards                []Shard
	userSeed, serviceSeed maphash.Seed
	hashMask              uint64 // tests narrow it to force collisions

	dirty   []atomic.Uint64 // a bit for each shard whose journal is not empty
	onDirty func()

	upkeep           sync.Mutex // guards the cursors, samples and sink
	compactAt        int
	sink             ref // keeps the compiler from dropping loads that only warm the cache
	sweepAt, evictAt tableCursor
	samples          []int64
	expired, evicted atomic.Uint64
}

// New returns an empty table that MakeRoom keeps within maxBytes. Memory is taken as it is needed.
func New(shards int, maxBytes int64) (*Table, error) {
	a, err := newArena(maxBytes)
	if err != nil {
		return nil, err
	}
	t := &Table{
		arena:       a,
		shards:      make([]Shard, 2*shards),
		userSeed:    maphash.MakeSeed(),
		serviceSeed: maphash.MakeSeed(),
		hashMask:    ^uint64(0),
		dirty:       make([]atomic.Uint64, (shards+63)/64),
		onDirty:     func() {},
	}
	for i := range t.shards {
		t.shards[i].table, t.shards[i].arena, t.shards[i].index = t, a, i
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

// Key makes a key for this table. User and service are at most MaxNameBytes long.
func (t *Table) Key(kind Kind, user, service []byte) (key Key) {
	key.Set(t, kind, user, service)
	return key
}

// Set is Table.Key in place, which spares a hot path the copy.
func (k *Key) Set(t *Table, kind Kind, user, service []byte) {
	k.User, k.Service, k.Kind = user, service, kind
	k.hash = t.hash(user, service)
}

// hash is seeded at start-up, so clients cannot aim names at one bucket.
func (t *Table) hash(user, service []byte) uint64 {
	return (maphash.Bytes(t.userSeed, user) ^ maphash.Bytes(t.serviceSeed, service)) & t.hashMask
}

// Stats describes a table.
type Stats struct {
	Keys      int // one for each window of a pair; includes expired keys that the sweep has not reached
	UsedBytes int64
	MaxBytes  int64
	Expired   uint64
	Evicted   uint64 // live keys dropped at the memory cap
}

// Stats takes no lock.
func (t *Table) Stats() Stats {
	return Stats{
		Keys:      t.keys(),
		UsedBytes: t.arena.used.Load() * pageBytes,
		MaxBytes:  t.arena.maxBytes,
		Expired:   t.expired.Load(),
		Evicted:   t.evicted.Load(),
	}
}

func (t *Table) keys() (n int) {
	for i := range t.shards {
		n += t.shards[i].Keys()
	}
	return n
}
