package limits

import (
	"sync"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Policies make a call take far more memory than its text. The node charges that to the client, and a batch holds the
// larger part, the steps, only while it runs.

// These are about what a batch holds for each.
const (
	pairBytes = 300
	planBytes = 400
	stepBytes = 1 << 10
)

// Bytes is about what the batch holds for its calls now.
func (b *Batch) Bytes() int {
	if b.planned == 0 {
		return 0
	}
	return len(b.pairs)*pairBytes + b.planned*planBytes + b.stock.taken*stepBytes
}

// MostBytes is what Bytes can come to once the calls have their steps.
func (b *Batch) MostBytes() int {
	if b.isPlain() {
		return 0
	}
	return len(b.pairs) * mostBytesOfPair(len(b.ruleSet().Policies()))
}

// MostBytesOf is MostBytes for a call that has yet to be parsed.
func (b *Batch) MostBytesOf(args [][]byte) int {
	pairs := 1
	for _, arg := range args {
		if command.Is(arg, "and") {
			pairs++
		}
	}
	return min(pairs, limit.MaxPairs) * mostBytesOfPair(len(b.rules().Policies()))
}

func mostBytesOfPair(policies int) int { return pairBytes + planBytes + policies*stepBytes }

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
