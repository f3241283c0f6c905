package limit

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

type windows struct{}

func (l *Limit) window() window.Count {
	if l.Calls {
		return window.Count{Type: op.CallWindow, WindowMs: l.WindowMs}
	}
	return window.Count{Type: op.Window, WindowMs: l.WindowMs}
}

func (p *Pair) hasWindow(count window.Count) bool {
	for i := range p.Limits {
		if l := &p.Limits[i]; l.Kind == Window && l.window() == count {
			return true
		}
	}
	return false
}

// bequeaths reports whether an entry is a window that rules gave the record, which the pair does not have.
func (p *Pair) bequeaths(r *ringbuf.Record, e *ringbuf.Entry, own window.Count) bool {
	count := window.Count{Type: e.Type(), WindowMs: e.ID()}
	return count.Type == own.Type && count != own && !p.hasWindow(count) && r.Live(e) && window.OwnerOf(r, e) == window.Rule
}

// mayInherit spares the usual call an heir.
func (p *Pair) mayInherit(r *ringbuf.Record, own window.Count) bool {
	for e := r.First(); e != nil && p.owner() == window.Rule; e = e.Next() {
		if p.bequeaths(r, e, own) {
			return true
		}
	}
	return false
}

// heir gives a limit's window those that it inherits from.
func (p *Pair) heir(r *ringbuf.Record, l *Limit) window.Heir {
	heir := window.Heir{Count: l.window()}
	for e := r.First(); e != nil && p.owner() == window.Rule; e = e.Next() {
		if p.bequeaths(r, e, heir.Count) {
			heir.From = append(heir.From, window.Count{Type: e.Type(), WindowMs: e.ID()})
		}
	}
	slices.SortFunc(heir.From, func(a, b window.Count) int { return cmp.Compare(b.WindowMs, a.WindowMs) })
	heir.From = slices.Compact(heir.From)
	return heir
}

func (windows) entry(_ *ringbuf.Record, _ *Pair, l *Limit) (op.Type, uint32) {
	return l.window().Type, l.WindowMs
}

func (windows) read(r *ringbuf.Record, p *Pair, l *Limit, amount int64, row *Row) (waitMs int64) {
	var hits []window.Hit
	count := l.window()
	if p.mayInherit(r, count) && p.heir(r, l).IsDue(r) {
		hits = p.heir(r, l).Hits(r)
		row.Used, row.ResetMs = count.Sum(hits, r.Now())
	} else {
		row.Used, row.ResetMs = count.Read(r)
	}
	row.Remaining, row.WindowMs = max(l.Max-row.Used, 0), int64(l.WindowMs)
	switch excess := row.Used + amount - l.Max; {
	case amount <= row.Remaining:
		return 0
	case hits != nil:
		return count.ExpiryOf(hits, excess) - r.Now()
	default:
		return count.WaitMs(r, excess)
	}
}

func (windows) stillHolds(_ *ringbuf.Record, p *Pair, l *Limit) bool {
	return p.AgeMs < int64(l.WindowMs)
}

func (windows) charge(r *ringbuf.Record, p *Pair, l *Limit, ch *charge) (resetMs int64) {
	if ch.ageMs >= int64(l.WindowMs) {
		return 0
	}
	count, hit := l.window(), window.Hit{TimeMs: r.Now() - ch.ageMs, Weight: ch.amount}
	inherits := p.mayInherit(r, count)
	if inherits {
		p.heir(r, l).Inherit(r)
	}
	at := count.Charge(r, &hit, p.owner(), ch.worth)
	ch.ageMs, ch.at[0], ch.at[1] = r.Now()-hit.TimeMs, at.Charged, at.GivenBack
	if inherits && len(p.heir(r, l).ChargedSince(r, hit.TimeMs)) > 0 {
		ch.id = notInherited
	}
	return int64(l.WindowMs) - ch.ageMs
}

// notInherited is the id of a charge that another rule's window passes over, as that was charged at the same moment.
const notInherited = 1

// revise also follows a change of rules since the charge, into the windows that have inherited it.
func (windows) revise(r *ringbuf.Record, p *Pair, l *Limit, ch *charge, v *revision) {
	var heirs []window.Count
	timeMs := ch.timeMs - ch.ageMs
	isLonger := func(other Limit) bool {
		return other.Kind == Window && other.Calls == l.Calls && other.WindowMs > l.WindowMs
	}
	if ch.id != notInherited && !slices.ContainsFunc(p.Limits, isLonger) {
		heirs = p.heir(r, l).ChargedSince(r, timeMs)
	}
	ownLastMs := l.window().LastChargeMs(r)
	v.move(r, p, l, ch, func(amount int64) bool {
		for _, heir := range heirs {
			heir.GiveBack(r, ch.origin, window.Position{}, timeMs, amount)
		}
		return l.window().GiveBack(r, ch.origin, window.Position{Charged: ch.at[0], GivenBack: ch.at[1]}, timeMs, amount)
	})
	for _, heir := range heirs {
		if v.to > v.from && heir.LastChargeMs(r) >= ownLastMs { // any other will inherit what was added
			heir.Charge(r, &window.Hit{TimeMs: r.Now(), Weight: v.to - v.from}, window.Rule, ringbuf.Heavy)
		}
	}
}

func (windows) refund(r *ringbuf.Record, p *Pair, l *Limit, amount, ageMs int64) {
	p.heir(r, l).Inherit(r)
	l.window().Refund(r, amount, ageMs)
}

// ErrTooManyWindows refuses a caller's limits that would give a pair more than MaxWindows live windows.
var ErrTooManyWindows = errors.New("a user and service can have at most 8 live windows")

// hasRoomForWindows reports whether a caller's limits leave a record within MaxWindows, or add none.
// The windows of rules do not count.
func hasRoomForWindows(r *ringbuf.Record, p *Pair) bool {
	var room [2 * MaxWindows]window.Count
	held := room[:0]
	for e := range r.Entries() {
		count, ok := window.IsWindow(e)
		if ok && !e.IsMark() && (window.OwnerOf(r, e) == window.Caller || p.hasWindow(count)) && !slices.Contains(held, count) {
			held = append(held, count)
		}
	}
	fresh := 0
	for i := range p.Limits {
		if l := &p.Limits[i]; l.Kind == Window && !slices.Contains(held, l.window()) {
			fresh++
		}
	}
	return fresh == 0 || len(held)+fresh <= MaxWindows
}
