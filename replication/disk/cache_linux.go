package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// dropFromCache frees the memory that holds a synced file, which is not read until the next start.
// It would count against a container's limit, and the kernel writes faster into pages that it has just had.
func dropFromCache(path string) {
	if file, err := os.Open(path); err == nil {
		_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
		_ = file.Close()
	}
}
