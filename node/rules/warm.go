package rules

import "math/bits"

// warmAboveBytes is the size of a table that the processor's cache does not keep by itself.
const warmAboveBytes = 128 << 10

// A Warmer pulls the users' entries that a batch of look-ups will need into the processor's cache. Each is three
// dependent misses, in the filter, a bucket and a record; taking each step for the whole batch lets them overlap.
type Warmer struct {
	set     *Set
	queries []*Query
	visits  []visit
	sink    byte // keeps the compiler from dropping the loads
}

// A visit is a key that its shard may hold.
type visit struct {
	shard  *shard
	bucket *bucket
	hash   uint64
	offset uint32 // of the record that the bucket leads to
}

// NeedsWarming reports whether the set is large enough for a Warmer to pay.
func (s *Set) NeedsWarming() bool { return s.Stored.total.bytes > warmAboveBytes }

// Add queues a call, which must stay where it is until Run. All calls of one run are in one set.
func (w *Warmer) Add(s *Set, q *Query) {
	q.userHash()
	w.set, w.queries = s, append(w.queries, q)
}

// Run fetches for the queued calls and forgets them. The loops that miss are short, and have no branch that waits.
func (w *Warmer) Run() {
	named := 0
	for _, q := range w.queries {
		w.queries[named] = q
		q.Hint.unnamed = !w.set.Stored.mayName(q.Hint.userHash)
		if !q.Hint.unnamed {
			named++
		}
	}
	for _, q := range w.queries[:named] {
		w.plan(q)
	}
	w.fetch()
	// An idle Warmer must not keep an old table alive.
	clear(w.visits)
	w.set, w.queries, w.visits = nil, w.queries[:0], w.visits[:0]
}

// plan adds a visit for each entry of the user's that a look-up may try.
func (w *Warmer) plan(q *Query) {
	user := name{hash: q.Hint.userHash}
	s := &w.set.Stored.shards[shardOf(user.hash)]
	add := func(key probe) {
		hash := key.hash()
		w.visits = append(w.visits, visit{shard: s, bucket: &s.buckets[pick(hash, len(s.buckets))], hash: hash})
	}
	for _, s := range [...]shape{memberShape, userProfileShape} {
		if w.set.Stored.Count(s.kind()) > 0 {
			add(probe{s, &noName, &user, &noName})
		}
	}
	for _, p := range w.set.policies {
		for _, pattern := range p.particular {
			var service name
			if pattern.kind != Enforced || !pattern.byUserAlone() {
				continue
			} else if pattern.service {
				service = nameOf(q.Service)
			}
			add(probe{pattern.shape, &p.name, &user, &service})
		}
	}
}

func (w *Warmer) fetch() {
	visits, sink := w.visits, w.sink
	for i := range visits {
		sink += byte(visits[i].bucket.tags)
	}
	for i := range visits {
		v := &visits[i]
		slot := bits.TrailingZeros64(v.bucket.matches(v.hash)) / 8
		v.offset = v.bucket.offsets[min(slot, bucketSlots-1)]
	}
	for i := range visits {
		const usualBytes = 32 // of a record up to its value, which may cross into a second line
		data, at := visits[i].shard.data, int(visits[i].offset)
		sink += data[at] + data[min(at+usualBytes, len(data)-1)]
	}
	w.sink = sink
}
