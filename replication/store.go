package replication

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/ringlimit/ringlimit/replication/custody"
)

// tempDir is where files are written before they are renamed into place. What a crash leaves there is removed.
const tempDir = "tmp"

// A store is the node's folder.
type store struct {
	dir  string
	lock *os.File

	mu          sync.Mutex // guards the rest
	members     map[string]savedMember
	unsaved     bool // members differ from the file
	savedState  []custody.Holding
	snapshotErr string
}

func openStore(dir string, log *slog.Logger) (*store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	s := &store{dir: dir, lock: lock, members: map[string]savedMember{}}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		s.close()
		return nil, fmt.Errorf("--dir %s is in use by another node: %w", dir, err)
	}
	_ = os.RemoveAll(s.path(tempDir))
	s.load(membersFile, log, func(r io.Reader) error {
		var saved savedMembers
		err := json.NewDecoder(r).Decode(&saved)
		maps.Copy(s.members, saved.Members)
		return err
	})
	return s, nil
}

func (s *store) close() { _ = s.lock.Close() }

func (s *store) path(name string) string { return filepath.Join(s.dir, name) }

// load reads a file if it exists. One that cannot be read is moved aside, where nothing overwrites it.
func (s *store) load(name string, log *slog.Logger, read func(io.Reader) error) {
	file, err := os.Open(s.path(name))
	if err == nil {
		err = read(file)
		_ = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		aside := s.path(name + ".damaged-" + time.Now().UTC().Format("20060102T150405.000Z"))
		log.Error("a damaged file is kept aside; what could be read of it is in use",
			"file", s.path(name), "kept_as", aside, "error", errors.Join(err, os.Rename(s.path(name), aside)))
	}
}

func (s *store) replace(name string, write func(io.Writer) error) error {
	if err := os.MkdirAll(s.path(tempDir), 0o700); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(s.path(name), renameio.WithTempDir(s.path(tempDir)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
