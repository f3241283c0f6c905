package routes

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"
)

// pollInterval is also how long a changed file must stay the same to count as fully written.
const pollInterval = 500 * time.Millisecond

// A Source holds the routes in force. It polls its file, which also follows renames and swapped symbolic links.
type Source struct {
	path     string
	defaults Defaults
	table    atomic.Pointer[Table]
	stale    atomic.Bool
	loaded   []byte
}

// Open reads the routes file at path. With an empty path, every request takes the default route.
func Open(path string, defaults Defaults) (*Source, error) {
	s := &Source{path: path, defaults: defaults}
	if path == "" {
		table, err := build(nil, defaults)
		s.table.Store(table)
		return s, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return s, s.load(text)
}

// Table returns the last good routes.
func (s *Source) Table() *Table { return s.table.Load() }

// Stale reports whether the file is now missing or invalid.
func (s *Source) Stale() bool { return s.stale.Load() }

func (s *Source) load(text []byte) error {
	table, err := Parse(text, s.defaults)
	if err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	s.table.Store(table)
	s.loaded = text
	return nil
}

// Watch reloads the file until ctx ends.
func (s *Source) Watch(ctx context.Context, log *slog.Logger) {
	if s.path == "" {
		return
	}
	previous, tried := s.loaded, s.loaded
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		text, err := os.ReadFile(s.path)
		if bytes.Equal(text, previous) && !bytes.Equal(text, tried) {
			tried = text
			s.reload(text, err, log)
		}
		previous = text
	}
}

func (s *Source) reload(text []byte, err error, log *slog.Logger) {
	if err == nil {
		err = s.load(text)
	}
	s.stale.Store(err != nil)
	if err != nil {
		log.Error("keeping the last good routes", "error", err)
		return
	}
	log.Info("routes reloaded", "file", s.path)
}
