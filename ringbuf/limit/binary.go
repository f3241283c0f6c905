package limit

import (
	"math"
	"slices"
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
	dst = wire.Append(dst, uint64(l.Kind), uint64(l.Max), wire.Flag(l.Calls, callsBit)|wire.Flag(l.Soft, softBit)|wire.Flag(named, namedBit))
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

// AppendList appends the number of some limits, and then each.
func AppendList(dst []byte, limits []Limit) []byte {
	dst = wire.Append(dst, uint64(len(limits)))
	for i := range limits {
		dst = limits[i].AppendBinary(dst)
	}
	return dst
}

// maxLimitsOfPair is for a count that every pair of a call reaches, with the limits that overrides have lifted.
const maxLimitsOfPair = 2 * MaxPairs * MaxLimits

// ReadList appends to limits what AppendList wrote.
func ReadList(limits []Limit, fields *wire.Reader) []Limit {
	for range fields.Below(maxLimitsOfPair + 1) {
		limits = append(limits, ReadBinary(fields))
	}
	return limits
}

// AppendBinary appends a form of the row that means the same in every process.
func (r *Row) AppendBinary(dst []byte) []byte { return r.appendAnswer(r.Limit.AppendBinary(dst)) }

func (r *Row) appendAnswer(dst []byte) []byte {
	dst = wire.AppendBool(wire.AppendBool(dst, r.Allowed), r.Delayed)
	return wire.Append(dst, uint64(r.Pair), uint64(r.Remaining), uint64(r.RetryMs), uint64(r.ResetMs), uint64(r.WindowMs))
}

// ReadRow is the inverse of Row.AppendBinary.
func ReadRow(fields *wire.Reader) Row {
	r := Row{Limit: ReadBinary(fields)}
	r.readAnswer(fields)
	r.Capacity = r.Limit.Capacity()
	return r
}

func (r *Row) readAnswer(fields *wire.Reader) {
	r.Allowed, r.Delayed, r.Pair, r.Remaining = fields.Bool(), fields.Bool(), fields.Below(math.MaxInt32), int64(fields.Uint())
	r.RetryMs, r.ResetMs, r.WindowMs = int64(fields.Uint()), int64(fields.Uint()), int64(fields.Uint())
}

// AppendAmong is AppendBinary for a reader that has the call's pairs. It names a limit of theirs by its place.
func (r *Row) AppendAmong(dst []byte, pairs []Pair) []byte {
	place := -1
	if r.Pair < len(pairs) {
		place = slices.Index(pairs[r.Pair].Limits, r.Limit)
	}
	if dst = wire.Append(r.appendAnswer(dst), uint64(place+1)); place < 0 {
		return r.Limit.AppendBinary(dst)
	}
	return dst
}

// ReadAmong is the inverse of AppendAmong.
func (r *Row) ReadAmong(fields *wire.Reader, pairs []Pair) {
	r.readAnswer(fields)
	switch place := fields.Below(math.MaxInt32) - 1; {
	case place < 0:
		r.Limit = ReadBinary(fields)
	case r.Pair < len(pairs) && place < len(pairs[r.Pair].Limits):
		r.Limit = pairs[r.Pair].Limits[place]
	default:
		fields.Fail()
	}
	r.Capacity = r.Limit.Capacity()
}

// AppendBinary appends a form of the id that means the same in every process.
func (id *ID) AppendBinary(dst []byte) []byte {
	dst = wire.Append(AppendKey(dst, &id.Key), id.Fingerprint, uint64(id.HoldMs), uint64(id.Use), uint64(id.Attempt))
	dst = wire.AppendBool(wire.AppendBool(wire.Append(dst, uint64(id.LateMs)), id.Reserved), id.Forced)
	dst = wire.AppendBool(dst, id.Billed)
	return wire.AppendBytes(dst, id.Note)
}

// ReadBinary is the inverse of AppendBinary. The id borrows from the fields.
func (id *ID) ReadBinary(fields *wire.Reader, table *ringbuf.Table) {
	id.Key, id.Fingerprint = ReadKey(fields, table), fields.Uint()
	id.HoldMs, id.Use, id.Attempt = uint32(fields.Uint()), uint32(fields.Uint()), uint32(fields.Uint())
	id.LateMs, id.Reserved, id.Forced = fields.UpTo(NeverReused), fields.Bool(), fields.Bool()
	id.Billed, id.Note = fields.Bool(), fields.Bytes()
}

// AppendBinary appends what a call's other slots need of a settlement.
func (s *Settlement) AppendBinary(dst []byte) []byte {
	return wire.Append(wire.AppendBool(wire.AppendBool(s.Final.append(dst), s.Admitted), s.Billed), uint64(s.AgeMs), uint64(s.LeftMs))
}

// ReadBinary is the inverse of AppendBinary.
func (s *Settlement) ReadBinary(fields *wire.Reader) {
	s.Final, s.Admitted, s.Billed = readFinal(fields), fields.Bool(), fields.Bool()
	s.AgeMs, s.LeftMs = fields.UpTo(MaxAgeMs), fields.UpTo(MaxAgeMs)
}
