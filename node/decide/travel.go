package decide

import (
	"errors"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A step travels to its slot's owner as an order, and comes back as a result. A reader ignores anything after either,
// which leaves a later release room to add to them.

var errUnreadableStep = errors.New("ERR two nodes do not understand each other's calls; they may run different releases")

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

// Serve runs an order, and appends its result.
func (b *Batch) Serve(out []byte, index int, at Place) ([]byte, error) {
	s := b.calls[index].plan.steps[0]
	b.runner.run(at.Shard, s, at.LateMs)
	return s.appendResult(out), s.err
}

func (s *step) appendOrder(out []byte) []byte {
	out = wire.Append(out, uint64(s.slot), uint64(s.verb), uint64(s.delayMs))
	out = wire.AppendBool(wire.AppendBool(wire.AppendBool(out, s.undoable), s.detail), s.hasID())
	if s.hasID() {
		out = s.id.AppendBinary(out)
	}
	if s.settles() {
		out = wire.AppendBytes(s.settlement.AppendBinary(out), s.bills)
	}
	out = s.appendCharges(appendCounts(appendCounts(out, s.counts), s.shadows))
	if s.verb == Refund || s.verb == Reset {
		out = wire.AppendBool(wire.AppendBytes(out, s.asker.name), s.asker.keepsCalendars)
	}
	return out
}

func (s *step) settles() bool { return s.verb == Settle || s.verb == settleElsewhere }

func (p *plan) readOrder(s *step, order []byte) error {
	r := wire.NewReader(order)
	s.slot, s.verb, s.delayMs = r.Below(ring.Slots), Verb(r.Below(int(verbs))), uint32(r.UpTo(MaxWaitMs))
	s.undoable, s.detail = r.Bool(), r.Bool()
	hasID := r.Bool()
	if hasID {
		s.id.ReadBinary(&r, p.batch.node.Table)
	}
	if (hasID || s.settles() || s.verb == locate) && (!s.hasID() || len(s.id.Key.Service) == 0) {
		r.Fail()
	}
	if s.settles() {
		s.settlement.ReadBinary(&r)
		s.bills = append(s.bills, r.Bytes()...)
	}
	s.counts = p.readCounts(&r, s.counts)
	s.shadows = p.readCounts(&r, s.shadows)
	s.readCharges(&r)
	if (s.verb == Refund || s.verb == Reset) && r.More() {
		s.asker = asker{string(r.Bytes()), r.Bool()}
	}
	return r.Err()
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

func (s *step) appendCharges(out []byte) []byte {
	return wire.AppendBytes(wire.AppendBytes(out, s.charges[0]), s.charges[1])
}

func (s *step) readCharges(r *wire.Reader) {
	for i := range s.charges {
		s.charges[i] = append(s.charges[i][:0], r.Bytes()...)
	}
}

func (s *step) appendResult(out []byte) []byte {
	out = wire.AppendBool(wire.AppendBool(wire.AppendBool(out, s.ok), s.repeat), s.unheld)
	if out = wire.AppendBool(wire.AppendBool(out, s.recalled), s.verb == Settle); s.verb == Settle {
		out = s.settlement.AppendBinary(out)
	}
	out = s.appendCharges(wire.AppendBytes(wire.Append(out, uint64(s.shadowDenied+1)), s.note))
	if s.shadowDenied >= 0 {
		out = s.shadowRow.AppendBinary(out)
	}
	if most := limit.Binding(s.rows); !s.detail && most != nil {
		return most.AppendAmong(append(out, 1), s.counts)
	}
	rows := s.rows
	out = wire.Append(out, uint64(len(rows)))
	for i := range rows {
		out = rows[i].AppendAmong(out, s.counts)
	}
	return out
}

func (s *step) readResult(reply Reply) {
	if reply.Err != nil {
		s.fail(reply.Err)
		return
	}
	r := wire.NewReader(reply.Result)
	s.result.reset()
	s.ok, s.repeat, s.unheld, s.recalled = r.Bool(), r.Bool(), r.Bool(), r.Bool()
	if r.Bool() {
		s.settlement.ReadBinary(&r)
		s.named = append(s.named[:0], s.settlement.Final.Named...)
		s.settlement.Final.Named = s.named
	}
	s.shadowDenied = r.Below(len(s.shadows)+1) - 1
	s.note = append(s.note, r.Bytes()...)
	s.readCharges(&r)
	if s.shadowDenied >= 0 {
		s.shadowRow = limit.ReadRow(&r)
	}
	for range r.Below(maxRows + 1) {
		push(&s.rows).ReadAmong(&r, s.counts)
	}
	if r.Err() != nil {
		s.fail(errUnreadableStep)
	}
}

func (s *step) fail(err error) {
	s.result.reset()
	s.forgetCharges()
	s.err = err
}
