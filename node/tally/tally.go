// Package tally counts a node's decisions: by service, second by second, and by who is denied most.
//
// A batch gathers its outcomes in a Recorder, and writes them to one of a few sheets under a single lock. Busy
// goroutines settle on different sheets, so they share no cache line. Nothing on that path waits for a reader,
// and nothing allocates once the names are known. Tick closes each second.
//
// Memory is bounded whatever clients send. Totals are exact. A service is counted under its own name or under
// OtherServices. A pair's count of denials is never too high, and is exact unless hundreds are denied at once.
package tally

import (
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// HistorySeconds is how far History goes back.
	HistorySeconds = 300
	maxSheets      = 16
)

// A Result is what became of a call.
type Result uint8

// The results. ShadowDenied comes on top of one of the others.
const (
	Allowed Result = iota
	Denied
	ShadowDenied
	results
)

// Counts has a number for each Result.
type Counts [results]uint64

// Plus returns the sums.
func (c Counts) Plus(o Counts) Counts {
	for r := range c {
		c[r] += o[r]
	}
	return c
}

func (c Counts) minus(o Counts) Counts {
	for r := range c {
		c[r] -= o[r]
	}
	return c
}

// Calls is the number of decisions.
func (c Counts) Calls() uint64 { return c[Allowed] + c[Denied] }

// A Tally is safe for concurrent use.
type Tally struct {
	Latency     prometheus.Histogram
	Commands    Meter // of every kind, from clients
	LastDenials LastDenials

	sheets   []sheet
	services services
	log      *slog.Logger
	logLines int
	audited  atomic.Int64 // in this second

	mu      sync.Mutex // guards the rest; it comes before any sheet's lock
	ticks   int
	closed  Counts   // the totals at the last Tick
	history []Counts // oldest first
	unheld  unheldLog
	seconds [TopSeconds][results][]Throttled // for Denied and ShadowDenied
}

// A sheet is what one goroutine at a time writes to.
type sheet struct {
	mu           sync.Mutex // guards the rest, and the sheet's column of every service
	column       int
	totals       Counts
	valuesDenied uint64 // by Redis commands, in this second
	denials      watch  // by user and service
	strangers    watch  // services that have no name in the metrics
	shadows      *watch // as denials, for rules on trial; nil until one denies

	byPolicy      map[string]uint64 // denials, but for the default policy's
	events        [events]uint64
	unheldService []byte // of a recent call that was Unheld
}

// New returns a Tally that logs at most logLines throttled pairs a second.
func New(log *slog.Logger, logLines int) *Tally {
	// One more than can be busy, for while a reader holds one.
	t := &Tally{Latency: newLatency(), sheets: make([]sheet, min(runtime.GOMAXPROCS(0)+1, maxSheets)), log: log, logLines: logLines}
	for i := range t.sheets {
		t.sheets[i].column, t.sheets[i].byPolicy = i, map[string]uint64{}
	}
	t.services.init(len(t.sheets))
	return t
}

// take locks a sheet, the given one if it is free.
func (t *Tally) take(column int) *sheet {
	for range t.sheets {
		if s := &t.sheets[column]; s.mu.TryLock() {
			return s
		}
		column = (column + 1) % len(t.sheets)
	}
	t.sheets[column].mu.Lock()
	return &t.sheets[column]
}

func (t *Tally) eachSheet(visit func(*sheet)) {
	for i := range t.sheets {
		s := &t.sheets[i]
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}

// Totals counts every call since the start.
func (t *Tally) Totals() (totals Counts) {
	t.eachSheet(func(s *sheet) { totals = totals.Plus(s.totals) })
	return totals
}

// History returns the counts of each of the last seconds, oldest first.
func (t *Tally) History() []Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.history)
}

// Tick ends a second, and logs who was throttled in it.
func (t *Tally) Tick() {
	t.mu.Lock()
	defer t.mu.Unlock()
	var totals Counts
	var rows, shadows []Throttled
	var valuesDenied uint64
	t.eachSheet(func(s *sheet) {
		totals, rows = totals.Plus(s.totals), s.denials.appendRows(rows)
		valuesDenied, s.valuesDenied = valuesDenied+s.valuesDenied, 0
		s.denials.restart()
		if s.shadows != nil {
			shadows = s.shadows.appendRows(shadows)
			s.shadows.restart()
		}
	})
	second := totals.minus(t.closed)
	t.closed, t.history = totals, append(t.history[max(len(t.history)+1-HistorySeconds, 0):], second)
	t.ticks++
	rows = Merge(rows, rowsPerSecond)
	t.seconds[t.ticks%TopSeconds] = [results][]Throttled{Denied: rows, ShadowDenied: Merge(shadows, rowsPerSecond)}
	t.logThrottled(rows, second[Denied]+valuesDenied)
	t.logUnheld()
	t.logUnaudited()
	t.tickServices()
	t.Commands.tick()
}
