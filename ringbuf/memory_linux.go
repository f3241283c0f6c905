package ringbuf

import "golang.org/x/sys/unix"

const adviseRelease = unix.MADV_DONTNEED

// preferHugePages saves a TLB miss on most look-ups. A kernel without huge pages declines, at no harm.
func preferHugePages(mem []byte) { _ = unix.Madvise(mem, unix.MADV_HUGEPAGE) }
