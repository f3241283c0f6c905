// Package format1 reads the keys of a snapshot of format 1, each of which is:
//
//	code    1 byte   0x20, plus the key's kind, plus 4 if it has denied a call
//	stamp   8 bytes  deadline (44 bits), user length (10), service length (10)
//	window  4 bytes  0 for a value
//	length  4 bytes  of the body
//	user, service, body
//
// Numbers are little-endian. The body is the value, or for each hit, oldest first, two uvarints: how much older it is
// than the newest, and its weight.
package format1

import (
	"encoding/binary"
	"regexp"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/value"
	"github.com/ringlimit/ringlimit/ringbuf/window"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	headerBytes = 17
	put         = 0x20
	kindMask    = 0b011
	deniedBit   = 0b100
	lengthBits  = 10
	// maxWeight is the most that a slot holds today.
	maxWeight = 1 << 48
)

// dot stands for every write of that format. It is the same on all nodes, so their copies of a count are one part.
var dot = op.Dot{Origin: 1, Batch: 1}

// throttleText is how the format marked the bucket of CL.THROTTLE.
var throttleText = regexp.MustCompile(`^bucket:1\d{6}$`)

// Convert appends to dst the ops that put the same keys.
func Convert(dst, keys []byte) ([]byte, error) {
	var w op.Writer
	for len(keys) > 0 {
		o, rest, err := cutKey(keys)
		if err != nil {
			return dst, err
		}
		dst, keys = w.Append(dst, &o), rest
	}
	return dst, nil
}

func cutKey(keys []byte) (o op.Op, rest []byte, err error) {
	if len(keys) < headerBytes || keys[0]&^(kindMask|deniedBit) != put {
		return o, nil, op.ErrMalformed
	}
	le := binary.LittleEndian
	code, stamp, rest := keys[0], le.Uint64(keys[1:]), keys[headerBytes:]
	userEnd := int64(stamp >> lengthBits % (1 << lengthBits))
	serviceEnd := userEnd + int64(stamp%(1<<lengthBits))
	bodyEnd := serviceEnd + int64(le.Uint32(keys[13:]))
	if bodyEnd > int64(len(rest)) {
		return o, nil, op.ErrMalformed
	}
	o = op.Op{
		Action: op.Put, Dot: dot, Fresh: true, Kind: code & kindMask, ID: le.Uint32(keys[9:]),
		User: rest[:userEnd], Service: rest[userEnd:serviceEnd], DeadlineMs: int64(stamp >> (2 * lengthBits)),
	}
	if code&deniedBit != 0 {
		o.Worth = uint8(ringbuf.Vital)
	}
	if body := rest[serviceEnd:bodyEnd]; ringbuf.Kind(o.Kind) == ringbuf.Value {
		o.Type, o.Body = op.Value, valueBody(body)
	} else {
		o.Type = op.Window
		o.Body, err = windowBody(body)
	}
	return o, rest[bodyEnd:], err
}

func valueBody(text []byte) []byte {
	kind := value.String
	if throttleText.Match(text) {
		kind = value.Throttle
	}
	return append([]byte{byte(kind)}, text...)
}

func windowBody(oldHits []byte) ([]byte, error) {
	var hits []byte
	var total uint64
	fields := wire.NewReader(oldHits)
	for fields.More() {
		ageMs, weight := fields.Uint(), min(fields.Uint(), maxWeight)
		hits, total = wire.Append(hits, ageMs, weight), total+weight
	}
	return append(wire.Append(nil, total, 0, 0, uint64(window.Caller)), hits...), fields.Err()
}
