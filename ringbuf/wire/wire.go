// Package wire reads and writes the varints and byte strings of which peer messages and the snapshot file are made.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed is the error of a Reader that ran out of bytes or met a number out of range.
var ErrMalformed = errors.New("malformed message")

// Append adds numbers to dst.
func Append(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

// AppendInt adds a signed number to dst.
func AppendInt(dst []byte, n int64) []byte { return binary.AppendVarint(dst, n) }

// AppendBytes adds a byte string to dst.
func AppendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// A Reader takes a message apart. After an error it returns zeros, so a caller checks Err once, before acting.
type Reader struct {
	rest []byte
	bad  bool
}

// NewReader reads from message, which the results borrow.
func NewReader(message []byte) Reader { return Reader{rest: message} }

// More reports whether there is anything left to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.rest }

// Err reports whether every read so far was whole and in range.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// Uint reads a number.
func (r *Reader) Uint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		n := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		*r = Reader{bad: true}
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Int reads a signed number.
func (r *Reader) Int() int64 {
	zigzag := r.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Below reads a number that must be less than bound.
func (r *Reader) Below(bound int) int {
	n := r.Uint()
	if n >= uint64(bound) {
		*r = Reader{bad: true}
		return 0
	}
	return int(n)
}

// Bytes reads a byte string.
func (r *Reader) Bytes() []byte {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		*r = Reader{bad: true}
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// UpTo reads a number from 0 to most.
func (r *Reader) UpTo(most int64) int64 {
	n := r.Uint()
	if most < 0 || n > uint64(most) {
		*r = Reader{bad: true}
		return 0
	}
	return int64(n)
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.Below(2) == 1 }

// AppendBool adds a truth value to dst.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// Fail is for a caller that has read something which makes no sense.
func (r *Reader) Fail() { *r = Reader{bad: true} }
