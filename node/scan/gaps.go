package scan

import (
	"errors"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A Lack is what a partition's primary knows that it may be without.
type Lack struct {
	doubt ringbuf.Doubt
	// The first and the last end of the calendar periods that eviction has taken counts from, or 0.
	firstEndMs, lastEndMs int64
	policies              ringbuf.PolicySet // of those counts
}

// LackOf is for a locked shard.
func LackOf(shard *ringbuf.Shard) (l Lack) {
	l.doubt = shard.Doubt()
	l.firstEndMs, l.lastEndMs, l.policies = shard.Evicted()
	return l
}

// Append adds the form that ReadLack reads.
func (l Lack) Append(dst []byte) []byte {
	return wire.Append(dst, uint64(l.doubt), uint64(l.firstEndMs), uint64(l.lastEndMs), uint64(l.policies))
}

// ReadLack is the inverse of Append.
func ReadLack(fields *wire.Reader) Lack {
	return Lack{ringbuf.Doubt(fields.Uint()), fields.UpTo(ringbuf.Never), fields.UpTo(ringbuf.Never), ringbuf.PolicySet(fields.Uint())}
}

// In returns what one policy may be without.
func (l Lack) In(policy string) Lack {
	if l.policies&ringbuf.PolicySetOf([]byte(policy)) == 0 {
		return Lack{doubt: l.doubt}
	}
	return l
}

// Periods says which calendar periods an export has.
type Periods uint8

// The periods, as of the moment that the export began.
const (
	Running Periods = 1 << iota
	Ended
)

// Gaps are sentences, each of which says what an export may lack.
type Gaps []string

// Add keeps each sentence once.
func (g *Gaps) Add(sentences ...string) {
	for _, sentence := range sentences {
		if !slices.Contains(*g, sentence) {
			*g = append(*g, sentence)
		}
	}
}

// AddLack adds what matters to an export of some periods, which began at a time on the wall clock.
func (g *Gaps) AddLack(l Lack, periods Periods, atMs int64) {
	switch l.doubt {
	case ringbuf.Apart:
		g.Add("a member that is out of reach may have counted more")
	case ringbuf.StartedEmpty:
		g.Add("some partitions started empty, and a missing member may have their counts")
	}
	if periods&Running != 0 && l.lastEndMs > atMs {
		g.Add("counts of a running period were evicted at --maxmemory")
	}
	if periods&Ended != 0 && l.firstEndMs != 0 && l.firstEndMs <= atMs {
		g.Add("counts of a period that has ended were evicted at --maxmemory")
	}
}

// Reply gives one step of an export: an array of two, which parts appends. A client that said PARTIAL gets the gaps as
// a third element. Any other is refused if there are gaps, as it would take the export to be whole.
func (g Gaps) Reply(c *command.Call, partial bool, parts func()) error {
	switch {
	case partial:
		c.Array(3)
		parts()
		c.Array(len(g))
		c.Texts(g...)
	case len(g) == 0:
		c.Array(2)
		parts()
	default:
		return errors.New("INCOMPLETE " + strings.Join(g, "; ") + ". Add PARTIAL to get the rest")
	}
	return nil
}
