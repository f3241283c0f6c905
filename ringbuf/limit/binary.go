package limit

import (
	"math"

	"github.com/ringlimit/ringlimit/ringbuf/period"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// AppendBinary appends a form of the limit that means the same in every process.
func (l *Limit) AppendBinary(dst []byte) []byte {
	dst = wire.AppendBool(wire.Append(dst, uint64(l.Kind), uint64(l.Max)), l.Calls)
	if l.Kind == Period {
		return l.Calendar.AppendBinary(dst)
	}
	return wire.Append(dst, uint64(l.WindowMs), uint64(l.Burst), uint64(l.LockoutMs))
}

// ReadBinary is the inverse of AppendBinary. A limit that is out of bounds fails the reader.
func ReadBinary(fields *wire.Reader) (l Limit) {
	l.Kind, l.Max, l.Calls = Kind(fields.Below(len(counters))), fields.UpTo(liftedMax), fields.Bool()
	var err error
	if l.Kind == Period {
		l.Calendar, err = period.ReadBinary(fields)
	} else {
		l.WindowMs, l.Burst = uint32(fields.UpTo(MaxWindowMs)), uint32(fields.UpTo(math.MaxUint32))
		l.LockoutMs = uint32(fields.UpTo(MaxWindowMs))
		err = l.check()
	}
	if err != nil {
		fields.Fail()
	}
	return l
}

// AppendBinary appends a form of the row that means the same in every process.
func (r *Row) AppendBinary(dst []byte) []byte {
	dst = wire.AppendBool(wire.AppendBool(r.Limit.AppendBinary(dst), r.Allowed), r.Delayed)
	return wire.Append(dst, uint64(r.Pair), uint64(r.Remaining), uint64(r.RetryMs), uint64(r.ResetMs), uint64(r.WindowMs))
}

// ReadRow is the inverse of Row.AppendBinary.
func ReadRow(fields *wire.Reader) Row {
	r := Row{Limit: ReadBinary(fields), Allowed: fields.Bool(), Delayed: fields.Bool()}
	r.Pair, r.Capacity, r.Remaining = fields.Below(math.MaxInt32), r.Limit.Capacity(), int64(fields.Uint())
	r.RetryMs, r.ResetMs, r.WindowMs = int64(fields.Uint()), int64(fields.Uint()), int64(fields.Uint())
	return r
}
