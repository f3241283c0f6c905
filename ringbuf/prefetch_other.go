//go:build !amd64 && !arm64

package ringbuf

func prefetch([]uintptr) {}

func prefetchLines(uintptr, int) {}
