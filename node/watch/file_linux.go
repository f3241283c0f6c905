package watch

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// openForWriting catches a slow `generate > rules.yaml`, whose output so far may be valid. The kernel refuses a read
// lease on a file that is open for writing, but tells only its owner and root.
func openForWriting(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close() // gives the lease back
	var volume unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &volume) != nil || leasesNeedServer(uint32(volume.Type)) {
		return false
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}

// leasesNeedServer is true of file systems that also refuse a lease which their server has not granted.
func leasesNeedServer(magic uint32) bool {
	return magic == unix.NFS_SUPER_MAGIC || magic == unix.CIFS_SUPER_MAGIC || magic == unix.SMB2_SUPER_MAGIC
}

// changeTime moves even when a copy keeps the size and the modification time, or only permissions are mended.
func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }
