//go:build !linux && !darwin

package ringbuf

// Nodes run on Linux and macOS. Elsewhere only the Go client uses a table, and a small one.

func mapMemory(size int) ([]byte, error) { return make([]byte, size), nil }

func unmap([]byte) error { return nil }

func preferHugePages([]byte) {}

func releaseMemory([]byte) {}
