package limit

import (
	"encoding/binary"
	"math"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// upgradeReceipt converts a receipt of format 2, whose id is 0. Its body is a byte whose lowest bit says that it is
// settled; how long before its deadline it was charged, in four bytes; and then the fields that are read here.
func upgradeReceipt(o *op.Op) {
	if o.ID != 0 || o.Action == op.Put && !o.Mark && len(o.Body) < receiptHeaderBytes {
		return
	}
	if o.Action != op.Put || o.Mark {
		o.Action, o.Mark, o.ID = op.Delete, false, receiptID
		return
	}
	t := receipt{untilMs: o.DeadlineMs, settled: o.Body[0]&1 != 0, final: Unchanged, billed: true}
	u := t.begin(o.Dot.Origin, admitted)
	u.chargedAtMs = o.DeadlineMs - int64(binary.LittleEndian.Uint32(o.Body[1:]))
	fields := wire.NewReader(o.Body[receiptHeaderBytes:])
	u.note, u.use = fields.Bytes(), uint32(fields.Uint())
	cost, settledAfterMs := fields.Int(), int64(fields.Uint())
	t.fingerprint, u.rows = fields.Uint(), fields.Bytes()
	if fields.More() {
		ledger := upgradeLedger(&fields, u)
		if !t.settled { // a settlement has already changed the counts, and left no lines
			u.ledger = ledger
		}
	}
	if t.settled {
		t.settledAtMs, t.final.Cost = u.chargedAtMs+settledAfterMs, cost
		u.applied.final = t.final
	}
	if fields.Err() == nil {
		o.ID, o.Body = receiptID, t.append(nil)
	}
}

func upgradeLedger(fields *wire.Reader, u *run) []byte {
	var places, pairs []byte
	origin, holdID := fields.Uint(), fields.Uint()
	for u.origin = origin; fields.More(); {
		key := ringbuf.Key{Kind: ringbuf.Kind(fields.Uint()), User: fields.Bytes(), Service: fields.Bytes()}
		p := Pair{Key: key, Cost: fields.UpTo(MaxCount)}
		limits := fields.Below(math.MaxUint16)
		p.Force, p.ByRule = fields.Bool(), fields.Bool()
		for range 2 * fields.Below(math.MaxUint8) {
			fields.Uint() // the windows of other rules
		}
		for ; limits > 0 && fields.Err() == nil; limits-- {
			l, ch := ReadBinary(fields), charge{}
			if l.Kind == Window || l.Kind == Period {
				ch.id, ch.at[0], ch.at[1] = uint32(fields.Uint()), int64(fields.Uint()), int64(fields.Uint())
			}
			p.Limits, places = append(p.Limits, l), ch.appendPlace(places)
		}
		pairs = appendPair(pairs, &p, p.Limits, nil)
	}
	return append(startLedger(nil, holdID, places), pairs...)
}
