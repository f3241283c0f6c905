package decide

import (
	"errors"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A step travels to its slot's owner as an order, and comes back as a result. An order starts with how many calls have
// that very step, and its reply has a result for each, as a byte string. A reader ignores anything after the fields
// that it knows, which leaves a later release room to add to them.

var errUnreadableStep = errors.New("ERR two nodes do not understand each other's calls; they may run different releases")

// maxAlike is the most calls of one order.
const maxAlike = 64

// The flags of an order.
const (
	orderUndoable = 1 << iota
	orderDetail
	orderExtended
)

// The flags of a result.
const (
	resultOK = 1 << iota
	resultRepeat
	resultUnheld
	resultRecalled
	resultFailed
)

// AddOrder is Add for a step that another node has sent.
func (b *Batch) AddOrder(order []byte) (index, slot int, err error) {
	p := b.newPlan()
	s := p.stepAt(0)
	if p.readOrder(s, order) != nil {
		return -1, 0, errUnreadableStep
	}
	b.calls = append(b.calls, call{plan: p, resolved: true})
	return len(b.calls) - 1, s.slot, nil
}

// Serve runs an order, and appends its results.
func (b *Batch) Serve(out []byte, index int, at Place) []byte {
	p := b.calls[index].plan
	s := p.steps[0]
	for range p.alike {
		b.runner.run(at.Shard, s, at.LateMs)
		b.runner.text = s.appendResult(b.runner.text[:0])
		out = wire.AppendBytes(out, b.runner.text)
	}
	return out
}

// appendOrder appends one for a single call.
func (s *step) appendOrder(out []byte) []byte {
	flags := wire.Flag(s.undoable, orderUndoable) | wire.Flag(s.detail, orderDetail) | wire.Flag(s.isExtended(), orderExtended)
	out = wire.Append(out, 1, uint64(s.slot), uint64(s.verb), flags)
	out = wire.AppendBytes(appendCounts(out, s.counts), s.charges)
	if !s.isExtended() {
		return out
	}
	if out = wire.AppendBool(wire.Append(out, uint64(s.delayMs)), s.hasID()); s.hasID() {
		out = s.id.AppendBinary(out)
	}
	if s.settles() {
		out = wire.AppendBytes(s.settlement.AppendBinary(out), s.bills)
	}
	out = wire.AppendBytes(appendCounts(out, s.shadows), s.shadowCharges)
	return wire.AppendBool(wire.AppendBytes(out, s.asker.name), s.asker.keepsCalendars)
}

func (s *step) settles() bool { return s.verb == Settle || s.verb == settleElsewhere }

func (p *plan) readOrder(s *step, order []byte) error {
	r := wire.NewReader(order)
	p.alike, s.slot, s.verb = r.Below(maxAlike+1), r.Below(ring.Slots), Verb(r.Below(int(verbs)))
	flags := r.Uint()
	s.undoable, s.detail = flags&orderUndoable != 0, flags&orderDetail != 0
	s.counts = p.readCounts(&r, s.counts)
	if s.charges = append(s.charges, r.Bytes()...); flags&orderExtended != 0 {
		p.readExtras(s, &r)
	}
	if (s.settles() || s.verb == locate) && !s.hasID() {
		r.Fail()
	}
	return r.Err()
}

func (p *plan) readExtras(s *step, r *wire.Reader) {
	s.extend()
	if s.delayMs = uint32(r.UpTo(MaxWaitMs)); r.Bool() {
		s.id.ReadBinary(r, p.batch.node.Table)
		if !s.hasID() || len(s.id.Key.Service) == 0 {
			r.Fail()
		}
	}
	if s.settles() {
		s.settlement.ReadBinary(r)
		s.bills = append(s.bills, r.Bytes()...)
	}
	s.shadows = p.readCounts(r, s.shadows)
	s.shadowCharges = append(s.shadowCharges, r.Bytes()...)
	s.asker = asker{string(r.Bytes()), r.Bool()}
}

// These are the most that one call can have.
const (
	// Each limit of an override and of its rule may have its own unit, and each of the first a share.
	maxCounts = limit.MaxPairs * rules.MaxPolicies * 3 * limit.MaxLimits
	maxRows   = maxCounts
)

func appendCounts(out []byte, counts []limit.Pair) []byte {
	out = wire.Append(out, uint64(len(counts)))
	for i := range counts {
		out = counts[i].AppendBinary(out)
	}
	return out
}

func (p *plan) readCounts(r *wire.Reader, counts []limit.Pair) []limit.Pair {
	for range r.Below(maxCounts + 1) {
		p.limits = push(&counts).ReadBinary(r, p.batch.node.Table, p.limits)
	}
	return counts
}

func (s *step) appendResult(out []byte) []byte {
	if s.err != nil {
		return wire.AppendBytes(append(out, resultFailed), s.err.Error())
	}
	flags := wire.Flag(s.ok, resultOK) | wire.Flag(s.repeat, resultRepeat)
	flags |= wire.Flag(s.unheld, resultUnheld) | wire.Flag(s.recalled, resultRecalled)
	out = wire.Append(wire.AppendBytes(wire.Append(out, flags), s.charges), uint64(len(s.rows)))
	for i := range s.rows {
		out = s.rows[i].AppendAmong(out, s.counts)
	}
	if !s.isExtended() {
		return out
	}
	if s.verb == Settle {
		out = s.settlement.AppendBinary(out)
	}
	if out = wire.AppendBool(wire.AppendBytes(wire.AppendBytes(out, s.note), s.shadowCharges), s.shadowDenied); s.shadowDenied {
		out = s.shadowRow.AppendBinary(out)
	}
	return out
}

// readResult takes the first of a reply's results.
func (s *step) readResult(reply *Reply) {
	if reply.Err != nil {
		s.fail(reply.Err)
		return
	}
	all := wire.NewReader(reply.Result)
	r := wire.NewReader(all.Bytes())
	flags := r.Uint()
	if reply.Result = all.Rest(); flags&resultFailed != 0 {
		s.fail(errors.New(string(r.Bytes())))
		return
	}
	s.resetResult()
	s.ok, s.repeat, s.unheld, s.recalled = flags&resultOK != 0, flags&resultRepeat != 0, flags&resultUnheld != 0, flags&resultRecalled != 0
	s.charges = append(s.charges[:0], r.Bytes()...)
	for range r.Below(maxRows + 1) {
		push(&s.rows).ReadAmong(&r, s.counts)
	}
	if s.isExtended() {
		s.readExtraResult(&r)
	}
	if r.Err() != nil || s.recalled && !s.hasID() {
		s.fail(errUnreadableStep)
	}
}

func (s *step) readExtraResult(r *wire.Reader) {
	if s.verb == Settle {
		s.settlement.ReadBinary(r)
		s.named = append(s.named[:0], s.settlement.Final.Named...)
		s.settlement.Final.Named = s.named
	}
	s.note, s.shadowCharges = append(s.note, r.Bytes()...), append(s.shadowCharges[:0], r.Bytes()...)
	if s.shadowDenied = r.Bool(); !s.shadowDenied {
		return
	}
	if s.shadowRow = limit.ReadRow(r); s.shadowRow.Pair >= len(s.shadows) {
		r.Fail()
	}
}

func (s *step) fail(err error) {
	s.resetResult()
	s.forgetCharges()
	s.err = err
}
