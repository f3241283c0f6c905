package ringbuf

import (
	"encoding/binary"
	"unsafe"
)

const (
	headerBytes = 28
	lengthBits  = 10
	lengthMask  = 1<<lengthBits - 1
	lengthsMask = 1<<(2*lengthBits) - 1

	// Never is the deadline of a value that does not expire. Every time is below it.
	Never = 1<<(64-2*lengthBits) - 1
)

// classBytes are the sizes that a record can have. 448 and 896 hold a full narrow and a full wide ring of a short key.
var classBytes = [...]int{64, 96, 128, 256, 448, 576, 896, 1184, 1792, pageBytes}

const (
	kindMask   = 0b0011
	flagDenied = 0b0100 // the key has refused a call, so it is evicted last
	flagWide   = 0b1000 // slots take eight bytes, not four
)

// A record is one window of a pair, or one value. Only classBytes[class] of it exist.
type record struct {
	stamp  uint64 // deadline, user length, service length
	next   ref    // in the bucket's chain
	hash   uint32
	window uint32 // ms; 0 for a value
	total  uint32 // a ring's summed weights, stuck at the maximum if more; a value's length
	class  uint8
	flags  uint8
	head   uint8                         // the ring's oldest slot
	n      uint8                         // the ring's slots in use; a value's uses, up to busyUses
	body   [pageBytes - headerBytes]byte // user, service, then the slots or the value
}

var _ = [1]struct{}{}[unsafe.Offsetof(record{}.body)-headerBytes]

func makeStamp(timeMs int64, key *Key) uint64 {
	return uint64(timeMs)<<(2*lengthBits) | uint64(len(key.User))<<lengthBits | uint64(len(key.Service))
}

func splitStamp(stamp uint64) (timeMs int64, userBytes, serviceBytes int) {
	return int64(stamp >> (2 * lengthBits)), int(stamp >> lengthBits & lengthMask), int(stamp & lengthMask)
}

// deadline is when the value, or the ring's newest hit, expires.
func (r *record) deadline() int64 { return int64(r.stamp >> (2 * lengthBits)) }

func (r *record) setDeadline(ms int64) { r.stamp = uint64(ms)<<(2*lengthBits) | r.stamp&lengthsMask }

func (r *record) keyBytes() int { return int(r.stamp>>lengthBits&lengthMask + r.stamp&lengthMask) }

func (r *record) kind() Kind { return Kind(r.flags & kindMask) }

// key borrows from the record.
func (r *record) key() Key {
	_, user, service := splitStamp(r.stamp)
	return Key{User: r.body[:user], Service: r.body[user : user+service], Kind: r.kind(), hash: uint64(r.hash)}
}

func (r *record) has(key *Key) bool {
	return r.hash == key.short() && r.kind() == key.Kind && r.stamp&lengthsMask == makeStamp(0, key) &&
		StartsWith(r.body[:], key.User) && StartsWith(r.body[len(key.User):], key.Service)
}

// StartsWith compares the usual short name as two words, which is quicker than a call. data is no shorter than name.
func StartsWith(data, name []byte) bool {
	le := binary.LittleEndian
	switch n := len(name); {
	case n > 16 || n < 4:
		return string(data[:n]) == string(name)
	case n >= 8:
		return le.Uint64(data) == le.Uint64(name) && le.Uint64(data[n-8:n]) == le.Uint64(name[n-8:n])
	default:
		return le.Uint32(data) == le.Uint32(name) && le.Uint32(data[n-4:n]) == le.Uint32(name[n-4:n])
	}
}

// data is the room after the key.
func (r *record) data() []byte { return r.body[r.keyBytes() : classBytes[r.class]-headerBytes] }

func classFor(keyBytes, dataBytes int) uint8 {
	class := uint8(0)
	for classBytes[class] < headerBytes+keyBytes+dataBytes {
		class++
	}
	return class
}
