package tally

import (
	"cmp"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// An Event is something that happens to a call beside being allowed or denied.
type Event uint8

// The events.
const (
	Repeated       Event = iota // it was answered from its receipt
	Undone                      // it was charged in one slot, and then denied or failed in another
	Unheld                      // it met a concurrent limit without an ID, and so holds nothing
	Settled                     // a SETTLE found its receipt
	SettledUnknown              // a SETTLE found none
	Unused                      // it gave an attribute or a unit that no rule uses
	events
)

func (e Event) String() string {
	return [events]string{"repeated", "undone", "unheld", "settled", "settled_unknown", "unused"}[e]
}

type event struct {
	key  *ringbuf.Key
	what Event
}

const (
	// maxPolicies is several times as many as can exist at once. Later names are counted as otherPolicies.
	maxPolicies   = 64
	otherPolicies = "(other)"
	// unheldLogSeconds is the least time between two warnings of calls that hold nothing.
	unheldLogSeconds = 60
)

func (s *sheet) countEvent(e event) {
	s.events[e.what]++
	if e.what == Unheld {
		s.unheldService = append(s.unheldService[:0], e.key.Service...)
	}
}

func (s *sheet) countPolicy(name string) {
	if len(s.byPolicy) >= maxPolicies && s.byPolicy[name] == 0 {
		name = otherPolicies
	}
	s.byPolicy[name]++
}

// Events counts each Event since the start.
func (t *Tally) Events() (totals [events]uint64) {
	t.eachSheet(func(s *sheet) {
		for what, count := range s.events {
			totals[what] += count
		}
	})
	return totals
}

// DeniedByPolicy counts the denials since the start by the policy that their reply described.
func (t *Tally) DeniedByPolicy() map[string]uint64 {
	totals := map[string]uint64{}
	t.eachSheet(func(s *sheet) {
		rest := s.totals[Denied]
		for name, count := range s.byPolicy {
			totals[name] += count
			rest -= count
		}
		totals[rules.DefaultPolicy] += rest
	})
	return totals
}

// An unheldLog is how far the warnings of calls that hold nothing have got.
type unheldLog struct {
	total    uint64
	nextTick int
}

func (t *Tally) logUnheld() {
	total := t.Events()[Unheld]
	if total == t.unheld.total || t.ticks < t.unheld.nextTick {
		return
	}
	var service Name
	t.eachSheet(func(s *sheet) {
		service, s.unheldService = cmp.Or(Name(s.unheldService), service), s.unheldService[:0]
	})
	t.log.Warn("calls without an ID met a concurrent limit, and hold no place in it", "count", total-t.unheld.total, "service", service)
	t.unheld = unheldLog{total, t.ticks + unheldLogSeconds}
}
