package limits

import (
	"encoding/binary"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A decisionWriter writes the six integers of a reply. By general-purpose formatting they would cost a quarter
// of a decision. Most are the same as in the reply before, so it keeps their text.
type decisionWriter struct {
	fields [5]field
}

// textBytes holds a reply, whose offsets are below 128, and an overrun.
const textBytes = 128 + 16

// A field is a number below command.MaxDigits and its text. The zero value matches no number.
type field struct {
	successor int64
	digits    command.Digits
}

// set reports whether the field can hold n.
func (f *field) set(n int64) bool { return f.successor == n+1 && n >= 0 || f.format(n) }

func (f *field) format(n int64) bool {
	if uint64(n) >= command.MaxDigits {
		return false
	}
	f.successor = n + 1
	f.digits.Set(uint64(n))
	return true
}

// put writes the digits and the start of the next integer, and may overrun them.
func (f *field) put(text *[textBytes]byte, at int) int {
	binary.LittleEndian.PutUint64(text[at&127:], f.digits.First)
	binary.LittleEndian.PutUint64(text[at&127+8:], f.digits.Second)
	at += f.digits.Length
	binary.LittleEndian.PutUint32(text[at&127:], '\r'|'\n'<<8|':'<<16)
	return at + 3
}

// append starts an array of 6 or 7 elements.
func (w *decisionWriter) append(out []byte, d *limit.Decision, elements int) []byte {
	f := &w.fields
	if !f[0].set(d.Limit) || !f[1].set(d.Remaining) || !f[2].set(d.RetryMs) || !f[3].set(d.ResetMs) || !f[4].set(d.WindowMs) {
		return appendAnyDecision(out, d, elements)
	}
	start := len(out)
	out = slices.Grow(out, textBytes)
	text := (*[textBytes]byte)(out[start : start+textBytes])
	at := copy(text[:], "*6\r\n:0\r\n:")
	if text[1] = '0' + byte(elements); d.Allowed {
		text[5] = '1'
	}
	at = f[4].put(text, f[3].put(text, f[2].put(text, f[1].put(text, f[0].put(text, at)))))
	return out[:start+at-1]
}

func appendAnyDecision(out []byte, d *limit.Decision, elements int) []byte {
	r := command.Reply{Out: out}
	r.Array(elements)
	r.Bool(d.Allowed)
	for _, n := range [...]int64{d.Limit, d.Remaining, d.RetryMs, d.ResetMs, d.WindowMs} {
		r.Int(n)
	}
	return r.Out
}
