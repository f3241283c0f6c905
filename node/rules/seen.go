package rules

import "strconv"

// Seen says which stamped writes a table has taken in: for each origin, all of them up to a time. A write that a table
// has seen and does not hold was replaced or deleted there. So the table can forget a deletion, and still tell a rule
// that it has deleted from one that it has yet to hear of.
//
// A table keeps its Seen as marks: an entry for each origin, whose stamp is the time. They are saved with the changes
// that they speak of, and merge as other entries do.
type Seen map[uint32]uint64

// Covers reports whether a write has been seen.
func (s Seen) Covers(write Stamp) bool { return write.Time <= s[write.Origin] }

// CoversAll reports whether every write that another table has seen has been seen.
func (s Seen) CoversAll(other Seen) bool {
	for origin, time := range other {
		if s[origin] < time {
			return false
		}
	}
	return true
}

// Mark returns the change which says that all of an origin's writes up to a stamp have been seen.
func Mark(upTo Stamp) Batch {
	b := BatchOf(Entry{Key: markKey(upTo.Origin)})
	b.Stamp(upTo)
	return b
}

// marksSubject keeps the marks together, and out of the first shard, which would otherwise be rebuilt at every write.
const marksSubject = "marks"

func markKey(origin uint32) Key {
	return Key{Kind: mark, Group: marksSubject, Service: strconv.FormatUint(uint64(origin), 16)}
}

// Marks returns the marks of a table.
func (t *Table) Marks() (marks Batch) {
	for _, r := range t.live([]Kind{mark}) {
		marks = append(marks, r...)
	}
	return marks
}

// Seen reads a list of marks.
func (b Batch) Seen() Seen {
	seen := Seen{}
	for r := range b.records() {
		seen[r.stamp().Origin] = r.stamp().Time
	}
	return seen
}

// Unseen returns the entries that are news to a table which has seen so much.
func (b Batch) Unseen(seen Seen) (news Batch) {
	for r := range b.records() {
		if r.kind() != mark && !seen.Covers(r.stamp()) {
			news = Append(news, r)
		}
	}
	return news
}

// CatchUp returns the change that merges another table into t. It needs the other's shards that differ, and its marks
// from no later than when any of those was read or found equal.
func (t *Table) CatchUp(shards map[int]Batch, marks Batch) (change Batch) {
	ours, theirs := t.Marks().Seen(), marks.Seen()
	for i, data := range shards {
		for held, r := range pairs(t.Shard(i), data) {
			same := held != nil && r != nil && held.stamp() == r.stamp()
			isNews := r != nil && r.kind() != mark && (same || !ours.Covers(r.stamp()))
			if isNews && r.replaces(held) {
				change = Append(change, r)
			} else if held != nil && held.kind() != mark && !same && theirs.Covers(held.stamp()) {
				change.addDeletion(held)
				if isNews {
					change = Append(change, r)
				}
			}
		}
	}
	return Append(change, marks)
}

// HasOverridesIn reports whether a shard has a live override.
func (t *Table) HasOverridesIn(shard int) bool { return t.summaries[shard].live[Override] > 0 }

// LaterEnds returns the change that gives overrides the ends which they have in another table's shards, where those
// are later by more than a link's delay.
func (t *Table) LaterEnds(shards map[int]Batch) (change Batch) {
	const delayMs = 1000
	for i, data := range shards {
		for held, r := range pairs(t.shards[i].data, data) {
			same := held != nil && r != nil && held.stamp() == r.stamp() && !held.deleted() && !r.deleted()
			if same && r.temporary() && r.untilMs() > held.untilMs()+delayMs {
				change.addDeletion(held)
				change = Append(change, r)
			}
		}
	}
	return change
}

// DeletedBytes returns the part of Bytes that deletions take.
func (t *Table) DeletedBytes() int { return t.total.deletedBytes }

// Forget returns the change that drops the deletions whose stamps are chosen.
func (t *Table) Forget(choose func(Stamp) bool) (change Batch) {
	for i := range t.shards {
		for r := range t.Shard(i).records() {
			if r.deleted() && choose(r.stamp()) {
				change.addDeletion(r)
			}
		}
	}
	return change
}
