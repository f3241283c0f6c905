package window

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// A version is one copy of a part.
type version struct {
	part
	batch      uint64 // of its last charge
	deadlineMs int64
}

func compareVersions(a, b *version) int {
	return cmp.Or(cmp.Compare(a.batch, b.batch), cmp.Compare(a.charged, b.charged), cmp.Compare(a.givenBack, b.givenBack))
}

func join(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	o.DeadlineMs = min(o.DeadlineMs, r.Now()+int64(o.ID))
	var myRoom, theirRoom room
	var joinedRoom [2 * Slots]Hit
	mine := version{load(r, e, &myRoom), r.Dot(e).Batch, e.DeadlineMs()}
	theirs := version{batch: o.Dot.Batch, deadlineMs: o.DeadlineMs}
	theirs.part, _ = decodePart(o, r.Now(), &theirRoom)

	earlier, later := &theirs, &mine
	if compareVersions(&mine, &theirs) < 0 {
		earlier, later = later, earlier
	}
	joined := joinVersions(earlier, later, int64(o.ID), joinedRoom[:0])
	if slices.Equal(joined.hits, mine.hits) && joined.charged == mine.charged && joined.givenBack == mine.givenBack &&
		joined.resetAt == mine.resetAt && later.batch == mine.batch {
		return false
	}
	r.Absorb(e, o)
	joined.blurred = true
	joined.store(r, e, false)
	return true
}

// joinVersions returns the later version, less what was given back only in the earlier. It puts the hits in dst.
func joinVersions(earlier, later *version, windowMs int64, dst []Hit) part {
	joined := later.part
	joined.hits = dst[:copy(dst[:cap(dst)], later.hits)]
	if !continues(earlier, later, windowMs) {
		return joined
	}
	switch {
	case earlier.givenBack == later.givenBack:
		// Either may lack hits that the other has: it may have been evicted, or loaded by a wrong clock.
		joined.hits = mergeHits(dst, earlier.hits, later.hits)
	case earlier.givenBack > later.givenBack:
		joined.hits = withEarlierRefunds(dst, earlier, later)
	}
	joined.givenBack, joined.resetAt = max(earlier.givenBack, later.givenBack), max(earlier.resetAt, later.resetAt)
	joined.hits = newest(joined.hits, joined.charged-max(joined.resetAt, joined.givenBack))
	return joined
}

// continues reports whether the later version grew from the earlier. If not, its origin let the part expire and
// began it again, with positions from 0. The earlier's hits are then about to expire too, and all the later's are a
// window younger; half a window tells the two cases apart whatever the delay of links.
func continues(earlier, later *version, windowMs int64) bool {
	lastChargeMs := earlier.deadlineMs - windowMs
	allYounger := len(later.hits) > 0 && later.hits[0].TimeMs > lastChargeMs+windowMs/2
	allLive := totalWeight(later.hits)+later.givenBack == later.charged
	beganAgain := later.charged < earlier.charged || later.batch != earlier.batch && allYounger && allLive
	return !beganAgain
}

// withEarlierRefunds keeps the earlier version's hits, and those charged since. Of what the two gave back, the larger
// counts: a hit that is missing for any other reason frees nothing.
func withEarlierRefunds(dst []Hit, earlier, later *version) []Hit {
	var room room
	laterHits, used := room[:copy(room[:], later.hits)], totalWeight(later.hits)
	since, least := later.charged-earlier.charged, used-(earlier.givenBack-later.givenBack)
	kept := totalWeight(earlier.hits) + min(since, used)
	if kept < least || kept > used {
		return append(dst, newest(laterHits, min(max(kept, least), used))...)
	}
	dst = append(dst, earlier.hits...)
	for _, h := range newest(laterHits, since) {
		dst = appendHit(dst, h)
	}
	return dst
}
