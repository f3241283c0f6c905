package limits

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A call with an ID leaves a receipt in each slot that it reaches. Each has a note, by which a repeat gets the first
// reply and a SETTLE finds the other slots, whatever the rules have become. The note is:
//
//	flags | the number of counts | each one's source | at home, the use and each other slot, mark and bills
//
// The bills are those of limit.AppendBills. Format 2 has none.

// The flags of a note.
const (
	noteHasShadows = 1 << iota
	noteHasBills
)

func (p *plan) addReceipts() {
	if p.verb == settle {
		p.addReceipt(p.steps[0])
		return
	}
	p.fingerprint = p.hashPairs()
	use := uint32(0)
	if len(p.steps) > 1 {
		use = rand.Uint32() | 1
	}
	for _, s := range p.steps {
		p.addReceipt(s)
		s.id.Use, s.id.Attempt = use, use
		start, flags := len(p.text), byte(noteHasBills)
		if len(s.shadows) > 0 {
			flags |= noteHasShadows
		}
		p.text = appendSources(append(p.text, flags), s.sources)
		if s == p.steps[0] && use != 0 {
			p.text = wire.Append(p.text, uint64(use))
			p.noteOthers()
		}
		s.id.Note = p.text[start:]
	}
}

func hasShadows(note []byte) bool { return len(note) > 0 && note[0]&noteHasShadows != 0 }

// spelledPer stands in a note for the rank of a per whose text follows.
const spelledPer = attr.SharedRank + 1

func appendSources(note []byte, sources []source) []byte {
	note = wire.Append(note, uint64(len(sources)))
	for _, from := range sources {
		rank := from.per.Rank()
		if !from.per.Brief() {
			rank = spelledPer
		}
		note = wire.Append(wire.AppendBytes(note, from.policy), uint64(rank), uint64(from.pair), uint64(from.place))
		if rank == spelledPer {
			note = wire.AppendBytes(note, from.per.Text())
		} else {
			note = wire.AppendBool(note, from.per.Has(attr.Service))
		}
	}
	return note
}

func (p *plan) noteOthers() {
	for _, s := range p.steps[1:] {
		s.bills = limit.AppendBills(s.bills[:0], s.counts)
		for _, mark := range p.marksOf(s) {
			p.text = wire.AppendBytes(wire.Append(p.text, uint64(s.slot), uint64(mark)), s.bills)
			s.bills = s.bills[:0] // once is enough
		}
	}
}

// readNote gives a repeat the sources of its first rows, and returns the part of the note that names other slots.
func (p *plan) readNote(s *step) (others []byte) {
	if len(s.note) == 0 {
		return nil
	}
	r := wire.NewReader(s.note[1:])
	recall := s.recalled
	if recall {
		s.sources, s.ownSources = s.ownSources[:0], s.sources
	}
	for range r.Below(maxCounts + 1) {
		policy := r.Bytes()
		rank, pair, place := r.Below(spelledPer+1), r.Below(limit.MaxPairs), r.Below(maxCounts)
		var per attr.Per
		if rank == spelledPer {
			per, _ = attr.ParsePer(string(r.Bytes())) // it only labels a row
		} else {
			per = attr.BriefPer(rank, r.Bool())
		}
		if recall {
			s.sources = append(s.sources, source{string(policy), per, pair, place})
		}
	}
	return r.Rest()
}

// addReceipt names a step's receipt by the first user and then:
//
//	0, or 1 for the shadow rules' | the step's slot, as two can share a shard | the id's length | the id | the service
func (p *plan) addReceipt(s *step) {
	first, start := &p.pairs[0].Key, len(p.text)
	p.text = binary.LittleEndian.AppendUint16(append(p.text, 0), uint16(s.slot))
	p.text = append(append(append(p.text, byte(len(p.id))), p.id...), first.Service...)
	s.id.Key.Set(p.table, ringbuf.Receipt, first.User, p.text[start:])
	s.id = limit.ID{Key: s.id.Key}
	if p.verb != take {
		s.settlement.Final = p.final()
		return
	}
	s.id.Fingerprint, s.id.HoldMs = p.fingerprint, cmp.Or(p.holdMs, defaultHoldMs)+p.unseenDelayMs(s)
	s.id.Reserved, s.id.Attempt = p.holdMs != 0, p.steps[0].id.Attempt
	s.id.Forced = slices.ContainsFunc(p.pairs, func(pair limit.Pair) bool { return pair.Force })
	if p.given&optionOnce != 0 {
		s.id.LateMs = limit.NeverReused
	}
}

// final is what a settle makes the call's costs.
func (p *plan) final() limit.Final {
	final := limit.Unchanged
	if p.given&optionCost != 0 {
		final.Cost = p.pairs[0].Cost
	}
	if p.given&optionCalls != 0 {
		final.Calls = int64(p.pairs[0].Calls)
	}
	return final
}

// shadowID is for the receipt that a step's shadow rules keep apart. It is good until the next step.
func (r *runner) shadowID(table *ringbuf.Table, enforced *limit.ID) limit.ID {
	r.text = append(append(r.text[:0], 1), enforced.Key.Service[1:]...)
	id := *enforced
	id.Key, id.Note = table.Key(ringbuf.Receipt, enforced.Key.User, r.text), nil
	return id
}

// unseenDelayMs is how long a bucket in another slot may make the caller wait. HOLD must not start before that ends.
func (p *plan) unseenDelayMs(s *step) uint32 {
	hasBucket := func(count limit.Pair) bool {
		return slices.ContainsFunc(count.Limits, func(l limit.Limit) bool { return l.Kind == limit.Bucket })
	}
	for _, other := range p.steps {
		if other != s && p.delayMs > 0 && slices.ContainsFunc(other.counts, hasBucket) {
			return p.delayMs
		}
	}
	return 0
}

// hashPairs stands for the call's pairs and costs, on any node.
func (p *plan) hashPairs() uint64 {
	text := p.text[len(p.text):]
	for i := range p.pairs {
		pair := &p.pairs[i]
		text = wire.Append(wire.AppendBytes(wire.AppendBytes(text, pair.Key.User), pair.Key.Service), uint64(pair.Cost))
		if pair.Calls > 1 {
			text = wire.Append(text, 0, uint64(pair.Calls)) // no name is empty, so this is not a pair's start
		}
	}
	p.text = slices.Grow(p.text, len(text)) // so that the next call's fits
	return xxhash.Sum64(text)
}

// follow makes the plan's other steps those that the home receipt names. A count that the first call did not reach
// is not charged, but a limit of 0 still denies.
func (p *plan) follow(others []byte) {
	home, r := p.steps[0], wire.NewReader(others)
	use := uint32(r.Uint())
	for r.More() {
		s := p.stepAt(r.Below(ring.Slots))
		s.marks, s.noted = append(s.marks, mark(r.Uint())), true
		if home.note[0]&noteHasBills != 0 {
			if bills := r.Bytes(); len(bills) > 0 && p.verb == settle {
				s.bills = append(s.bills[:0], bills...)
			}
		}
		if !s.hasID() {
			p.addReceipt(s)
		}
		s.id.Use = use
	}
	p.steps = slices.DeleteFunc(p.steps, func(s *step) bool { return s != home && !s.noted && !s.deniesAll() })
}
