package limit

import (
	"math"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/period"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// The bits of a limit's flags.
const (
	callsBit = 1 << iota
	softBit
	namedBit
)

// AppendBinary appends a form of the limit that means the same in every process.
func (l *Limit) AppendBinary(dst []byte) []byte {
	named := l.Unit != Unit{}
	dst = wire.Append(dst, uint64(l.Kind), uint64(l.Max), bitIf(l.Calls, callsBit)|bitIf(l.Soft, softBit)|bitIf(named, namedBit))
	if named {
		dst = wire.AppendBytes(dst, l.Unit.String())
	}
	if l.Kind == Period {
		return l.Calendar.AppendBinary(dst)
	}
	return wire.Append(dst, uint64(l.WindowMs), uint64(l.Burst), uint64(l.LockoutMs))
}

// ReadBinary is the inverse of AppendBinary. A limit that is out of bounds fails the reader.
func ReadBinary(fields *wire.Reader) (l Limit) {
	l.Kind, l.Max = Kind(fields.Below(len(counters))), fields.UpTo(liftedMax)
	flags := fields.Uint()
	if l.Calls, l.Soft = flags&callsBit != 0, flags&softBit != 0; flags&namedBit != 0 {
		name := fields.Bytes()
		l.Unit = UnitOf(unsafe.String(unsafe.SliceData(name), len(name))) // which copies a name that is new
	}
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

// AppendBinary appends a form of the id that means the same in every process.
func (id *ID) AppendBinary(dst []byte) []byte {
	dst = wire.Append(AppendKey(dst, &id.Key), id.Fingerprint, uint64(id.HoldMs), uint64(id.Use), uint64(id.Attempt))
	dst = wire.AppendBool(wire.AppendBool(wire.Append(dst, uint64(id.LateMs)), id.Reserved), id.Forced)
	return wire.AppendBytes(dst, id.Note)
}

// ReadBinary is the inverse of AppendBinary. The id borrows from the fields.
func (id *ID) ReadBinary(fields *wire.Reader, table *ringbuf.Table) {
	id.Key, id.Fingerprint = ReadKey(fields, table), fields.Uint()
	id.HoldMs, id.Use, id.Attempt = uint32(fields.Uint()), uint32(fields.Uint()), uint32(fields.Uint())
	id.LateMs, id.Reserved, id.Forced, id.Note = fields.UpTo(NeverReused), fields.Bool(), fields.Bool(), fields.Bytes()
}

// AppendBinary appends what a call's other slots need of a settlement.
func (s *Settlement) AppendBinary(dst []byte) []byte {
	return wire.Append(wire.AppendBool(s.Final.append(dst), s.Admitted), uint64(s.AgeMs), uint64(s.LeftMs))
}

// ReadBinary is the inverse of AppendBinary.
func (s *Settlement) ReadBinary(fields *wire.Reader) {
	s.Final, s.Admitted, s.AgeMs, s.LeftMs = readFinal(fields), fields.Bool(), fields.UpTo(MaxAgeMs), fields.UpTo(MaxAgeMs)
}
