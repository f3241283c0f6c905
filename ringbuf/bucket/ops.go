package bucket

import (
	"math"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

func init() {
	definition := ringbuf.Type{Valid: valid, Export: export, Apply: apply, Join: join, Use: use}
	ringbuf.Register(op.Bucket, definition)
	ringbuf.Register(op.CallBucket, definition)
}

// The body of a Put, and of a Change, is the four numbers of a level and then any trail, as uvarints.
// Format 2 has only the first three.
func export(body []byte, r ringbuf.Record, e *ringbuf.Entry) []byte {
	l := levelOf(&r, e)
	body = wire.Append(body, uint64(l.earlyMs), uint64(l.rate), uint64(l.excess), uint64(l.spanMs))
	if t := trailOf(&r, e); t != nil {
		body = t.append(body)
	}
	return body
}

// decode returns a trail with no charges if there is none.
func decode(body []byte) (l level, t trail, err error) {
	fields := wire.NewReader(body)
	l.earlyMs, l.rate = fields.UpTo(ringbuf.Never), uint32(fields.UpTo(maxRate))
	l.excess = uint32(fields.UpTo(int64(l.rate) - 1))
	if fields.More() {
		l.spanMs = uint32(fields.UpTo(math.MaxUint32))
	}
	if fields.More() {
		t = readTrail(&fields)
	}
	return l, t, fields.Err()
}

func valid(o *op.Op) bool {
	_, _, err := decode(o.Body)
	return err == nil && o.ID > 0
}

func apply(r *ringbuf.Record, o *op.Op) {
	l, t, _ := decode(o.Body)
	size := levelBytes
	if t.first != t.last {
		size = trailedBytes
	}
	e, _ := r.Accept(o, size, size)
	*levelOf(r, e) = l
	if size == trailedBytes {
		*trailOf(r, e) = t
	}
}

func join(r *ringbuf.Record, e *ringbuf.Entry, o *op.Op, _ *ringbuf.History) (changed bool) {
	theirs, _, _ := decode(o.Body)
	if theirs.debt(o.DeadlineMs, r.Now(), 0) <= levelOf(r, e).debt(e.DeadlineMs(), r.Now(), 0) {
		return false
	}
	apply(r, o)
	return true
}

// use takes a bucket to have been used one token before it will be full, so that an emptier one counts as less idle.
func use(r ringbuf.Record, e *ringbuf.Entry) ringbuf.Use {
	l := levelOf(&r, e)
	leftMs, tokens := e.DeadlineMs()-r.Now(), l.debt(e.DeadlineMs(), r.Now(), 0)/int64(e.ID())
	oneTokenMs := int64(e.ID()) / int64(l.rate)
	return ringbuf.Use{LastMs: e.DeadlineMs() - l.earlyMs - oneTokenMs, SpanMs: max(leftMs, oneTokenMs), Amount: tokens}
}
