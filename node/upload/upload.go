// Package upload gathers bytes that are too many for one command, such as a rules file or a piece of a backup.
// A client sends them to one node in order, under an id of its own. A later command then uses them.
package upload

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
)

const (
	maxUploads = 16
	maxIDBytes = 64
	life       = time.Minute // after the last use
)

var errLost = errors.New("ERR the upload is incomplete or has expired; send all of it to one node")

// A Store is safe for concurrent use. Its errors are replies. Each upload has room for a T that is worked out from it.
type Store[T any] struct {
	maxBytes int // of all uploads together
	room     rules.Room

	mu    sync.Mutex // guards what follows
	byID  map[string]*upload[T]
	bytes int
}

type upload[T any] struct {
	data    []byte
	expiry  *time.Timer
	derived T
}

// NewStore returns one whose uploads must together fit a size, and some room.
func NewStore[T any](maxBytes int, room rules.Room) *Store[T] {
	return &Store[T]{maxBytes: maxBytes, room: room, byID: map[string]*upload[T]{}}
}

// Subcommand returns the row that adds to an upload.
func (s *Store[T]) Subcommand(name string, needs auth.Rights, summary string) *command.Command {
	run := func(c *command.Call) error {
		c.OK()
		return s.add(string(c.Args[2]), string(c.Args[3]), c.Args[4])
	}
	return &command.Command{Name: name, Arity: 5, Needs: needs, Run: run, Syntax: "<id> <offset> <bytes>", Summary: summary}
}

func (s *Store[T]) add(id, offset string, piece []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	up := s.byID[id]
	switch {
	case len(id) > maxIDBytes:
		return fmt.Errorf("ERR an upload's id has at most %d bytes", maxIDBytes)
	case s.bytes+len(piece) > s.maxBytes || up == nil && len(s.byID) >= maxUploads:
		return fmt.Errorf("ERR a node holds at most %d uploads, of %d MB in all", maxUploads, s.maxBytes>>20)
	case up == nil && offset == "0":
		up = &upload[T]{expiry: time.AfterFunc(life, func() { _, _ = s.Take(id, "") })}
		s.byID[id] = up
	case !up.hasSize(offset):
		return errLost
	}
	if err := s.room.Check(s.bytes + len(piece)); err != nil {
		s.remove(id)
		return fmt.Errorf("ERR %w", err)
	}
	up.expiry.Reset(life)
	up.data, s.bytes = rules.Append(up.data, piece), s.bytes+len(piece)
	return nil
}

func (u *upload[T]) hasSize(size string) bool { return u != nil && size == strconv.Itoa(len(u.data)) }

// Find returns an upload that has the size which its client says, and lets it live longer.
func (s *Store[T]) Find(id, size string) (data []byte, derived *T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	up := s.byID[id]
	if !up.hasSize(size) {
		return nil, nil, errLost
	}
	up.expiry.Reset(life)
	return up.data, &up.derived, nil
}

// Take is Find that removes the upload, whatever its size.
func (s *Store[T]) Take(id, size string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	up := s.remove(id)
	if !up.hasSize(size) {
		return nil, errLost
	}
	return up.data, nil
}

func (s *Store[T]) remove(id string) *upload[T] {
	up := s.byID[id]
	if up != nil {
		up.expiry.Stop()
		delete(s.byID, id)
		s.bytes -= len(up.data)
	}
	return up
}
