// Package disk is what a node keeps in its folder, so that it outlasts the process:
//
//	lock          held by the node that runs there
//	members.json  the cluster's id, and the other nodes
//	snapshot      every partition that the node held when it was written
//	log.<n>       what has changed since, in the order of n
//	origins.json  between a graceful stop and the next start, the origins to carry on
//
// The snapshot and the logs are one series of files in one format, which hold the records of custody.Log. A snapshot
// starts as the next log. The node exports every partition into it, amid the live writes, then renames it and removes
// the files before it. So nothing is written twice, and a kill at any byte leaves a series that loads.
//
// The rules keep their own files in the folder.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ringlimit/ringlimit/replication/disk/section"
)

const lockFile = "lock"

// A Folder is a node's --dir, locked against other nodes. It is safe for concurrent use.
type Folder struct {
	dir string
	log *slog.Logger

	mu   sync.Mutex // guards lock
	lock *os.File
}

// Open takes a folder, which it makes if need be.
func Open(dir string, log *slog.Logger) (*Folder, error) {
	f := &Folder{dir: dir, log: log}
	if err := f.hold(); err != nil {
		return nil, err
	}
	// What a crash left half written. Format 1 wrote its snapshots in tmp.
	leftovers, _ := fs.Glob(os.DirFS(dir), "."+membersFile+"*")
	for _, name := range append(leftovers, "tmp") {
		_ = os.RemoveAll(f.path(name))
	}
	return f, nil
}

// Close lets the folder go.
func (f *Folder) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.lock.Close()
}

func (f *Folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *Folder) has(name string) bool {
	_, err := os.Stat(f.path(name))
	return err == nil
}

// hold comes before any change to the folder. If that was removed meanwhile, it makes and locks it again.
func (f *Folder) hold() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lock != nil && f.stillLocked() {
		return nil
	}
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	lock, err := os.OpenFile(f.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = lock.Close()
		return fmt.Errorf("--dir %s is in use by another node: %w", f.dir, err)
	}
	if f.lock != nil {
		_ = f.lock.Close()
		f.log.Warn("--dir was removed under this node; it is saving everything again", "dir", f.dir)
	}
	f.lock = lock
	return nil
}

func (f *Folder) stillLocked() bool {
	held, err := f.lock.Stat()
	if err != nil {
		return false
	}
	there, err := os.Stat(f.path(lockFile))
	return err == nil && os.SameFile(held, there)
}

// asideMark comes between the name of a damaged file and the time at which it was set aside.
const asideMark = ".damaged-"

// damagedCounts lists the snapshots and logs that are kept aside.
func (f *Folder) damagedCounts() (names []string, err error) {
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		if was, _, aside := strings.Cut(entry.Name(), asideMark); aside && was != membersFile {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// load reads a file if it exists. A damaged one is moved aside, where nothing overwrites it. An error means that
// the file may be good and this node cannot use it, so the node must not start.
func (f *Folder) load(name string, read func(io.Reader) error) (damaged bool, err error) {
	path := f.path(name)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	err = read(file)
	_ = file.Close()
	if _, newer := errors.AsType[*section.NewerError](err); newer || errors.Is(err, errTooLarge) {
		return false, fmt.Errorf("cannot start with %s: %w", path, err)
	}
	if err != nil {
		aside := path + asideMark + time.Now().UTC().Format("20060102T150405.000Z")
		f.log.Error("a damaged file is kept aside; what could be read of it is in use",
			"file", path, "kept_as", aside, "error", errors.Join(err, os.Rename(path, aside)))
	}
	return err != nil, nil
}
