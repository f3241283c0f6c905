package ringbuf

import "golang.org/x/sys/unix"

const adviseRelease = unix.MADV_FREE

func preferHugePages([]byte) {}
