// Package watch keeps a value in step with the files that it is read from.
//
// It polls each path, through any links, so an editor's rename, a ConfigMap's swap and a network file system all look
// alike. A change is read once the files have been still for a moment, and a bad one leaves the last good value.
package watch

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"
)

const (
	pollInterval = 50 * time.Millisecond
	settleTime   = 400 * time.Millisecond // a change is read once the files have been still for this long
	maxWriteWait = 30 * time.Second       // or this long, if a program has one open for writing
)

// A Source holds the last good value of some files. It is safe for concurrent use, but for one Run at a time.
type Source[T any] struct {
	load  func() (T, error)
	state atomic.Pointer[state[T]]

	files   files
	pending bool // the files as last seen have not been read
}

type state[T any] struct {
	value T
	err   error
}

// Open calls load for the first value. A path may be a folder, which stands for the files in it.
func Open[T any](load func() (T, error), paths ...string) (*Source[T], error) {
	s := &Source[T]{load: load, files: look(paths)}
	value, err := load()
	if err != nil {
		return nil, err
	}
	s.state.Store(&state[T]{value: value})
	return s, nil
}

// AwaitStill returns once nothing seems to be writing the files. Call it before Open if half a file could be valid.
func AwaitStill(paths ...string) {
	f := look(paths)
	if time.Since(f.lastModified()) > settleTime {
		f.since = f.since.Add(-settleTime)
	}
	for f.moved() || !f.settled() {
		time.Sleep(pollInterval)
	}
}

// Current returns the last good value.
func (s *Source[T]) Current() T { return s.state.Load().value }

// Err says why Current is not what the files now hold, or returns nil.
func (s *Source[T]) Err() error { return s.state.Load().err }

// Run follows the files until ctx ends. It calls report once for each change that it has read, with the outcome.
func (s *Source[T]) Run(ctx context.Context, report func(error)) {
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if s.files.moved() {
			s.pending = true
		}
		if s.pending && s.files.settled() {
			s.reload(report)
		}
	}
}

func (s *Source[T]) reload(report func(error)) {
	value, err := s.load()
	if s.files.moved() {
		return
	}
	// A file that could not be read, for want of descriptors or of its server, may be readable without changing.
	_, s.pending = errors.AsType[*fs.PathError](err)
	s.files.since = time.Now()
	was := s.state.Load()
	if err != nil {
		value = was.value
	}
	s.state.Store(&state[T]{value, err})
	if repeated := s.pending && was.err != nil && was.err.Error() == err.Error(); !repeated {
		report(err)
	}
}
