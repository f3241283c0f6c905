package limit

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A ledger lists what a call was charged, so that any later primary can revise it:
//
//	the id of the call's holds, or 0 | its places | each pair, with its limits
//
// The places say where the charge of each limit lies. They are all that charging writes down, as most calls need no
// ledger. A ledger's owner is the user that its receipt has, if any, whose name it leaves out.

func startLedger(ledger []byte, holdID uint64, places []byte) []byte {
	return wire.AppendBytes(wire.Append(ledger, holdID), places)
}

func appendPair(ledger []byte, p *Pair, limits []Limit, owner []byte) []byte {
	return AppendList(p.appendHead(ledger, owner), limits)
}

// appendLedger is for a call that has charged all its pairs, or else those that have Force.
func appendLedger(ledger []byte, holdID uint64, places []byte, pairs []Pair, all bool, owner []byte) []byte {
	ledger = startLedger(ledger, holdID, places)
	for i := range pairs {
		if p := &pairs[i]; len(p.Limits) > 0 && (all || p.Force) {
			ledger = appendPair(ledger, p, p.Limits, owner)
		}
	}
	return ledger
}

// AppendBills appends a ledger of the calendar counts that some pairs will charge, or nothing if there are none.
// It has no places, and lets a shard that has lost the call's receipt settle the call.
func AppendBills(dst []byte, pairs []Pair) []byte {
	start := len(dst)
	for i := range pairs {
		limits := pairs[i].Limits
		first := slices.IndexFunc(limits, isPeriod)
		if first < 0 {
			continue
		}
		for limits = limits[first:]; !isPeriod(limits[len(limits)-1]); {
			limits = limits[:len(limits)-1]
		}
		if len(dst) == start {
			dst = startLedger(dst, 0, nil)
		}
		dst = appendPair(dst, &pairs[i], limits, nil)
	}
	return dst
}

func isPeriod(l Limit) bool { return l.Kind == Period }

// A ledgerWalk goes through a ledger, count by count. It is for one goroutine at a time.
type ledgerWalk struct {
	pair   Pair
	charge charge
	record ringbuf.Record
}

// each visits every count of a run's ledger, with the charge that it got. The walk has its pair and record.
func (w *ledgerWalk) each(s *ringbuf.Shard, u *run, owner []byte, visit func(l *Limit, ch *charge)) {
	p, ch, fields := &w.pair, &w.charge, wire.NewReader(u.ledger)
	ch.origin, ch.holdID, ch.timeMs = u.origin, fields.Uint(), u.chargedAtMs
	for places := wire.NewReader(fields.Bytes()); fields.More(); {
		p.readHead(&fields, s.Table(), owner)
		if p.Limits = ReadList(p.Limits[:0], &fields); fields.Err() != nil {
			return
		}
		w.record = s.Open(&p.Key)
		for i := range p.Limits {
			l := &p.Limits[i]
			ch.amount = l.amount(p)
			if ch.readPlace(&places); !sharesCount(p.Limits, i) {
				visit(l, ch)
			}
		}
	}
}
