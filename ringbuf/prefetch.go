//go:build amd64 || arm64

package ringbuf

// prefetch starts loading the cache line at each address, and does not wait. Go has no such instruction, and
// an ordinary load holds up everything behind it. No address can fault.
//
//go:noescape
func prefetch(addresses []uintptr)

// prefetchLines is prefetch for all of so many bytes, above 0.
func prefetchLines(start uintptr, bytes int)
