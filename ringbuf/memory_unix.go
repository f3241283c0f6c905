//go:build linux || darwin

package ringbuf

import "golang.org/x/sys/unix"

func mapMemory(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
}

func unmap(mem []byte) error { return unix.Munmap(mem) }

// releaseMemory is advice: if the system declines, the pages merely stay resident.
func releaseMemory(mem []byte) { _ = unix.Madvise(mem, adviseRelease) }
