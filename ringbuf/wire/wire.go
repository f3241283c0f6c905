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
	message []byte
	at      int
	bad     bool
}

// NewReader reads from message, which the results borrow.
func NewReader(message []byte) Reader { return Reader{message: message} }

// More reports whether there is anything left to read.
func (r *Reader) More() bool { return r.at < len(r.message) }

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.message[r.at:] }

// Err reports whether every read so far was whole and in range.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// Uint reads a number.
func (r *Reader) Uint() uint64 {
	if at := uint(r.at); at < uint(len(r.message)) && r.message[at] < 0x80 {
		r.at++
		return uint64(r.message[at])
	}
	n, size := binary.Uvarint(r.Rest())
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.at += size
	return n
}

// AppendWord adds a number that looks random, which is shorter and quicker in eight bytes.
func AppendWord(dst []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(dst, n) }

// Word reads what AppendWord wrote.
func (r *Reader) Word() uint64 {
	if len(r.Rest()) < 8 {
		r.Fail()
		return 0
	}
	r.at += 8
	return binary.LittleEndian.Uint64(r.message[r.at-8:])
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
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads a byte string.
func (r *Reader) Bytes() []byte {
	n := r.Uint()
	rest := r.Rest()
	if n > uint64(len(rest)) {
		r.Fail()
		return nil
	}
	r.at += int(n)
	return rest[:n:n]
}

// UpTo reads a number from 0 to most.
func (r *Reader) UpTo(most int64) int64 {
	n := r.Uint()
	if most < 0 || n > uint64(most) {
		r.Fail()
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

// Flag is a bit of a number that holds several truth values, or 0 if its own is false.
func Flag(on bool, bit uint64) uint64 {
	if on {
		return bit
	}
	return 0
}
