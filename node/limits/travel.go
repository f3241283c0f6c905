package limits

import (
	"bytes"
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// stepCommand runs a step for another node. Its argument is the order. Its reply is resultMark and then the result,
// or an error as any command's. A reader ignores anything after either, which leaves a later release room to add to them.
var stepCommand = &command.Command{Name: "step", Arity: 2, Write: true, Internal: true, Parse: parseStep, Run: serveStep}

const resultMark = '='

var errUnreadableStep = errors.New("ERR two nodes do not understand each other's calls; they may run different releases")

func parseStep(c *command.Call) error {
	b := batchOf(c)
	p := b.newPlan()
	s := p.stepAt(0)
	if p.readOrder(s, c.Args[1]) != nil {
		return errUnreadableStep
	}
	c.Slot, c.Index, b.requests = s.slot, len(b.requests), append(b.requests, request{plan: p, resolved: true})
	return nil
}

func serveStep(c *command.Call) error {
	b := batchOf(c)
	s := b.requests[c.Index].plan.steps[0]
	b.runner.run(c.Shard, s, c.LateMs)
	c.Out = s.appendResult(append(c.Out, resultMark))
	return s.err
}

func (s *step) appendOrder(out []byte) []byte {
	out = wire.Append(out, uint64(s.slot), uint64(s.verb), uint64(s.delayMs))
	out = wire.AppendBool(wire.AppendBool(out, s.undoable), s.hasID())
	if s.hasID() {
		out = s.id.AppendBinary(out)
	}
	if s.settles() {
		out = wire.AppendBytes(s.settlement.AppendBinary(out), s.bills)
	}
	return s.appendCharges(appendCounts(appendCounts(out, s.counts), s.shadows))
}

func (s *step) settles() bool { return s.verb == settle || s.verb == settleElsewhere }

func (p *plan) readOrder(s *step, order []byte) error {
	r := wire.NewReader(order)
	s.slot, s.verb, s.delayMs = r.Below(ring.Slots), verb(r.Below(int(verbs))), uint32(r.UpTo(maxWaitMs))
	s.undoable = r.Bool()
	hasID := r.Bool()
	if hasID {
		s.id.ReadBinary(&r, p.table)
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
	return r.Err()
}

// These are the most that one call can have.
const (
	maxCounts = limit.MaxPairs * rules.MaxPolicies
	maxRows   = maxCounts * limit.MaxLimits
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
		p.limits = push(&counts).ReadBinary(r, p.table, p.limits)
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
	if out = wire.AppendBool(wire.AppendBool(out, s.recalled), s.verb == settle); s.verb == settle {
		out = s.settlement.AppendBinary(out)
	}
	out = s.appendCharges(wire.AppendBytes(wire.Append(out, uint64(s.shadowDenied+1)), s.note))
	if s.shadowDenied >= 0 {
		out = s.shadowRow.AppendBinary(out)
	}
	out = wire.Append(out, uint64(len(s.rows)))
	for i := range s.rows {
		out = s.rows[i].AppendBinary(out)
	}
	return out
}

func (s *step) readResult(reply []byte) {
	if reply[0] != resultMark {
		s.fail(errors.New(string(bytes.TrimSpace(reply[1:]))))
		return
	}
	r := wire.NewReader(reply[1:])
	s.result.reset()
	s.ok, s.repeat, s.unheld, s.recalled = r.Bool(), r.Bool(), r.Bool(), r.Bool()
	if r.Bool() {
		s.settlement.ReadBinary(&r)
	}
	s.shadowDenied = r.Below(len(s.shadows)+1) - 1
	s.note = append(s.note, r.Bytes()...)
	s.readCharges(&r)
	if s.shadowDenied >= 0 {
		s.shadowRow = limit.ReadRow(&r)
	}
	for range r.Below(maxRows + 1) {
		s.rows = append(s.rows, limit.ReadRow(&r))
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
