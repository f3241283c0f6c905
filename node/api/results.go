package api

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ringlimit/ringlimit/node/command"
)

// stepBytes is how much RESP is turned into JSON at a time. It can grow sixfold.
const stepBytes = 4 << 10

// results writes a session's replies as Upstash's JSON while they come, so that a long one is never held whole.
type results struct {
	x        *exchange
	form     form
	inBase64 bool
	preamble int   // lines that come before a transaction's results: of MULTI, of each command, and the start of EXEC's
	left     int   // results yet to end
	err      error // in place of all results
	lost     error // of writing to the client

	pending  []byte // RESP that cannot be written until more has come
	open     []int  // for each array that has begun, the elements yet to end
	inString bool
	textLeft int // bytes of that string
}

func newResults(x *exchange, f form, commands int) *results {
	r := &results{x: x, form: f, left: commands, inBase64: strings.EqualFold(x.r.Header.Get("Upstash-Encoding"), "base64")}
	if f == transaction {
		r.preamble = commands + 2
	}
	if f != single {
		r.put("[")
	}
	return r
}

func (r *results) finish() error {
	if r.err == nil && (r.left > 0 || r.preamble > 0) {
		return errCutShort
	}
	if r.form != single {
		r.put("]")
	}
	return cmp.Or(r.err, r.lost)
}

func (r *results) put(text string) { r.x.out = append(r.x.out, text...) }

func (r *results) Write(piece []byte) (int, error) {
	for step := range slices.Chunk(piece, stepBytes) {
		if r.lost != nil {
			break
		}
		if len(r.pending) > 0 {
			r.pending = append(r.pending, step...)
			step = r.pending
		}
		for used := r.next(step); used > 0; used = r.next(step) {
			step = step[used:]
		}
		r.pending = append(r.pending[:0], step...)
		r.lost = r.x.flushIfFull()
	}
	return len(piece), r.lost
}

// next writes what it can of the start of in, and returns how many bytes that was.
func (r *results) next(in []byte) (used int) {
	if r.inString {
		return r.text(in)
	}
	end := bytes.IndexByte(in, '\n')
	if end < 0 {
		return 0
	}
	kind, rest := in[0], in[1:end-1]
	if r.preamble > 0 {
		r.preamble--
	} else if kind != '-' || r.form != single || len(r.open) > 0 {
		r.value(kind, rest)
		return end + 1
	}
	if kind == '-' && r.err == nil { // the first says why EXEC was refused
		r.err = errors.New(string(rest))
	}
	return end + 1
}

// value takes the first line of one.
func (r *results) value(kind byte, rest []byte) {
	if kind == '-' {
		r.x.out = appendError(r.x.out, string(rest))
		r.endValue("")
		return
	}
	if len(r.open) == 0 {
		r.put(`{"result":`)
	}
	switch size, _ := command.ParseInt(rest); {
	case kind == ':':
		r.x.out = append(r.x.out, rest...)
	case kind == '+' && len(r.open) == 0 && string(rest) == "OK": // the one string that Upstash never encodes
		r.put(`"OK"`)
	case kind == '+':
		r.put(`"`)
		r.putText(rest)
		r.put(`"`)
	case size < 0:
		r.put("null")
	case kind == '$':
		r.put(`"`)
		r.inString, r.textLeft = true, int(size)
		return
	case size > 0:
		r.put("[")
		r.open = append(r.open, int(size))
		return
	default:
		r.put("[]")
	}
	r.endValue("}")
}

// endValue closes the arrays that a value completes. If it completes a result, that ends with closing.
func (r *results) endValue(closing string) {
	for last := len(r.open) - 1; last >= 0; last-- {
		if r.open[last]--; r.open[last] > 0 {
			r.put(",")
			return
		}
		r.put("]")
		r.open, closing = r.open[:last], "}"
	}
	r.put(closing)
	if r.left--; r.left > 0 {
		r.put(",")
	}
}

// text takes some of a string. It stops only between characters, or between base64's groups of three bytes.
func (r *results) text(in []byte) (used int) {
	if used = r.textLeft; len(in) >= used+len(crlf) {
		r.putText(in[:used])
		r.put(`"`)
		r.inString = false
		r.endValue("}")
		return used + len(crlf)
	}
	used = max(min(used, len(in)-1), 0)
	if r.inBase64 {
		used -= used % 3
	} else {
		used = startOfCharacter(in, used)
	}
	r.putText(in[:used])
	r.textLeft -= used
	return used
}

// startOfCharacter is at, or where a character that spans it begins.
func startOfCharacter(text []byte, at int) int {
	for i := at; i > at-utf8.UTFMax; i-- {
		if i == 0 || utf8.RuneStart(text[i]) {
			return i
		}
	}
	return at
}

// putText writes what goes between a string's quotes.
func (r *results) putText(text []byte) {
	if r.inBase64 {
		r.x.out = base64.StdEncoding.AppendEncode(r.x.out, text)
		return
	}
	start := len(r.x.out)
	quoted := appendString(r.x.out, text)
	r.x.out = slices.Delete(quoted[:len(quoted)-1], start, start+1)
}
