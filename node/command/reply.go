package command

import (
	"strconv"

	"github.com/tidwall/redcon"
)

// MaxReplyBytes bounds the reply to a keyed command, or the replies of a transaction.
const MaxReplyBytes = 12 << 20

// A Reply appends replies to Out, in the protocol that the client chose.
type Reply struct {
	Out   []byte
	RESP3 bool
}

// OK appends the simple string OK.
func (r *Reply) OK() { r.Out = append(r.Out, "+OK\r\n"...) }

// Simple appends a simple string. Line ends in it become spaces.
func (r *Reply) Simple(text string) { r.Out = redcon.AppendString(r.Out, text) }

// Error appends an error whose text starts with a Redis error code.
func (r *Reply) Error(err error) { r.Out = redcon.AppendError(r.Out, err.Error()) }

// Int appends an integer.
func (r *Reply) Int(n int64) {
	switch {
	case n == -1:
		r.Out = append(r.Out, ":-1\r\n"...)
	case uint64(n) < 10:
		r.Out = append(r.Out, ':', '0'+byte(n), '\r', '\n')
	case uint64(n) < 1e16:
		r.Out = append(appendDigits(append(r.Out, ':'), uint64(n)), "\r\n"...)
	default:
		r.Out = redcon.AppendInt(r.Out, n)
	}
}

// Bool appends 1 or 0.
func (r *Reply) Bool(b bool) {
	if b {
		r.Out = append(r.Out, ":1\r\n"...)
	} else {
		r.Out = append(r.Out, ":0\r\n"...)
	}
}

// Bulk appends a string.
func (r *Reply) Bulk(text []byte) { r.Out = redcon.AppendBulk(r.Out, text) }

// Texts appends a string for each of its arguments.
func (r *Reply) Texts(texts ...string) {
	for _, text := range texts {
		r.Out = redcon.AppendBulkString(r.Out, text)
	}
}

// Array starts an array. Its elements follow.
func (r *Reply) Array(length int) { r.Out = redcon.AppendArray(r.Out, length) }

// Map starts a map, which RESP2 writes as a flat array. Each key and its value follow.
func (r *Reply) Map(length int) {
	if r.RESP3 {
		r.Out = append(strconv.AppendInt(append(r.Out, '%'), int64(length), 10), "\r\n"...)
	} else {
		r.Array(2 * length)
	}
}

// Set starts a set, which RESP2 writes as an array.
func (r *Reply) Set(length int) {
	start := len(r.Out)
	r.Array(length)
	if r.RESP3 {
		r.Out[start] = '~'
	}
}

// NullArray appends the reply that stands for no array.
func (r *Reply) NullArray() {
	if r.RESP3 {
		r.Null()
	} else {
		r.Array(-1)
	}
}

// Null appends the reply that stands for nothing.
func (r *Reply) Null() {
	if r.RESP3 {
		r.Out = append(r.Out, "_\r\n"...)
	} else {
		r.Out = redcon.AppendNull(r.Out)
	}
}

// Double appends a number's text, as RESP3's type for it or as a string.
func (r *Reply) Double(text []byte) {
	if r.RESP3 {
		r.Out = append(append(append(r.Out, ','), text...), "\r\n"...)
	} else {
		r.Bulk(text)
	}
}

// ReplyOK is the handler of a command that is accepted and does nothing.
func ReplyOK(c *Call) error {
	c.OK()
	return nil
}
