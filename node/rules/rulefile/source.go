package rulefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/ringlimit/ringlimit/node/rules"
)

const (
	pollInterval = 50 * time.Millisecond
	settleTime   = 400 * time.Millisecond // a change is read once the file has been still for this long
	maxWriteWait = 30 * time.Second       // or this long, if a program has it open for writing
)

// Load reads the rules file at path.
func Load(path string) (*rules.Table, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(file, path)
}

// Read reads a rules file, which errors call name.
func Read(r io.Reader, name string) (*rules.Table, error) {
	var text buffer
	if _, err := io.Copy(&text, io.LimitReader(r, MaxBytes+1)); err != nil {
		return nil, err
	}
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%s is larger than %d MB", name, MaxBytes>>20)
	}
	table, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return table, nil
}

type buffer []byte

func (b *buffer) Write(data []byte) (int, error) {
	*b = rules.Append(*b, data)
	return len(data), nil
}

// A Source follows a rules file. It polls the path, through any links, so an editor's rename, a ConfigMap's swap and
// a network file system all look alike.
type Source struct {
	rules.Published
	path string
	log  *slog.Logger

	seen    fs.FileInfo // nil while the file is missing
	still   time.Time   // since when it has looked like seen
	pending bool        // seen has not been read
}

// Open reads the file once it has settled. There are no earlier rules to fall back on, so a bad file is an error.
func Open(path string, log *slog.Logger, onChange func()) (*Source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	s := &Source{path: path, log: log, seen: info, still: time.Now(), pending: true}
	if time.Since(info.ModTime()) > settleTime {
		s.still = s.still.Add(-settleTime)
	}
	for !s.poll() {
		time.Sleep(pollInterval)
	}
	s.OnChange = onChange
	return s, s.Err()
}

// Run implements rules.Source.
func (s *Source) Run(ctx context.Context) {
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if was := s.Err(); s.poll() && s.Err() != nil && (!s.pending || fmt.Sprint(was) != s.Err().Error()) {
			s.log.Error("rules file refused; the rules in force stay", "error", s.Err())
		}
	}
}

// poll reads the file if a change has settled, and reports whether it did.
func (s *Source) poll() bool {
	if s.moved() || !s.pending {
		return false
	}
	if still := time.Since(s.still); still < settleTime || still < maxWriteWait && openForWriting(s.path) {
		return false
	}
	table, err := Load(s.path)
	if s.moved() {
		return false
	}
	// A file that could not be read, for want of descriptors or of its server, may be readable without changing.
	_, s.pending = errors.AsType[*fs.PathError](err)
	s.still = time.Now()
	if s.Report(err); err == nil && (s.Table() == nil || s.Table().Digest() != table.Digest()) {
		s.Publish(table)
	}
	return true
}

func (s *Source) moved() bool {
	now, _ := os.Stat(s.path) // Load reports why a file is missing
	if sameVersion(now, s.seen) {
		return false
	}
	s.seen, s.still, s.pending = now, time.Now(), true
	return true
}

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && changeTime(a) == changeTime(b)
}

// Update refuses: the file is the authority.
func (s *Source) Update(context.Context, func(*rules.Table) rules.Batch) error {
	return fmt.Errorf("the rules come from the file %s: edit it, or add FOR <duration> for a temporary override", s.path)
}

// Close implements rules.Source.
func (s *Source) Close() error { return nil }
