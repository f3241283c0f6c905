package window

import (
	"math"
	"slices"
)

// A Hit is the cost recorded in one millisecond. It counts during [TimeMs, TimeMs + window).
// Lists of hits run from oldest to newest.
type Hit struct {
	TimeMs int64
	Weight int64
}

// appendHit adds a hit. One that is no later than the last shares its slot.
func appendHit(hits []Hit, h Hit) []Hit {
	if last := len(hits) - 1; last >= 0 && hits[last].TimeMs >= h.TimeMs {
		hits[last].Weight += h.Weight
		return hits
	}
	return append(hits, h)
}

func totalWeight(hits []Hit) (total int64) {
	for _, h := range hits {
		total += h.Weight
	}
	return total
}

// weightAfter is the weight of the hits that are later than a time.
func weightAfter(hits []Hit, timeMs int64) (total int64) {
	for i := len(hits) - 1; i >= 0 && hits[i].TimeMs > timeMs; i-- {
		total += hits[i].Weight
	}
	return total
}

// newest cuts a list down to its newest weight, in place.
func newest(hits []Hit, weight int64) []Hit {
	i := len(hits)
	for i > 0 && weight > 0 {
		i--
		hits[i].Weight = min(hits[i].Weight, weight)
		weight -= hits[i].Weight
	}
	return hits[i:]
}

// cellEnd is when a time's cell ends. A cell is 1/99 of the window, rounded up, so a window touches at most Slots.
func cellEnd(timeMs int64, windowMs uint32) int64 {
	cellMs := (int64(windowMs) + Slots - 2) / (Slots - 1)
	return (timeMs/cellMs + 1) * cellMs
}

// fold joins the hits of each cell into its latest, in place. A hit only moves later, so quota never returns early.
func fold(hits []Hit, windowMs uint32) []Hit {
	folded, endMs := hits[:0], int64(0)
	for _, h := range hits {
		if len(folded) > 0 && h.TimeMs < endMs {
			folded[len(folded)-1].TimeMs = h.TimeMs
		} else {
			endMs = cellEnd(h.TimeMs, windowMs)
		}
		folded = appendHit(folded, h)
	}
	return folded
}

// takeOff passes over the newest skip weight, and takes up to weight from the hits before that, in place.
// A slot that reached saturated has lost count of what it holds, so it gives nothing back.
func takeOff(hits []Hit, skip, weight, saturated int64) []Hit {
	for i := len(hits) - 1; i >= 0 && weight > 0; i-- {
		skipped := min(skip, hits[i].Weight)
		taken := min(weight, hits[i].Weight-skipped)
		skip, weight = skip-skipped, weight-taken
		if hits[i].Weight < saturated {
			hits[i].Weight -= taken
		}
	}
	return slices.DeleteFunc(hits, func(h Hit) bool { return h.Weight == 0 })
}

// mergeHits joins two copies of a ring into an empty dst: at each time, the larger of their totals at or after it.
// That is idempotent, commutative and associative, and does not double a copy whose times are shifted.
func mergeHits(dst, a, b []Hit) []Hit {
	var totalA, totalB, total int64
	for len(a)+len(b) > 0 {
		at := max(lastTime(a), lastTime(b))
		if lastTime(a) == at {
			totalA, a = totalA+a[len(a)-1].Weight, a[:len(a)-1]
		}
		if lastTime(b) == at {
			totalB, b = totalB+b[len(b)-1].Weight, b[:len(b)-1]
		}
		if larger := max(totalA, totalB); larger > total {
			dst, total = append(dst, Hit{at, larger - total}), larger
		}
	}
	slices.Reverse(dst)
	return dst
}

func lastTime(hits []Hit) int64 {
	if len(hits) == 0 {
		return math.MinInt64
	}
	return hits[len(hits)-1].TimeMs
}
