package limit

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

// Action is what a call does with its costs.
type Action uint8

// The actions.
const (
	Take   Action = iota // record them if they fit every limit
	Peek                 // record nothing
	Refund               // give them back
	Denied               // a limit elsewhere has denied the call, so record only the pairs that have Force
)

// A Decision describes the one limit of a call that binds most.
type Decision struct {
	Allowed   bool
	Pair      int   // which of the call's pairs it describes
	Limit     int64 // -1 if unlimited
	Remaining int64 // -1 if unlimited
	RetryMs   int64 // -1 if the call can never pass; if allowed, how long to wait before acting
	ResetMs   int64
	WindowMs  int64
}

// TakeDirectly is the short path of the usual call, which has one plain window. It leaves any other undone.
func TakeDirectly(s *ringbuf.Shard, p *Pair, d *Decision) (done bool) {
	if len(p.Limits) != 1 {
		return false
	}
	l, cost := &p.Limits[0], p.Cost
	if l.Kind != Window || l.Calls || l.Soft || l.LockoutMs != 0 || p.Force || cost == 0 || cost > l.Max {
		return false
	}
	var v window.Verdict
	r := s.Open(&p.Key)
	if !l.window().Take(&r, cost, l.Max, p.owner(), &v) {
		return false
	}
	d.Allowed, d.Pair, d.Limit, d.Remaining = v.RetryMs == 0, 0, l.Max, max(l.Max-v.Used, 0)
	d.RetryMs, d.ResetMs, d.WindowMs = v.RetryMs, v.ResetMs, int64(l.WindowMs)
	return true
}
