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
// or an error as any command's.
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
	b.runner.run(b.table, c.Shard, s)
	c.Out = s.appendResult(append(c.Out, resultMark))
	return s.err
}

func (s *step) appendOrder(out []byte) []byte {
	out = wire.AppendInt(wire.Append(out, uint64(s.slot), uint64(s.verb), uint64(s.delayMs)), s.cost)
	out = wire.AppendBool(wire.AppendBool(out, s.undoable), s.hasID())
	if s.hasID() {
		out = wire.Append(limit.AppendKey(out, &s.id.Key), s.id.Fingerprint, uint64(s.id.HoldMs), uint64(s.id.Use))
		out = wire.AppendBytes(out, s.id.Note)
	}
	return s.appendCharges(appendCounts(appendCounts(out, s.counts), s.shadows))
}

func (p *plan) readOrder(s *step, order []byte) error {
	r := wire.NewReader(order)
	s.slot, s.verb, s.delayMs, s.cost = r.Below(ring.Slots), verb(r.Below(int(verbs))), uint32(r.UpTo(maxWaitMs)), r.Int()
	s.undoable = r.Bool()
	hasID := r.Bool()
	if hasID {
		s.id = limit.ID{
			Key: limit.ReadKey(&r, p.table), Fingerprint: r.Uint(), HoldMs: uint32(r.Uint()), Use: uint32(r.Uint()), Note: r.Bytes(),
		}
	}
	if (hasID || s.verb == settle || s.verb == locate) && (!s.hasID() || len(s.id.Key.Service) == 0) || s.cost > limit.MaxCount {
		r.Fail()
	}
	s.counts = p.readCounts(&r, s.counts)
	s.shadows = p.readCounts(&r, s.shadows)
	s.readCharges(&r)
	return r.Err()
}

// These are the most that one call can have.
const (
	maxCounts        = limit.MaxPairs * rules.MaxPolicies
	maxLimitsOfCount = 2 * limit.MaxPairs * limit.MaxLimits // with those that overrides have lifted
)

func appendCounts(out []byte, counts []limit.Pair) []byte {
	out = wire.Append(out, uint64(len(counts)))
	for i := range counts {
		c := &counts[i]
		out = wire.Append(limit.AppendKey(out, &c.Key), uint64(c.Cost), uint64(c.AgeMs))
		out = wire.AppendBool(wire.AppendBool(out, c.Force), c.ByRule)
		out = appendLimits(appendLimits(out, c.Limits), c.Siblings)
	}
	return out
}

func (p *plan) readCounts(r *wire.Reader, counts []limit.Pair) []limit.Pair {
	for range r.Below(maxCounts + 1) {
		counts = append(counts, limit.Pair{
			Key: limit.ReadKey(r, p.table), Cost: uint32(r.UpTo(limit.MaxCount)), AgeMs: uint32(r.Uint()),
			Force: r.Bool(), ByRule: r.Bool(), Limits: p.readLimits(r), Siblings: p.readLimits(r),
		})
	}
	return counts
}

func appendLimits(out []byte, limits []limit.Limit) []byte {
	out = wire.Append(out, uint64(len(limits)))
	for i := range limits {
		out = limits[i].AppendBinary(out)
	}
	return out
}

func (p *plan) readLimits(r *wire.Reader) []limit.Limit {
	first := len(p.limits)
	for range r.Below(maxLimitsOfCount + 1) {
		p.limits = append(p.limits, limit.ReadBinary(r))
	}
	return p.limits[first:]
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
	out = s.appendCharges(wire.AppendBytes(wire.Append(out, uint64(s.shadowDenied+1)), s.note))
	if s.shadowDenied >= 0 {
		out = s.shadowRow.AppendBinary(out)
	}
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
	s.ok, s.repeat, s.unheld, s.shadowDenied = r.Bool(), r.Bool(), r.Bool(), r.Below(len(s.shadows)+1)-1
	s.note = append(s.note, r.Bytes()...)
	s.readCharges(&r)
	if s.shadowDenied >= 0 {
		s.shadowRow = limit.ReadRow(&r)
	}
	for r.More() {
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
