package limit

import (
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

// ErrTooManyWindows refuses a caller's limits that would give a pair more than MaxWindows live windows.
var ErrTooManyWindows = errors.New("a user and service can have at most 8 live windows")

// A heldWindow is a window that a record has hits or a mark in.
type heldWindow struct {
	window.Count
	owner window.Owner
	empty bool
}

func heldWindows(held []heldWindow, r *ringbuf.Record) []heldWindow {
	for e := range r.Entries() {
		count, ok := window.IsWindow(e)
		if !ok {
			continue
		}
		i := indexOf(held, count)
		if i < 0 {
			i, held = len(held), append(held, heldWindow{count, window.Retired, true})
		}
		// Parts that differ were last used at different times; a rule's claim holds until it is retired.
		if owner := window.OwnerOf(r, e); owner == window.Rule || held[i].owner == window.Retired {
			held[i].owner = owner
		}
		held[i].empty = held[i].empty && e.IsMark()
	}
	return held
}

func indexOf(held []heldWindow, count window.Count) int {
	return slices.IndexFunc(held, func(w heldWindow) bool { return w.Count == count })
}

func (p *Pair) hasWindow(count window.Count) bool { return hasWindow(p.Limits, count) }

// replaces reports whether a rule once gave the record a window that none gives it now.
func (p *Pair) replaces(w heldWindow) bool {
	return w.owner == window.Rule && !p.hasWindow(w.Count) && !hasWindow(p.Siblings, w.Count)
}

func hasWindow(limits []Limit, count window.Count) bool {
	for i := range limits {
		if l := &limits[i]; l.Kind == Window && l.window() == count {
			return true
		}
	}
	return false
}

// fitWindows brings a record's windows into line with a pair's limits.
func fitWindows(r *ringbuf.Record, p *Pair, action Action) error {
	if hasOnlyOwnWindows(r, p) {
		return nil
	}
	var room [2 * MaxWindows]heldWindow
	held := heldWindows(room[:0], r)
	if p.ByRule {
		followRule(r, p, held)
		held = heldWindows(room[:0], r)
	}
	if fits := makeRoom(r, p, held); !fits && !p.ByRule && p.Cost > 0 && action != Refund {
		return ErrTooManyWindows
	}
	return nil
}

// hasOnlyOwnWindows is the usual case, in which there is nothing to do.
func hasOnlyOwnWindows(r *ringbuf.Record, p *Pair) bool {
	for e := r.First(); e != nil; e = e.Next() {
		count, ok := window.IsWindow(e)
		if ok && r.Live(e) && (!p.hasWindow(count) || p.ByRule && window.OwnerOf(r, e) != window.Rule) {
			return false
		}
	}
	return true
}

// followRule retires the windows that a rule gave the record before and gives no more. A window that takes their
// place starts with the hits of the longest.
func followRule(r *ringbuf.Record, p *Pair, held []heldWindow) {
	for i := range p.Limits {
		if p.Limits[i].Kind != Window {
			continue
		}
		count := p.Limits[i].window()
		if at := indexOf(held, count); at < 0 || held[at].owner != window.Rule {
			if replaced, ok := longestReplaced(p, held, count); ok {
				count.Inherit(r, replaced)
			}
		}
		count.SetOwner(r, window.Rule)
	}
	for _, w := range held {
		if p.replaces(w) {
			w.SetOwner(r, window.Retired)
		}
	}
}

func longestReplaced(p *Pair, held []heldWindow, by window.Count) (longest window.Count, found bool) {
	for _, w := range held {
		if w.Type == by.Type && w.WindowMs > longest.WindowMs && p.replaces(w) {
			longest, found = w.Count, true
		}
	}
	return longest, found
}

// refundRetired passes a refund from the rule's longest window on to those that it has replaced.
func refundRetired(r *ringbuf.Record, p *Pair) {
	var heir window.Count
	for i := range p.Limits {
		if l := &p.Limits[i]; l.Kind == Window && !l.Calls {
			heir = l.window()
		}
	}
	var room [2 * MaxWindows]heldWindow
	for _, w := range heldWindows(room[:0], r) {
		if w.owner == window.Retired && w.Type == heir.Type {
			heir.PassRefund(r, w.Count, int64(p.Cost), int64(p.AgeMs))
		}
	}
}

// makeRoom drops retired windows, shortest first, until the pair's fit within MaxWindows, and reports whether they do.
func makeRoom(r *ringbuf.Record, p *Pair, held []heldWindow) (fits bool) {
	held = slices.DeleteFunc(held, func(w heldWindow) bool { return w.empty })
	fresh := 0
	for i := range p.Limits {
		if l := &p.Limits[i]; l.Kind == Window && indexOf(held, l.window()) < 0 {
			fresh++
		}
	}
	excess := len(held) + fresh - MaxWindows
	if excess <= 0 {
		return true
	}
	slices.SortFunc(held, func(a, b heldWindow) int { return int(a.WindowMs) - int(b.WindowMs) })
	for _, w := range held {
		if excess > 0 && w.owner == window.Retired && !p.hasWindow(w.Count) {
			w.Delete(r)
			excess--
		}
	}
	return excess == 0 || fresh == 0
}
