package limit

import (
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A ledger lists what a call was charged, so that any later primary can revise it. It is the origin and the id of the
// call's holds; then each pair, with the number of its limits, and each limit with where its charge lies.

func startLedger(ledger []byte, origin, holdID uint64) []byte {
	return wire.Append(ledger, origin, holdID)
}

func appendPair(ledger []byte, p *Pair, limits int) []byte {
	return wire.Append(p.appendHead(ledger), uint64(limits))
}

func appendCharge(ledger []byte, l *Limit, ch *charge) []byte {
	return ch.appendPlace(l.AppendBinary(ledger))
}

// AppendBills appends a ledger of the calendar counts that some pairs will charge, or nothing if there are none.
// It lets a shard that has lost the call's receipt settle the call.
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
			dst = startLedger(dst, 0, 0)
		}
		dst = appendPair(dst, &pairs[i], len(limits))
		for j := range limits {
			dst = appendCharge(dst, &limits[j], &charge{})
		}
	}
	return dst
}

func isPeriod(l Limit) bool { return l.Kind == Period }

// A ledgerWalk goes through a ledger, count by count. It is for one goroutine at a time.
type ledgerWalk struct {
	pair    Pair
	charges []charge // one for each of the pair's limits
	record  ringbuf.Record
}

// each visits every count of a ledger, with the charge that it got at a time. The walk has its pair and record.
func (w *ledgerWalk) each(s *ringbuf.Shard, ledger []byte, timeMs int64, visit func(l *Limit, ch *charge)) {
	fields := wire.NewReader(ledger)
	common := charge{origin: fields.Uint(), holdID: fields.Uint(), timeMs: timeMs}
	for fields.More() {
		w.readPair(&fields, s.Table(), common)
		if fields.Err() != nil {
			return
		}
		w.record = s.Open(&w.pair.Key)
		for i := range w.pair.Limits {
			if !sharesCount(w.pair.Limits, i) {
				visit(&w.pair.Limits[i], &w.charges[i])
			}
		}
	}
}

func (w *ledgerWalk) readPair(fields *wire.Reader, table *ringbuf.Table, ch charge) {
	p := &w.pair
	p.Limits, w.charges = p.Limits[:0], w.charges[:0]
	p.readHead(fields, table)
	for left := fields.Below(math.MaxUint16); left > 0 && fields.Err() == nil; left-- {
		l := ReadBinary(fields)
		ch.amount = l.amount(p)
		ch.readPlace(fields)
		p.Limits, w.charges = append(p.Limits, l), append(w.charges, ch)
	}
}
