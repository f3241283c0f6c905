package rulefile

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/watch"
	"github.com/ringlimit/ringlimit/node/yamlfile"
)

// textFactor is the most text that a file is expected to have for each byte of its entries.
const textFactor = 3

// Load reads the rules file at path, if it fits some room.
func Load(path string, room rules.Room) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(file, path, room)
}

// Read reads a rules file, which errors call name.
func Read(r *os.File, name string, room rules.Room) (*File, error) {
	info, err := r.Stat()
	if err != nil {
		return nil, err
	}
	if err := room.Check(int(info.Size()) / textFactor); err != nil && info.Size() <= MaxBytes {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	text, err := yamlfile.ReadAll(r, MaxBytes)
	if err != nil {
		return nil, err
	}
	file, err := parse(text, room)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return file, nil
}

// A Source follows a rules file. It is a rules.Source.
type Source struct {
	rules.Published
	path    string
	room    rules.Room
	log     *slog.Logger
	watched *watch.Source[*rules.Table]
}

// Open reads the file once it has settled. There are no earlier rules to fall back on, so a bad file is an error.
func Open(path string, room rules.Room, log *slog.Logger, onChange func()) (s *Source, err error) {
	s = &Source{path: path, room: room, log: log}
	watch.AwaitStill(path)
	if s.watched, err = watch.Open(s.load, path); err != nil {
		return nil, err
	}
	s.Publish(s.watched.Current())
	s.OnChange = onChange
	return s, nil
}

// load returns the table in force if the file says the same.
func (s *Source) load() (*rules.Table, error) {
	file, err := Load(s.path, s.room)
	if err != nil {
		return nil, err
	}
	if current := s.Table(); current != nil && current.Digest() == file.Digest() {
		return current, nil
	}
	return file.Table, nil
}

// Run implements rules.Source.
func (s *Source) Run(ctx context.Context) {
	s.watched.Run(ctx, func(err error) {
		if err != nil {
			s.log.Error("rules file refused; the rules in force stay", "error", err)
		}
		s.Report(err)
		s.Publish(s.watched.Current())
	})
}

// Update refuses: the file is the authority.
func (s *Source) Update(context.Context, rules.Plan) error {
	return fmt.Errorf("the rules come from the file %s: edit it, or add FOR <duration> for a temporary override", s.path)
}

// Close implements rules.Source.
func (s *Source) Close() error { return nil }
