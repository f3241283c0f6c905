package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ringlimit/ringlimit/replication/disk/section"
)

// A log writes a queue to the folder's series of files.
//
// After any failure it is broken: it drops all records until a snapshot begins, as only that can make up for them.
type log struct {
	queue
	folder  *Folder
	header  func(number uint64) header
	written atomic.Uint64 // bytes, since the node started
	failure atomic.Pointer[error]

	writing  sync.Mutex // guards the rest, and is held while the disk works
	file     *os.File   // nil until there is something to write
	number   uint64     // of the last file made
	needed   []string   // the files that this run has made, and that a restart would need
	unsynced []string
	// retrying says that the file is a snapshot begun while the log was broken. If that fails too, the file
	// is removed, or such files would take all the room that comes free on a full disk.
	retrying bool
}

// err is why the log is broken, or nil.
func (l *log) err() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// flush writes what has queued.
func (l *log) flush() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.writeQueued()
}

func (l *log) writeQueued() (err error) {
	for _, chunk := range l.take() {
		if err == nil {
			section.Seal(chunk)
			err = l.write(chunk)
		}
		l.release(chunk)
	}
	if err != nil {
		l.closed.Store(true) // before those who wait for these records are woken
	}
	l.done()
	if err != nil {
		l.fail(err)
	}
	if l.closed.Load() {
		return l.err()
	}
	return nil
}

func (l *log) write(data []byte) error {
	if l.file == nil {
		if err := l.create(); err != nil {
			return err
		}
	}
	if name := logName(l.number); !slices.Contains(l.unsynced, name) {
		l.unsynced = append(l.unsynced, name)
	}
	n, err := l.file.Write(data)
	l.written.Add(uint64(n))
	return err
}

func (l *log) create() (err error) {
	if err := l.folder.hold(); err != nil {
		return err
	}
	name := logName(l.number + 1)
	if l.file, err = os.OpenFile(l.folder.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
		return err
	}
	l.number++
	l.needed, l.unsynced = append(l.needed, name), append(l.unsynced, ".")
	_, err = l.file.Write(l.header(l.number).encode())
	return err
}

func (l *log) closeFile() (err error) {
	if l.file != nil {
		err = l.file.Close()
	}
	l.file, l.retrying = nil, false
	return err
}

func (l *log) fail(err error) {
	l.failure.Store(&err)
	l.close()
	if l.retrying && l.file != nil && l.folder.hold() == nil {
		_ = os.Remove(l.file.Name())
		l.number--
	}
	_ = l.closeFile()
	l.needed = nil
}

func (l *log) failUnlocked(err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.fail(err)
}

// sync makes what was written outlast a loss of power, and notices files that were removed. Writes go on meanwhile.
func (l *log) sync() {
	l.writing.Lock()
	unsynced := l.unsynced
	l.unsynced = nil
	if at := slices.IndexFunc(l.needed, func(name string) bool { return !l.folder.has(name) }); at >= 0 {
		l.fail(fmt.Errorf("%s was removed", l.folder.path(l.needed[at])))
	}
	l.writing.Unlock()
	for _, name := range unsynced {
		if err := l.syncFile(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			l.failUnlocked(err)
		}
	}
}

func (l *log) syncFile(name string) error {
	defer dropFromCache(l.folder.path(name))
	return section.Sync(l.folder.path(name))
}

// beginSnapshot has the next record start a new file.
func (l *log) beginSnapshot() {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.closeFile(); err != nil {
		l.fail(err)
	}
	l.retrying = l.closed.Load()
}

// endSnapshot makes the file that beginSnapshot started the snapshot, and removes those before it.
func (l *log) endSnapshot() error {
	number, err := l.endFile()
	if err != nil {
		return err
	}
	if err = l.syncFile(logName(number)); err == nil {
		err = l.rename(number)
	}
	if err == nil {
		err = section.Sync(l.folder.dir)
	}
	if err != nil {
		l.failUnlocked(err)
		return err
	}
	return l.folder.removeLogs(number)
}

func (l *log) endFile() (number uint64, err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.writeQueued(); err != nil {
		return 0, err
	}
	if err = l.write(section.Append(nil, []byte{kindEnd})); err == nil {
		err = l.closeFile()
	}
	if err != nil {
		l.fail(err)
	}
	l.needed = nil
	return l.number, err
}

func (l *log) rename(number uint64) error {
	if err := l.folder.hold(); err != nil {
		return err
	}
	if err := os.Rename(l.folder.path(logName(number)), l.folder.path(snapshotFile)); err != nil {
		return err
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	l.needed = append(l.needed, snapshotFile)
	if !l.closed.Load() {
		l.failure.Store(nil)
	}
	return nil
}
