package decide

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
	if p.Verb == Settle {
		p.addReceipt(p.steps[0])
		return
	}
	p.fingerprint = p.hashPairs()
	use, attempt := p.newUse()
	for _, s := range p.steps {
		p.addReceipt(s)
		s.id.Use, s.id.Attempt = use, attempt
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

// newUse names this use of the id, and this attempt at it, for the other slots. An id with Once has only one use. So two
// copies of the home slot that each run the call agree on it, and their settlements are not taken for those of two calls.
func (p *plan) newUse() (use, attempt uint32) {
	if len(p.steps) == 1 {
		return 0, 0
	}
	if attempt = rand.Uint32() | 1; p.Once {
		return uint32(p.fingerprint) | 1, attempt
	}
	return attempt, attempt
}

func hasShadows(note []byte) bool { return len(note) > 0 && note[0]&noteHasShadows != 0 }

// spelledPer stands in a note for the rank of a per whose text follows.
const spelledPer = attr.SharedRank + 1

func appendSources(note []byte, sources []Source) []byte {
	note = wire.Append(note, uint64(len(sources)))
	for _, from := range sources {
		rank := from.Per.Rank()
		if !from.Per.Brief() {
			rank = spelledPer
		}
		note = wire.Append(wire.AppendBytes(note, from.Policy), uint64(rank), uint64(from.FromPair), uint64(from.place))
		if rank == spelledPer {
			note = wire.AppendBytes(note, from.Per.Text())
		} else {
			note = wire.AppendBool(note, from.Per.Has(attr.Service))
		}
	}
	return note
}

func (p *plan) noteOthers() {
	for _, s := range p.steps[1:] {
		s.extend()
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
			s.sources = append(s.sources, Source{string(policy), per, pair, place})
		}
	}
	return r.Rest()
}

// addReceipt names a step's receipt by the first user and then:
//
//	0, or 1 for the shadow rules' | the step's slot, as two can share a shard | the id's length | the id | the service
func (p *plan) addReceipt(s *step) {
	s.extend()
	first, start := &p.Pairs[0].key, len(p.text)
	p.text = binary.LittleEndian.AppendUint16(append(p.text, 0), uint16(s.slot))
	p.text = append(append(append(p.text, byte(len(p.ID))), p.ID...), first.Service...)
	s.id = limit.ID{}
	s.id.Key.Set(p.batch.node.Table, ringbuf.Receipt, first.User, p.text[start:])
	if p.Verb != Take {
		s.settlement.Final = p.final()
		return
	}
	s.id.Fingerprint, s.id.HoldMs = p.fingerprint, cmp.Or(p.HoldMs, defaultHoldMs)+p.unseenDelayMs(s)
	s.id.Reserved, s.id.Attempt = p.HoldMs != 0, p.steps[0].id.Attempt
	s.id.Forced, s.id.Billed = p.isForced(), p.billed
	if p.Once {
		s.id.LateMs = limit.NeverReused
	}
}

func (p *plan) isForced() bool {
	for i := range p.Pairs {
		if p.Pairs[i].Force {
			return true
		}
	}
	return false
}

// final is what a settle makes the call's costs.
func (p *plan) final() limit.Final {
	pair, final, start := &p.Pairs[0], limit.Unchanged, len(p.text)
	if pair.plainGiven {
		final.Cost = int64(pair.costs.Plain)
	}
	if pair.callsGiven {
		final.Calls = int64(pair.costs.Calls)
	}
	for _, amount := range pair.costs.Named {
		p.text = limit.AppendAmount(p.text, amount)
	}
	final.Named = p.text[start:]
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
		return slices.ContainsFunc(count.Limits, func(l limit.Limit) bool { return l.Paces() })
	}
	for _, other := range p.steps {
		if other != s && p.DelayMs > 0 && slices.ContainsFunc(other.counts, hasBucket) {
			return p.DelayMs
		}
	}
	return 0
}

// hashPairs stands for the call's pairs and costs, on any node. Receipts store it.
func (p *plan) hashPairs() uint64 {
	text := p.text[len(p.text):]
	for i := range p.Pairs {
		pair, named := &p.Pairs[i], uint64(0)
		text = wire.Append(wire.AppendBytes(wire.AppendBytes(text, pair.User), pair.Service), uint64(pair.costs.Plain))
		for _, amount := range pair.costs.Named { // in any order
			named += xxhash.Sum64(amount.Name) * (2*uint64(amount.N) + 1)
		}
		if pair.costs.Calls > 1 || named != 0 {
			text = wire.Append(text, 0, uint64(max(pair.costs.Calls, 1)), named) // no name is empty, so this is no pair's start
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
		s.extend()
		s.marks, s.noted = append(s.marks, mark(r.Uint())), true
		if home.note[0]&noteHasBills != 0 {
			if bills := r.Bytes(); len(bills) > 0 && p.Verb == Settle {
				s.bills = append(s.bills[:0], bills...)
			}
		}
		if !s.hasID() {
			p.addReceipt(s)
		}
		s.id.Use = use
	}
	p.steps = slices.DeleteFunc(p.steps, func(s *step) bool { return s != home && !s.noted && !s.deniesAll() })
	for _, s := range p.steps[1:] {
		for i := range s.counts {
			s.counts[i].Force = s.counts[i].Force && s.noted
		}
	}
}
