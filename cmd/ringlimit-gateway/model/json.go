package model

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxDepth = 500
	// maxTokens is the most of one unit, so that three of them are still a cost that the store takes.
	maxTokens = 1_000_000_000
	// bytesPerToken is near the truth for English and for code.
	bytesPerToken = 4
)

var (
	// lenient takes what the servers take, such as half of a surrogate pair.
	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

	errTooDeep = errors.New("it is nested too deeply")
)

// A walker goes through JSON and keeps none of it. After an error its methods do nothing, so check err once.
type walker struct {
	jsontext.Decoder
	err  error
	name []byte // the last member's, with its quotes
}

func (w *walker) reset(r io.Reader) {
	w.Reset(r, lenient...)
	w.err = nil
}

// peek is 0 at an error, which the next read reports.
func (w *walker) peek() jsontext.Kind {
	if w.err != nil {
		return 0
	}
	return w.PeekKind()
}

// value is good until the next call.
func (w *walker) value() (v jsontext.Value) {
	if w.err == nil {
		v, w.err = w.ReadValue()
	}
	return v
}

func (w *walker) bracket() {
	if _, w.err = w.ReadToken(); w.StackDepth() > maxDepth {
		w.err = errTooDeep
	}
}

func (w *walker) readName() { w.name = append(w.name[:0], w.value()...) }

// members stops before each value of an object, which the caller must read. It skips any other value.
func (w *walker) members(yield func() bool) {
	if w.peek() != '{' {
		w.skip()
		return
	}
	for w.bracket(); w.err == nil && w.peek() != '}'; {
		if w.readName(); w.err != nil || !yield() {
			return
		}
	}
	if w.err == nil {
		w.bracket()
	}
}

// leaves yields each string, number, boolean and null in the next value.
func (w *walker) leaves(yield func(jsontext.Value) bool) {
	for depth := w.StackDepth(); w.err == nil; {
		switch w.peek() {
		case '{', '}', '[', ']':
			w.bracket()
		default:
			if in, read := w.StackIndex(w.StackDepth()); in == '{' && read%2 == 0 {
				w.readName()
			} else if v := w.value(); w.err == nil && !yield(v) {
				return
			}
		}
		if w.StackDepth() == depth {
			return
		}
	}
}

func (w *walker) skip() { w.leaves(func(jsontext.Value) bool { return true }) }

// fail keeps the first error.
func (w *walker) fail(err error) { w.err = cmp.Or(w.err, err) }

// tokenCount reads a number of 0 or more, which Google's APIs also take in quotes.
func tokenCount(v jsontext.Value) (n int64, ok bool) {
	f, err := strconv.ParseFloat(string(bytes.Trim(v, `"`)), 64)
	if err != nil || math.IsNaN(f) || f < 0 {
		return 0, false
	}
	return int64(min(f, maxTokens)), true
}

// textBytes is about the length of a string without its quotes and escapes. It is 0 only for an empty one.
func textBytes(v jsontext.Value) int64 {
	n := len(v) - len(`""`)
	if escapes := bytes.Count(v, []byte(`\`)); escapes > 0 {
		n = max(n-escapes-2*bytes.Count(v, []byte(`\u`)), 1)
	}
	return int64(n)
}

func tokensIn(textBytes int64) int64 { return (textBytes + bytesPerToken - 1) / bytesPerToken }
