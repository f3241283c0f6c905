// Package laws checks what must hold of every decision, from the replies of real nodes alone.
//
//	seed ─► script ─► store ─► history ─┬─► twin runs without some commands    laws 1 and 2
//	                                    ├─► books of what each count can hold  laws 3 to 6
//	                                    └─► denied calls, tried again          law 7
//
// Nothing here looks a rule up or decides a call: a reply's rows say which limits applied. A new option needs its words
// in script_test.go, a chance in random_test.go, and a line in costs_test.go if it changes what a call is charged.
//
// Every change of rules waits for the disk, so give a long run a folder in memory:
//
//	TMPDIR=/dev/shm go test ./node/laws -seeds 10000
package laws

import (
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed")
	seeds     = flag.Uint64("seeds", 50, "how many seeds to try")
	onlyLaw   = flag.Int("law", -1, "check only the law with this number")
	keepGoing = flag.Bool("keep-going", false, "do not stop at the first breach")
)

const (
	// seedsPerStore keeps a store's clock, which never goes back, within the table's range.
	seedsPerStore = 1000
	// Every clusterEvery-th seed runs on three nodes, which takes several times as long.
	clusterEvery = 5
)

// A law returns its first breach in a trial, or nil.
type law struct {
	text  string
	check func(*trial) *breach
}

var laws = []law{
	{"Every command is answered, and a reply sums up its rows", repliesAreWhole},
	1: {"Reading changes no later reply", readingChangesNothing},
	2: {"A denied call changes no later reply", denialChangesNothing},
	3: {"The calls admitted fit the limit", admittedCallsFit},
	4: {"One id charges once", oneIDChargesOnce},
	5: {"Giving back returns only what the charge still costs", givingBackIsBounded},
	6: {"A count holds only the hits of calls that it covers", countsHoldOnlyTheirOwn},
	7: {"A wait is true", waitsAreTrue},
}

// A trial is one run of a script.
type trial struct {
	store   *store
	history history
	books   *books
}

// A breach is the event that shows a law broken.
type breach struct {
	at  *event
	why string
}

func breachAt(e *event, format string, args ...any) *breach {
	return &breach{e, fmt.Sprintf(format, args...)}
}

func try(s *store, script script) *trial {
	history, books := audit(s.play(script), s.policies)
	return &trial{s, history, books}
}

func TestLaws(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(500)) // the heap is small, and collecting it took a quarter of the time
	end := *firstSeed + *seeds
	for first := *firstSeed; first < end && !stopped(t); first += seedsPerStore {
		t.Run(fmt.Sprint("from ", first), func(t *testing.T) { trySeeds(t, first, min(first+seedsPerStore, end)) })
	}
}

func stopped(t *testing.T) bool { return t.Failed() && !*keepGoing }

func trySeeds(t *testing.T, first, end uint64) {
	one, three := newStore(t, 1), newStore(t, 3)
	for seed := first; seed < end && !stopped(t); seed++ {
		s := one
		if seed%clusterEvery == 0 {
			s = three
		}
		check(t, s, seed, randomScript(seed))
	}
}

func check(t *testing.T, s *store, seed uint64, script script) {
	trial := try(s, script)
	for number, law := range laws {
		if *onlyLaw >= 0 && *onlyLaw != number {
			continue
		}
		if found := law.check(trial); found != nil {
			trial, found := shrink(script, law, trial, found)
			t.Errorf("seed %d, on %d node(s), breaks law %d: %s.\n%s\n%s",
				seed, len(s.nodes), number, law.text, trial.history[:found.at.index+1], found.why)
		}
	}
}

// shrink simplifies a script for as long as it still breaks the law.
func shrink(s script, law law, t *trial, found *breach) (*trial, *breach) {
	breaks := func(steps []step) bool {
		simpler := script{s.startMs, steps}
		next := try(t.store, simpler)
		again := law.check(next)
		if again == nil || answered(t) == nil && answered(next) != nil {
			return false
		}
		s, t, found = simpler, next, again
		return true
	}
	for progress := true; progress; {
		progress = false
		for size := len(s.steps) / 2; size > 0; size /= 2 {
			for i := len(s.steps) - size; i >= 0; i -= size {
				progress = breaks(slices.Concat(s.steps[:i], s.steps[i+size:])) || progress
			}
		}
		for i := range s.steps {
			for slices.ContainsFunc(s.steps[i].simpler(), func(simpler step) bool {
				return breaks(slices.Concat(s.steps[:i], []step{simpler}, s.steps[i+1:]))
			}) {
				progress = true
			}
		}
	}
	return t, found
}
