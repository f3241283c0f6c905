package rules

import (
	"math/bits"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// warmAboveBytes is the size of a table that the processor's cache does not keep by itself.
const warmAboveBytes = 128 << 10

// A Warmer pulls the entries of a batch's users, and then of their accounts, into the processor's cache. Each is three
// dependent misses, in the filter, a bucket and a record; taking each step for the whole batch lets them overlap.
type Warmer struct {
	set      *Set
	queries  []*Query
	subjects []subjectOf
	visits   []visit
	sink     byte // keeps the compiler from dropping the loads
}

// subjectOf is the hash of a call's user or account.
type subjectOf struct {
	query *Query
	hash  uint64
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
	if len(w.queries) == 0 {
		return
	}
	for _, q := range w.queries {
		w.subjects = append(w.subjects, subjectOf{q, q.Hint.userHash})
		q.Hint.unnamed = true
	}
	for _, s := range w.named() {
		s.query.Hint.unnamed = false
		w.plan(s, userProfileShape)
	}
	w.fetch()
	for _, q := range w.queries {
		if w.set.profiled || len(q.Account) > 0 {
			w.subjects = append(w.subjects, subjectOf{q, nameOf(w.accountOf(q)).hash})
		}
	}
	for _, s := range w.named() {
		w.plan(s, accountProfileShape)
	}
	w.fetch()
	w.set, w.queries = nil, w.queries[:0] // an idle Warmer must not keep an old table alive
}

// named takes the subjects, and returns those that the table may have entries for.
func (w *Warmer) named() []subjectOf {
	all, n := w.subjects, 0
	for _, s := range all {
		all[n] = s
		if w.set.Stored.mayName(s.hash) {
			n++
		}
	}
	w.subjects = all[:0]
	return all[:n]
}

// accountOf returns the account that Apply will give a call.
func (w *Warmer) accountOf(q *Query) []byte {
	if _, account := w.set.profileOf(q); account != nil {
		return account
	}
	return q.Get(attr.Account)
}

// plan adds a visit for each entry of a user's or an account's that a look-up may try.
func (w *Warmer) plan(of subjectOf, profile shape) {
	subject := name{hash: of.hash}
	s := &w.set.Stored.shards[shardOf(subject.hash)]
	add := func(key probe) {
		hash := key.hash()
		w.visits = append(w.visits, visit{shard: s, bucket: &s.buckets[pick(hash, len(s.buckets))], hash: hash})
	}
	for _, about := range [...]shape{memberShape, profile} {
		if w.set.Stored.Count(about.kind()) > 0 {
			add(probe{about, &noName, &subject, &noName})
		}
	}
	for _, p := range w.set.policies {
		for _, t := range p.particular {
			if t.kind != Enforced || !t.byUserAlone() {
				continue
			}
			service := &noName
			if t.service {
				service = new(nameOf(of.query.Service))
			}
			add(probe{t.shape, &p.name, &subject, service})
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
	clear(visits)
	w.visits, w.sink = visits[:0], sink
}
