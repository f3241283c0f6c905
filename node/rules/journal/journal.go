// Package journal keeps a rule table on disk as a list of changes, so that a write costs its own size.
//
// Each change is a section of the file. It is on disk before Append returns, and counts whole or not at all. A crash
// can tear only the last one, which was never acknowledged and is dropped; damage anywhere else is an error. Once the
// file is twice the size of the table, it is replaced atomically by one section.
package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/replication/disk/section"
)

var format = section.Format{Name: "rules", Version: 3} // 2 has the same records, of fewer kinds

const slackBytes = 1 << 20 // keeps a small table from being rewritten often

// A Journal is one file. Its methods must not run at the same time.
type Journal struct {
	path, label string
	file        *os.File    // nil when the next write must replace the file
	saved       fs.FileInfo // of the file that holds the table; nil if none does yet
	size        int
}

// Open reads the journal at path. It returns the changes in order, and whether there was a journal with this label.
// Unless the error is a *section.NewerError, the Journal is usable, and its first write replaces the file.
func Open(path, label string) (j *Journal, changes rules.Batch, found bool, err error) {
	j = &Journal{path: path, label: label}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil, false, nil
	} else if err != nil {
		return j, nil, false, err
	}
	defer file.Close()
	r, err := format.NewReader(file)
	if _, newer := errors.AsType[*section.NewerError](err); newer {
		return nil, nil, false, fmt.Errorf("%s: %w", path, err)
	}
	if err == nil && r.Label != label {
		return j, nil, false, nil
	}
	var torn bool
	if err == nil {
		changes, torn, err = readChanges(r)
	}
	if err != nil {
		return j, nil, false, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if torn || r.Version < format.Version {
		j.saved, err = file.Stat()
		return j, changes, true, err
	}
	return j, changes, true, j.reopen()
}

// readChanges joins the sections, and reports whether a last one was dropped.
func readChanges(r *section.Reader) (changes rules.Batch, torn bool, err error) {
	all, err := r.Next()
	if err != nil { // the first is written atomically
		return nil, false, err
	}
	for all = rules.Append([]byte(nil), all); err == nil; {
		var change []byte
		change, err = r.Next()
		all = rules.Append(all, change)
	}
	if torn = errors.Is(err, section.ErrTorn); !torn && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	if r.Version == 1 {
		changes, err = readFormat1(all)
	} else {
		changes, err = rules.ParseBatch(all)
	}
	return changes, torn, err
}

// Lost reports whether the file has been removed or replaced since it was last written. Append then makes it anew.
func (j *Journal) Lost() bool {
	if j.saved == nil {
		return false
	}
	now, err := os.Stat(j.path)
	return err != nil || !os.SameFile(now, j.saved)
}

// Append stores a change, given the table that results from it. Overrides' ends are stored shifted by shiftMs.
func (j *Journal) Append(change rules.Batch, result *rules.Table, shiftMs int64) error {
	if j.file == nil || j.size+len(change) > 2*result.Bytes()+slackBytes || j.Lost() {
		return j.replace(result.Encode(), shiftMs)
	}
	if len(change) == 0 {
		return nil
	}
	n, err := j.file.Write(appendSection(nil, change, shiftMs))
	if err == nil {
		err = j.file.Sync()
	}
	if err != nil {
		return errors.Join(err, j.file.Truncate(int64(j.size)), j.Close())
	}
	j.size += n
	return nil
}

// appendSection is section.Append for a body that may be large.
func appendSection(out []byte, change rules.Batch, shiftMs int64) []byte {
	start := len(out)
	out = rules.Append(append(out, make([]byte, section.PrefixBytes)...), change)
	rules.Batch(out[start+section.PrefixBytes:]).Shift(shiftMs)
	section.Seal(out[start:])
	return out
}

func (j *Journal) replace(all rules.Batch, shiftMs int64) error {
	data := appendSection(format.Header(j.label), all, shiftMs)
	if err := errors.Join(j.Close(), section.Replace(j.path, data)); err != nil {
		return err
	}
	return j.reopen()
}

func (j *Journal) reopen() error {
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	j.file, j.saved, j.size = file, info, int(info.Size())
	return nil
}

// Close releases the file.
func (j *Journal) Close() error {
	file := j.file
	if j.file = nil; file == nil {
		return nil
	}
	return file.Close()
}
