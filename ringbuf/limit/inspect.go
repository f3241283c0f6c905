package limit

import (
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/hold"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/period"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

// A Holding is a count that a record holds now. A record does not keep the number that its count was limited to.
type Holding struct {
	Kind     Kind
	Calls    bool
	WindowMs int64
	Used     int64
	ResetMs  int64

	entry op.Type
	id    uint32
}

// Holdings returns the counts of a record that are not empty. It leaves out periods that have ended.
func Holdings(r *ringbuf.Record) []Holding {
	return fillHoldings(make([]Holding, 0, 4), r) // this is inlined, so a few fit the caller's stack
}

func fillHoldings(all []Holding, r *ringbuf.Record) []Holding {
	for e := range r.Entries() {
		w, ok := window.IsWindow(e)
		if !ok || e != r.Find(w.Type, w.WindowMs) { // which is its first part
			continue
		}
		used, resetMs := w.Read(r)
		all = append(all, Holding{
			Kind: Window, Calls: w.Type == op.CallWindow, WindowMs: int64(w.WindowMs), Used: used, ResetMs: resetMs,
			entry: w.Type, id: w.WindowMs,
		})
	}
	for _, t := range period.Totals(nil, r) {
		if now := r.Shard().WallMs(); t.StartMs <= now && now < t.EndMs {
			all = append(all, Holding{
				Kind: Period, Calls: t.Calls, WindowMs: t.LengthMs(), Used: t.Used, ResetMs: t.LeftMs(now),
				entry: op.Period, id: t.ID,
			})
		}
	}
	for e := range r.Entries() {
		if t := e.Type(); (t == op.Bucket || t == op.CallBucket) && !e.IsMark() {
			l := Limit{Kind: Bucket, WindowMs: e.ID(), Calls: t == op.CallBucket}
			debt, b := l.bucket().Debt(r)
			if debt == 0 {
				continue
			}
			tokens, fullMs := b.Tokens(debt), b.RepayMs(debt)
			all = append(all, Holding{
				Kind: Bucket, Calls: l.Calls, WindowMs: int64(l.WindowMs), Used: tokens, ResetMs: fullMs, entry: t, id: e.ID(),
			})
		}
	}
	open, _, lastMs := hold.Places.Open(r)
	all = append(all, Holding{Kind: Concurrent, Used: open, ResetMs: lastMs, entry: op.Holds})
	return slices.DeleteFunc(all, func(h Holding) bool { return h.Used == 0 })
}

// Is reports whether a holding of a record is the count of one of a pair's limits.
func (h *Holding) Is(r *ringbuf.Record, p *Pair, l Limit) bool {
	entry, id := counters[l.Kind].entry(r, p, &l)
	return h.entry == entry && h.id == id
}

// IsReplaced reports whether a holding is a window whose hits some window of a pair counts.
func (h *Holding) IsReplaced(r *ringbuf.Record, p *Pair) bool {
	return slices.ContainsFunc(p.Limits, func(l Limit) bool {
		return l.Kind == Window && slices.Contains(p.heir(r, &l).From, window.Count{Type: h.entry, WindowMs: h.id})
	})
}

// String gives a form such as "3 in 1m".
func (h *Holding) String() string {
	text := strconv.FormatInt(h.Used, 10)
	if h.Calls {
		text += " calls"
	}
	switch h.Kind {
	case Period:
		return text + " this period"
	case Concurrent:
		return text + " in flight"
	case Bucket:
		return text + " from the " + FormatWindow(uint32(h.WindowMs)) + " bucket"
	}
	return text + " in " + FormatWindow(uint32(h.WindowMs))
}

// LockedMs is how long the lockout of a limit's count goes on, whether or not the limit still has one.
func (l *Limit) LockedMs(r *ringbuf.Record) int64 {
	if l.Kind != Window && l.Kind != Bucket {
		return 0
	}
	return l.lockout().LeftMs(r)
}

// LongestLockoutMs is how long any lockout of a record goes on.
func LongestLockoutMs(r *ringbuf.Record) (leftMs int64) {
	for e := range r.Entries() {
		if e.Type() == op.Lockout && !e.IsMark() {
			leftMs = max(leftMs, e.DeadlineMs()-r.Now())
		}
	}
	return leftMs
}

// Unblock ends the lockout of one of a pair's limits, and forgets its count if that has no room for the pair.
// The record's other counts stay.
func (l *Limit) Unblock(r *ringbuf.Record, p *Pair) {
	if l.Capacity() > 0 && counters[l.Kind].read(r, p, l, max(l.amount(p), 1), new(Row)) != 0 {
		if l.Kind == Window {
			p.heir(r, l).Inherit(r)
		}
		entry, id := counters[l.Kind].entry(r, p, l)
		for e := r.Find(entry, id); e != nil; e = r.Find(entry, id) {
			ResetEntry(r, e)
		}
	}
	if l.LockedMs(r) > 0 {
		ResetEntry(r, r.Find(op.Lockout, uint32(l.lockout())))
	}
}

// EndLockouts ends every lockout of a record.
func EndLockouts(r *ringbuf.Record) {
	for e := firstLockout(r); e != nil; e = firstLockout(r) {
		ResetEntry(r, e)
	}
}

func firstLockout(r *ringbuf.Record) *ringbuf.Entry {
	for e := range r.Entries() {
		if e.Type() == op.Lockout && !e.IsMark() {
			return e
		}
	}
	return nil
}

// Hits copies out the hits that a window of a pair counts now.
func (l *Limit) Hits(r *ringbuf.Record, p *Pair) []window.Hit { return p.heir(r, l).Hits(r) }
