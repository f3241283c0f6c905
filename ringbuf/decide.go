package ringbuf

import "errors"

// ErrTooManyWindows refuses a call that would give a pair more than MaxWindows live windows.
var ErrTooManyWindows = errors.New("a user and service can have at most 8 live windows")

// Action is what Decide does with the cost.
type Action uint8

// The actions.
const (
	Take   Action = iota // record it if it fits every limit
	Peek                 // record nothing
	Refund               // give it back
)

// A Pair is one user and service of a call.
type Pair struct {
	Key    Key
	Limits []Limit // as Normalize leaves them; none means unlimited
	Cost   uint32
	AgeMs  uint32 // Refund only from hits at least this old
	Force  bool   // Take records the cost whatever the answer
}

// A Decision describes the one limit of a call that binds most.
type Decision struct {
	Allowed   bool
	Pair      int   // which of the call's pairs it describes
	Limit     int64 // -1 if unlimited
	Remaining int64 // -1 if unlimited
	RetryMs   int64 // 0 if allowed, -1 if the call can never pass
	ResetMs   int64
	WindowMs  int64
}

// Decide answers one call, all or nothing. The pairs are distinct. An error changes nothing.
func (s *Shard) Decide(action Action, pairs []Pair, d *Decision) error {
	*d = Decision{Limit: -1, Remaining: -1}
	if len(pairs) != 1 || len(pairs[0].Limits) != 1 || action == Refund {
		return s.decideAll(action, pairs, d)
	}
	// The usual call has one limit, whose ring can stay open from the check to the change.
	p, limit := &pairs[0], pairs[0].Limits[0]
	var g ring
	if s.openRing(&g, &p.Key, limit.WindowMs); g.used == 0 && !s.canOpen(p, 1) {
		return ErrTooManyWindows
	}
	fits := hasRoom(limit, g.used, p.Cost)
	s.describe(d, 0, &g, limit, s.act(action, fits, p, limit, &g))
	d.Allowed = fits
	return nil
}

func (s *Shard) decideAll(action Action, pairs []Pair, d *Decision) (err error) {
	fits := true
	if action != Refund {
		if fits, err = s.fits(pairs); err != nil {
			return err
		}
	}
	var g ring
	for i := range pairs {
		p := &pairs[i]
		for _, limit := range p.Limits {
			s.openRing(&g, &p.Key, limit.WindowMs)
			s.describe(d, i, &g, limit, s.act(action, fits, p, limit, &g))
		}
	}
	d.Allowed = fits && d.RetryMs == 0
	return nil
}

// fits reports whether every limit has room for its pair's cost.
func (s *Shard) fits(pairs []Pair) (bool, error) {
	fits, g := true, ring{}
	for i := range pairs {
		p, fresh := &pairs[i], 0
		for _, limit := range p.Limits {
			s.openRing(&g, &p.Key, limit.WindowMs)
			fits = fits && hasRoom(limit, g.used, p.Cost)
			if g.used == 0 {
				fresh++
			}
		}
		if fresh > 0 && !s.canOpen(p, fresh) {
			return false, ErrTooManyWindows
		}
	}
	return fits, nil
}

// canOpen reports whether a pair may have so many more live windows.
func (s *Shard) canOpen(p *Pair, windows int) bool {
	return p.Cost == 0 || windows+s.liveWindows(&p.Key) <= MaxWindows
}

func hasRoom(limit Limit, used int64, cost uint32) bool {
	return cost == 0 || used+int64(cost) <= int64(limit.Max)
}

// act changes one ring, and returns the cost whose wait the reply gives.
func (s *Shard) act(action Action, fits bool, p *Pair, limit Limit, g *ring) (nextCost uint32) {
	switch action {
	case Refund:
		s.refund(g, p)
		return 1
	case Peek:
		return p.Cost
	}
	over := !fits && !hasRoom(limit, g.used, p.Cost)
	if p.Cost > 0 && (fits || p.Force) {
		s.add(g, &p.Key, limit.WindowMs, Hit{s.now, int64(p.Cost)})
		s.note(opHit, &p.Key, s.now, limit.WindowMs, p.Cost, g.total)
	}
	if over && g.used > 0 && g.flags&flagDenied == 0 {
		g.flags |= flagDenied
		s.note(opDenied, &p.Key, 0, limit.WindowMs, 0, 0)
	}
	switch {
	case fits:
		return 0
	case p.Force:
		return 1
	}
	return p.Cost
}

func (s *Shard) refund(g *ring, p *Pair) {
	if g.used == 0 || p.Cost == 0 {
		return
	}
	var room [RingSlots]Hit
	hits := refund(g.hits(room[:0]), int64(p.Cost), s.now-int64(p.AgeMs), maxWeight(g.window, 3))
	g.view(s.setHits(g.record, hits))
	s.notePut(g.record)
}

// describe puts a limit into d if it binds more than the one there: by a longer wait, or, with no wait, by less remaining.
func (s *Shard) describe(d *Decision, pair int, g *ring, limit Limit, nextCost uint32) {
	used := g.used
	remaining, retryMs := max(int64(limit.Max)-used, 0), int64(0)
	switch {
	case nextCost > limit.Max:
		retryMs = -1
	case !hasRoom(limit, used, nextCost):
		retryMs = g.waitMs(s.now, used+int64(nextCost)-int64(limit.Max))
	}
	// As unsigned numbers, the -1 of "never" and of "unlimited" is the largest.
	if uint64(retryMs) <= uint64(d.RetryMs) && (d.RetryMs != 0 || uint64(remaining) >= uint64(d.Remaining)) {
		return
	}
	d.Pair, d.Limit, d.Remaining, d.RetryMs, d.ResetMs, d.WindowMs = pair, int64(limit.Max), remaining, retryMs, 0, int64(limit.WindowMs)
	if used > 0 {
		d.ResetMs = g.deadline() - s.now
	}
}
