package decide

import (
	"sync"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Policies make a call take far more memory than its text. The node charges that to the client, and a batch holds the
// larger part, the steps, only while it runs.

// These are about what a batch holds for each.
const (
	pairBytes = 300
	planBytes = 500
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
	moreLimits := set.MostLimits()/len(set.Policies()) - 1
	return b.pairs*pairBytes + b.planned*planBytes + counts*(bytesOfCount(b.longestName)+moreLimits*limitBytes)
}

// MostBytes is what Bytes can come to once the calls have their steps.
func (b *Batch) MostBytes() int {
	if b.isPlain() {
		return 0
	}
	return b.pairs * mostBytesOfPair(b.ruleSet(), b.longestName)
}

// MostBytesOf is MostBytes for a call that has yet to be added.
func (b *Batch) MostBytesOf(pairs, longestName int) int {
	return min(pairs, limit.MaxPairs) * mostBytesOfPair(b.node.Rules(), longestName)
}

func (p *Pair) longestName() int {
	longest := max(len(p.User), len(p.Service), len(p.Account))
	with := 0
	for _, a := range p.With { // a key may hold several
		with += len(a.Value)
	}
	return max(longest, min(with, 2*attr.MaxValueBytes))
}

func mostBytesOfPair(set *rules.Set, longestName int) int {
	return pairBytes + planBytes + bytesOfCounts(set, longestName)
}

// bytesOfCounts is for a pair that has a count in every policy. Where there are units, each limit may be a count.
func bytesOfCounts(set *rules.Set, longestName int) int {
	counts := len(set.Policies())
	if len(set.Units()) > 0 {
		counts = set.MostLimits()
	}
	return counts*bytesOfCount(longestName) + (set.MostLimits()-counts)*limitBytes
}

func bytesOfCount(longestName int) int {
	return countBytes + nameCopies*max(longestName-shortNameBytes, 0)
}

// A stock is the steps that a batch has borrowed.
type stock struct {
	slabs []*slab
	taken int
}

const slabSteps = 8

type slab [slabSteps]step

var idleSlabs = sync.Pool{New: func() any { return new(slab) }}

func (k *stock) take() *step {
	if k.taken%slabSteps == 0 {
		k.slabs = append(k.slabs, idleSlabs.Get().(*slab))
	}
	s := &k.slabs[len(k.slabs)-1][k.taken%slabSteps]
	if k.taken++; k.taken%slabSteps != 0 {
		ringbuf.Fetch(&k.slabs[len(k.slabs)-1][k.taken%slabSteps])
	}
	return s
}

func (k *stock) giveBack() {
	for _, borrowed := range k.slabs {
		idleSlabs.Put(borrowed)
	}
	clear(k.slabs)
	k.slabs, k.taken = k.slabs[:0], 0
}
