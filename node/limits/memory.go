package limits

import (
	"sync"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Policies make a call take far more memory than its text. The node charges that to the client, and a batch holds the
// larger part, the steps, only while it runs.

// These are about what a batch holds for each.
const (
	pairBytes = 300
	planBytes = 400
	// countBytes is for a count with one limit and short names, with a step of its own.
	countBytes = 1 << 10
	limitBytes = 300 // past a count's first
)

const (
	shortNameBytes = 64
	// nameCopies is how often a count holds the rest of a longer name: in its key, its receipt and its order.
	nameCopies = 6
)

// Bytes is about what the batch holds for its calls now.
func (b *Batch) Bytes() int {
	if b.planned == 0 {
		return 0
	}
	counts, set := 0, b.ruleSet()
	for _, p := range b.plans[:b.planned] {
		counts += max(p.counts, len(p.steps))
	}
	return len(b.pairs)*pairBytes + b.planned*planBytes + counts*(bytesOfCounts(set, b.longestName)/len(set.Policies()))
}

// MostBytes is what Bytes can come to once the calls have their steps.
func (b *Batch) MostBytes() int {
	if b.isPlain() {
		return 0
	}
	return len(b.pairs) * mostBytesOfPair(b.ruleSet(), b.longestName)
}

// MostBytesOf is MostBytes for a call that has yet to be parsed.
func (b *Batch) MostBytesOf(args [][]byte) int {
	pairs, longestName := 1, 0
	for _, arg := range args {
		if command.Is(arg, "and") {
			pairs++
		} else if command.IsName(arg) {
			longestName = max(longestName, len(arg))
		}
	}
	return min(pairs, limit.MaxPairs) * mostBytesOfPair(b.rules(), longestName)
}

func mostBytesOfPair(set *rules.Set, longestName int) int {
	return pairBytes + planBytes + bytesOfCounts(set, longestName)
}

// bytesOfCounts is for a pair that has a count in every policy.
func bytesOfCounts(set *rules.Set, longestName int) int {
	policies := len(set.Policies())
	return policies*(countBytes+nameCopies*max(longestName-shortNameBytes, 0)) + (set.MostLimits()-policies)*limitBytes
}

// A stock is the steps that a batch has borrowed.
type stock struct {
	slabs []*slab
	taken int
}

const slabSteps = 4

type slab [slabSteps]step

var idleSlabs = sync.Pool{New: func() any { return new(slab) }}

func (k *stock) take() *step {
	if k.taken%slabSteps == 0 {
		k.slabs = append(k.slabs, idleSlabs.Get().(*slab))
	}
	s := &k.slabs[len(k.slabs)-1][k.taken%slabSteps]
	k.taken++
	return s
}

func (k *stock) giveBack() {
	for _, borrowed := range k.slabs {
		idleSlabs.Put(borrowed)
	}
	clear(k.slabs)
	k.slabs, k.taken = k.slabs[:0], 0
}
