package limit

import (
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/hold"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/window"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A ledger lists what an allowed call was charged, so that any later primary can give it back. It is the origin and
// the id of the call's holds; then for each pair its key, cost, number of limits, flags and siblings, and each limit
// with where its charge lies.

// AppendKey appends a key's kind and names.
func AppendKey(dst []byte, key *ringbuf.Key) []byte {
	return wire.AppendBytes(wire.AppendBytes(append(dst, byte(key.Kind)), key.User), key.Service)
}

// ReadKey is the inverse of AppendKey.
func ReadKey(fields *wire.Reader, table *ringbuf.Table) ringbuf.Key {
	kind, user, service := ringbuf.Kind(fields.Below(int(ringbuf.Receipt)+1)), fields.Bytes(), fields.Bytes()
	if max(len(user), len(service)) > op.MaxKeyBytes {
		fields.Fail()
	}
	return table.Key(kind, user, service)
}

func appendPair(ledger []byte, p *Pair) []byte {
	ledger = wire.Append(AppendKey(ledger, &p.Key), uint64(p.Cost), uint64(len(p.Limits)))
	ledger = wire.Append(wire.AppendBool(wire.AppendBool(ledger, p.Force), p.ByRule), uint64(len(p.Siblings)))
	for i := range p.Siblings {
		ledger = wire.AppendBool(wire.Append(ledger, uint64(p.Siblings[i].WindowMs)), p.Siblings[i].Calls)
	}
	return ledger
}

func appendCharge(ledger []byte, l *Limit, ch *charge) []byte {
	if ledger = l.AppendBinary(ledger); l.Kind == Window || l.Kind == Period {
		ledger = wire.Append(ledger, uint64(ch.id), uint64(ch.at.Charged), uint64(ch.at.GivenBack))
	}
	return ledger
}

// A ledgerWalk goes through a ledger, count by count. It is for one goroutine at a time.
type ledgerWalk struct {
	pair    Pair
	charges []charge // one for each of the pair's limits
	record  ringbuf.Record
	charge  *charge // the one being visited
	row     Row
}

// each visits every count of a ledger, with the charge that it got at a time.
func (w *ledgerWalk) each(s *ringbuf.Shard, ledger []byte, timeMs int64, visit func(l *Limit)) {
	fields := wire.NewReader(ledger)
	common := charge{origin: fields.Uint(), holdID: fields.Uint(), timeMs: timeMs}
	for fields.More() {
		w.readPair(&fields, s.Table(), common)
		if fields.Err() != nil {
			return
		}
		w.record = s.Open(&w.pair.Key)
		if w.pair.ByRule && !hasOnlyOwnWindows(&w.record, &w.pair) {
			w.addHeirs(common)
		}
		for i := range w.pair.Limits {
			if !sharesCount(w.pair.Limits, i) {
				w.charge = &w.charges[i]
				visit(&w.pair.Limits[i])
			}
		}
	}
}

func (w *ledgerWalk) readPair(fields *wire.Reader, table *ringbuf.Table, ch charge) {
	p := &w.pair
	p.Limits, p.Siblings, w.charges = p.Limits[:0], p.Siblings[:0], w.charges[:0]
	p.Key, p.Cost = ReadKey(fields, table), uint32(fields.UpTo(MaxCount))
	limits := fields.Below(math.MaxUint16)
	p.Force, p.ByRule = fields.Bool(), fields.Bool()
	for range fields.Below(math.MaxUint8) {
		p.Siblings = append(p.Siblings, Limit{WindowMs: uint32(fields.UpTo(MaxWindowMs)), Calls: fields.Bool()})
	}
	for i := 0; i < limits && fields.Err() == nil; i++ {
		l := ReadBinary(fields)
		ch.amount, ch.owner = l.amount(p.Cost), p.owner()
		if l.Kind == Window || l.Kind == Period {
			ch.id, ch.at.Charged, ch.at.GivenBack = uint32(fields.Uint()), int64(fields.Uint()), int64(fields.Uint())
		}
		p.Limits, w.charges = append(p.Limits, l), append(w.charges, ch)
	}
}

// addHeirs follows a change of rules since the call: the windows that have replaced its own have inherited its charge.
// Its own may have lapsed since. If no heir has anything on record, its own stays the rule's, for the next to inherit from.
func (w *ledgerWalk) addHeirs(ch charge) {
	held, p := heldWindows(nil, &w.record), &w.pair
	own := len(p.Limits)
	for i, old := range p.Limits {
		at := indexOf(held, old.window())
		if old.Kind != Window || at >= 0 && held[at].owner == window.Rule {
			continue
		}
		for _, heir := range held {
			if heir.Type == old.window().Type && p.replaces(heir) {
				ch.amount, ch.owner = w.charges[i].amount, window.Rule
				p.Limits = append(p.Limits, Limit{Max: old.Max, WindowMs: heir.WindowMs, Calls: old.Calls})
				w.charges = append(w.charges, ch)
			}
		}
		if slices.ContainsFunc(p.Limits[own:], func(heir Limit) bool { return heir.Calls == old.Calls }) {
			w.charges[i].owner = window.Retired
		}
	}
}

// undo gives the whole of a charge back. Without it, no call would have been denied since, so a lockout ends too.
func (w *ledgerWalk) undo(l *Limit) {
	if w.charge.amount == 0 {
		return
	}
	counters[l.Kind].giveBack(&w.record, l, w.charge)
	if l.LockoutMs > 0 {
		l.lockout(&w.record).LiftIfSince(&w.record, w.charge.timeMs)
	}
}

// maxUndoMs is the longest that an Undo can follow its call. The call's time may be another node's, so it is not trusted further.
const maxUndoMs = 15_000

// appendUndoHead appends what comes before the ledger in Charges: the time, and the key of any receipt.
func (c *Call) appendUndoHead(dst []byte, nowMs int64) []byte {
	if dst = wire.AppendBool(wire.Append(dst, uint64(nowMs)), c.hasID()); c.hasID() {
		dst = AppendKey(dst, &c.ID.Key)
	}
	return dst
}

// Undo takes back an allowed call, given its Charges, because a limit elsewhere has denied it.
// Its pairs that have Force keep their costs.
//
// A call with an ID and its repeats share one charge, and any of them may yet be allowed elsewhere. So only the last
// of them to be undone gives it back, as any settlement has left it.
func Undo(s *ringbuf.Shard, charges []byte) {
	fields := wire.NewReader(charges)
	timeMs := int64(fields.Uint())
	if timeMs > s.Now() || timeMs < s.Now()-maxUndoMs {
		timeMs = s.Now()
	}
	c := calls.Get().(*Call)
	defer calls.Put(c)
	w := &c.walk
	receipt, found := hold.Receipt{}, false
	if fields.Bool() {
		w.pair.Key = ReadKey(&fields, s.Table())
		receipt, found = c.loadReceipt(s, &w.pair.Key)
	}
	first := readDetails(receipt.Details)
	undo := func(l *Limit) {
		if w.pair.Force && l.Kind != Concurrent {
			return
		}
		if receipt.Settled {
			w.unsettle(l, first.cost, s.Now()-receipt.ChargedAtMs-first.settledAfterMs)
		}
		w.undo(l)
	}
	switch {
	case !found:
		w.each(s, fields.Rest(), timeMs, undo)
	case receipt.Repeats > 0:
		hold.CountRepeat(&c.record, -1)
	default:
		hold.DropReceipt(&c.record)
		w.each(s, first.ledger, receipt.ChargedAtMs, undo)
	}
}
