package rules

import "runtime"

// The runtime cannot interrupt one copy of memory, and a collection stops every call until it has. Copying a million
// rules takes 100 ms or more, so whatever can be that large grows and is copied through Grow and Append.
const copyPieceBytes = 256 << 10

// Grow makes room for n more bytes.
func Grow[S ~[]byte](s S, n int) S {
	if n <= cap(s)-len(s) {
		return s
	}
	return Append(make(S, 0, max(2*len(s), len(s)+n)), s)
}

// Append is the built-in append for data that may be large.
func Append[S ~[]byte](s S, data []byte) S {
	for s = Grow(s, len(data)); len(data) > copyPieceBytes; data = data[copyPieceBytes:] {
		s = append(s, data[:copyPieceBytes]...)
		runtime.Gosched()
	}
	return append(s, data...)
}
