package limit

import (
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/bucket"
	"github.com/ringlimit/ringlimit/ringbuf/op"
)

type buckets struct{}

func (l *Limit) bucket() bucket.Bucket {
	if l.Calls {
		return bucket.Bucket{Type: op.CallBucket, WindowMs: l.WindowMs, Rate: l.Max}
	}
	return bucket.Bucket{Type: op.Bucket, WindowMs: l.WindowMs, Rate: l.Max}
}

func (buckets) entry(_ *ringbuf.Record, _ *Pair, l *Limit) (op.Type, uint32) {
	return l.bucket().Type, l.WindowMs
}

func (buckets) read(r *ringbuf.Record, _ *Pair, l *Limit, amount int64, row *Row) (waitMs int64) {
	debt, b := l.bucket().Debt(r)
	whole := b.Units(l.Capacity())
	row.Used, row.ResetMs, row.WindowMs = b.Tokens(debt), b.RepayMs(debt), l.bucket().RepayMs(whole)
	if row.Remaining = max(l.Capacity()-row.Used, 0); amount <= row.Remaining {
		return 0
	}
	return b.RepayMs(debt + b.Units(amount) - whole)
}

func (buckets) stillHolds(_ *ringbuf.Record, p *Pair, l *Limit) bool {
	return l.bucket().Left(l.amount(p), p.AgeMs) > 0
}

func (buckets) charge(r *ringbuf.Record, _ *Pair, l *Limit, ch *charge) (resetMs int64) {
	if ch.ageMs > 0 && l.bucket().Left(ch.amount, ch.ageMs) == 0 {
		return 0
	}
	taken := bucket.Charge{Tokens: ch.amount, AgeMs: ch.ageMs}
	resetMs = l.bucket().Take(r, &taken, ch.revisable, ch.worth)
	ch.id, ch.at = taken.Serial, [3]int64{taken.Before.Debt, taken.Before.Rate, taken.Before.AgeMs}
	return resetMs
}

func (buckets) revise(r *ringbuf.Record, p *Pair, l *Limit, ch *charge, v *revision) {
	if v.duplicate {
		return // of two copies of a bucket only one is kept, so it was not charged twice
	}
	v.move(r, p, l, ch, func(amount int64) bool {
		taken := bucket.Charge{Tokens: ch.amount, AgeMs: ch.ageMs, Serial: ch.id}
		taken.Before = bucket.State{Debt: ch.at[0], Rate: ch.at[1], AgeMs: ch.at[2]}
		elapsedMs := r.Now() - ch.timeMs
		return v.to == 0 && v.from == ch.amount && l.bucket().Undo(r, taken, elapsedMs) || l.bucket().GiveBack(r, taken, elapsedMs, amount)
	})
}

func (buckets) refund(r *ringbuf.Record, _ *Pair, l *Limit, amount, ageMs int64) {
	l.bucket().Refund(r, amount, ageMs)
}
