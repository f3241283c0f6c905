package limit

import (
	"math"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/hold"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A ledger lists what an allowed call was charged, so that any later primary can give it back. It is the origin and
// the id of the call's holds; then for each pair its key, cost, flags and number of limits, and each limit with where
// its charge lies.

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
	return wire.AppendBool(wire.AppendBool(ledger, p.Force), p.ByRule)
}

func appendCharge(ledger []byte, l *Limit, ch *charge) []byte {
	if ledger = l.AppendBinary(ledger); l.Kind == Window || l.Kind == Period {
		ledger = wire.Append(ledger, uint64(ch.id), uint64(ch.at.Charged), uint64(ch.at.GivenBack))
	}
	return ledger
}

// A ledgerWalk goes through a ledger, count by count. It is for one goroutine at a time.
type ledgerWalk struct {
	pair   Pair // without its limits
	limits [2]Limit
	record ringbuf.Record
	charge charge
	row    Row
}

// each visits every count of a ledger, with the charge that it got at a time.
func (w *ledgerWalk) each(s *ringbuf.Shard, ledger []byte, timeMs int64, visit func(l *Limit)) {
	fields, ch := wire.NewReader(ledger), &w.charge
	origin, holdID := fields.Uint(), fields.Uint()
	for fields.More() {
		w.pair = Pair{Key: ReadKey(&fields, s.Table()), Cost: uint32(fields.UpTo(MaxCount))}
		limits := fields.Below(math.MaxUint16)
		w.pair.Force, w.pair.ByRule = fields.Bool(), fields.Bool()
		if fields.Err() != nil {
			return
		}
		w.record, w.limits = s.Open(&w.pair.Key), [2]Limit{}
		for range limits {
			w.limits[0], w.limits[1] = w.limits[1], ReadBinary(&fields)
			l := &w.limits[1]
			*ch = charge{amount: l.amount(w.pair.Cost), owner: w.pair.owner(), holdID: holdID, origin: origin, timeMs: timeMs}
			if l.Kind == Window || l.Kind == Period {
				ch.id, ch.at.Charged, ch.at.GivenBack = uint32(fields.Uint()), int64(fields.Uint()), int64(fields.Uint())
			}
			if fields.Err() == nil && !sharesCount(w.limits[:], 1) {
				visit(l)
			}
		}
	}
}

// undo gives the whole of a charge back. Without it, no call would have been denied since, so a lockout ends too.
func (w *ledgerWalk) undo(l *Limit) {
	if w.charge.amount == 0 {
		return
	}
	counters[l.Kind].giveBack(&w.record, l, &w.charge)
	if l.LockoutMs > 0 {
		l.lockout(&w.record).LiftIfSince(&w.record, w.charge.timeMs)
	}
}

// maxUndoMs is the longest that an Undo can follow its call. The call's time may be another node's, so it is not trusted further.
const maxUndoMs = 15_000

func (c *Call) appendCharges(dst []byte, nowMs int64) []byte {
	if dst = wire.AppendBool(wire.Append(dst, uint64(nowMs)), c.hasID()); c.hasID() {
		dst = AppendKey(dst, &c.ID.Key)
	}
	return append(dst, c.ledger...)
}

// Undo takes back an allowed call, given its Charges, because a limit elsewhere has denied it.
// Its pairs that have Force keep their costs.
func Undo(s *ringbuf.Shard, charges []byte) {
	fields := wire.NewReader(charges)
	timeMs := int64(fields.Uint())
	if timeMs > s.Now() || timeMs < s.Now()-maxUndoMs {
		timeMs = s.Now()
	}
	c := calls.Get().(*Call)
	defer calls.Put(c)
	w := &c.walk
	if fields.Bool() {
		w.pair.Key = ReadKey(&fields, s.Table())
		w.record = s.Open(&w.pair.Key)
		hold.DropReceipt(&w.record)
	}
	w.each(s, fields.Rest(), timeMs, func(l *Limit) {
		if !w.pair.Force || l.Kind == Concurrent {
			w.undo(l)
		}
	})
}
