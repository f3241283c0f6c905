package rules

import "runtime"

// The runtime cannot interrupt one copy of memory, and a collection stops every call until it has. Copying a million
// rules takes 100 ms or more, so whatever can be that large grows and is copied through Grow and Append.
const copyPieceBytes = 256 << 10

// A large change is copied several times. Left alone, the collector would let that garbage double the peak, so it runs
// before each large copy. It has little to scan.
const collectBytes = 4 << 20

// Grow makes room for n more bytes.
func Grow[S ~[]byte](s S, n int) S {
	if n <= cap(s)-len(s) {
		return s
	}
	size := max(len(s)+len(s)/2, len(s)+n)
	if size >= collectBytes {
		runtime.GC()
	}
	return Append(make(S, 0, size), s)
}

// Append is the built-in append for data that may be large.
func Append[S ~[]byte](s S, data []byte) S {
	for s = Grow(s, len(data)); len(data) > copyPieceBytes; data = data[copyPieceBytes:] {
		s = append(s, data[:copyPieceBytes]...)
		runtime.Gosched()
	}
	return append(s, data...)
}
