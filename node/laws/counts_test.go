package laws

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Replies do not tell everything, and a store may round against its callers. So every amount has two bounds.
type side int

const (
	least side = iota
	most
)

type bounds [2]int64

// An entry is an amount that was put on a count, or given back. What is given back stands at the time of its charge,
// so it frees nothing that has since expired or refilled.
type entry struct {
	limit   limit.Limit
	amount  bounds
	atMs    bounds
	back    bool     // it gives back, so its amount is negative
	event   *event   // that made it
	receipt *receipt // of its call, if that has an id

	heirs     []limit.Limit // the windows that may have inherited it
	inherited bool          // it is listed for one of those
}

func (e entry) isHeir(l limit.Limit) bool {
	return slices.ContainsFunc(e.heirs, func(heir limit.Limit) bool { return sameCount(heir, l) })
}

// sameCount reports whether two limits of one holder read the same hits.
func sameCount(a, b limit.Limit) bool {
	return a.Kind == b.Kind && sameUnit(a, b) && a.WindowMs == b.WindowMs &&
		(a.Kind != limit.Period || a.Calendar.Unit() == b.Calendar.Unit())
}

func sameUnit(a, b limit.Limit) bool { return a.Calls == b.Calls && a.Unit == b.Unit }

// unit is what a cost of 1 adds to a level. A bucket's is such that it refills by Max in each millisecond.
func unit(l limit.Limit) int64 {
	if l.Kind == limit.Bucket {
		return int64(l.WindowMs)
	}
	return 1
}

// level is how full the entries of one count leave it at a time.
func level(entries []entry, l limit.Limit, nowMs int64, s side) int64 {
	switch l.Kind {
	case limit.Window:
		return windowLevel(byTime(entries, s), l, nowMs, s)
	case limit.Period:
		return periodLevel(entries, l, nowMs, s)
	case limit.Bucket:
		return bucketLevel(byTime(entries, s), l, nowMs, s)
	}
	return sum(entries, s, func(e entry) bool { return e.receipt.isOpen(nowMs, s) })
}

func byTime(entries []entry, s side) []entry {
	return slices.SortedStableFunc(slices.Values(entries), func(a, b entry) int { return cmp.Compare(a.atMs[s], b.atMs[s]) })
}

func sum(entries []entry, s side, counts func(entry) bool) (level int64) {
	for _, e := range entries {
		if counts(e) {
			level = max(level+e.amount[s], 0)
		}
	}
	return level
}

// windowLevel keeps inherited hits apart, as nothing that is given back need reach them.
func windowLevel(entries []entry, l limit.Limit, nowMs int64, s side) int64 {
	isLive := func(e entry) bool { return e.atMs[s] > nowMs-int64(l.WindowMs) }
	return sum(entries, s, func(e entry) bool { return isLive(e) && !e.inherited }) +
		sum(entries, s, func(e entry) bool { return isLive(e) && e.inherited })
}

// periodLevel says little of a count whose calendar has changed, as the replies do not show where its periods begin.
func periodLevel(entries []entry, l limit.Limit, nowMs int64, s side) int64 {
	if slices.ContainsFunc(entries, func(e entry) bool { return e.limit.Calendar != l.Calendar }) {
		return sum(entries, s, func(e entry) bool { return s == most && e.amount[most] > 0 })
	}
	return sum(entries, s, func(e entry) bool { return e.atMs[s] >= l.Calendar.At(nowMs).StartMs })
}

// bucketLevel refills at the fastest or the slowest of the rates that the count has had. What is given back at a
// fast rate need not show at a slow one.
func bucketLevel(entries []entry, l limit.Limit, nowMs int64, s side) (level int64) {
	rates := bounds{l.Max, l.Max}
	for _, e := range entries {
		rates = bounds{max(rates[least], e.limit.Max), min(rates[most], e.limit.Max)}
	}
	lastMs := int64(0)
	for _, e := range entries {
		level = max(level-(e.atMs[s]-lastMs)*rates[s], 0)
		if lastMs = e.atMs[s]; s == least || !e.back || rates[least] == rates[most] {
			level = max(level+e.amount[s]*unit(l), 0)
		}
	}
	return max(level-(nowMs-lastMs)*rates[s], 0)
}

// stillCosts reports whether a count would be emptier without a call.
func stillCosts(r *receipt, entries []entry, l limit.Limit, nowMs int64, s side) bool {
	others := slices.Clone(entries)
	for i := range others {
		if others[i].receipt == r {
			others[i].amount = bounds{}
		}
	}
	return level(others, l, nowMs, s) < level(entries, l, nowMs, s)
}
