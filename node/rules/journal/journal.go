// Package journal keeps a rule table on disk as a list of changes, so that a write costs its own size.
//
// The file is a header line, which has the format's version and the owner's label, and then frames:
//
//	length:4 crc(length):4 crc(change):4 change
//
// A frame is on disk before Append returns, and counts whole or not at all. A crash can tear only the last one,
// which was never acknowledged and is dropped; damage anywhere else is an error. Once the file is twice the size of
// the table, it is replaced atomically by one frame.
package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/ringlimit/ringlimit/node/rules"
)

const (
	magic            = "ringlimit rules 1 "
	frameHeaderBytes = 12
	slackBytes       = 1 << 20 // keeps a small table from being rewritten often
)

var le = binary.LittleEndian

// A Journal is one file. Its methods must not run at the same time.
type Journal struct {
	path, header string
	file         *os.File // nil when the next write must replace the file
	size         int
}

// Open reads the journal at path. It returns the changes in order, and whether there was a journal with this label.
// The Journal is usable even with an error, and its first write replaces the file.
func Open(path, label string) (j *Journal, changes rules.Batch, found bool, err error) {
	j = &Journal{path: path, header: fmt.Sprintf("%s%q\n", magic, label)}
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return j, nil, false, nil
	case err != nil:
		return j, nil, false, err
	case !bytes.HasPrefix(data, []byte(magic)):
		return j, nil, false, fmt.Errorf("%s is damaged, or was written by a newer release", path)
	case !bytes.HasPrefix(data, []byte(j.header)):
		return j, nil, false, nil
	}
	changes, whole, err := readFrames(data[len(j.header):])
	if err != nil {
		return j, nil, false, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if whole {
		err = j.reopen(len(data))
	}
	return j, changes, true, err
}

// readFrames joins the frames' changes, and reports whether the data ended with a whole frame.
func readFrames(data []byte) (changes rules.Batch, whole bool, err error) {
	all := make([]byte, 0, len(data))
	for first := true; first || len(data) > 0; first = false {
		change, last, ok := readFrame(data)
		if !ok && (first || !last) { // the first frame is written atomically
			return nil, false, errors.New("a checksum does not match")
		}
		if !ok {
			break
		}
		all, data = rules.Append(all, change), data[frameHeaderBytes+len(change):]
	}
	changes, err = rules.ParseBatch(all)
	return changes, len(data) == 0, err
}

// readFrame returns the change that data starts with, and whether nothing was written after its frame.
func readFrame(data []byte) (change []byte, last, ok bool) {
	if len(data) < frameHeaderBytes {
		return nil, true, false
	}
	rest := data[frameHeaderBytes:]
	if crc32.ChecksumIEEE(data[:4]) != le.Uint32(data[4:]) {
		return nil, len(bytes.TrimLeft(rest, "\x00")) == 0, false
	}
	size := int(le.Uint32(data))
	if size > len(rest) {
		return nil, true, false
	}
	return rest[:size], size == len(rest), crc32.ChecksumIEEE(rest[:size]) == le.Uint32(data[8:])
}

func appendFrame(out []byte, change rules.Batch, shiftMs int64) []byte {
	if shiftMs != 0 {
		change = change.Shifted(shiftMs)
	}
	out = le.AppendUint32(out, uint32(len(change)))
	out = le.AppendUint32(out, crc32.ChecksumIEEE(out[len(out)-4:]))
	out = le.AppendUint32(out, crc32.ChecksumIEEE(change))
	return rules.Append(out, change)
}

// Append stores a change, given the table that results from it. Overrides' ends are stored shifted by shiftMs.
func (j *Journal) Append(change rules.Batch, result *rules.Table, shiftMs int64) error {
	if j.file == nil || j.size+len(change) > 2*result.Bytes()+slackBytes {
		return j.replace(result.Encode(), shiftMs)
	}
	if len(change) == 0 {
		return nil
	}
	n, err := j.file.Write(appendFrame(nil, change, shiftMs))
	if err == nil {
		err = j.file.Sync()
	}
	if err != nil {
		return errors.Join(err, j.file.Truncate(int64(j.size)), j.Close())
	}
	j.size += n
	return nil
}

func (j *Journal) replace(all rules.Batch, shiftMs int64) error {
	data, dir := appendFrame([]byte(j.header), all, shiftMs), filepath.Dir(j.path)
	if err := errors.Join(j.Close(), renameio.WriteFile(j.path, data, 0o600, renameio.WithTempDir(dir))); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err := errors.Join(folder.Sync(), folder.Close()); err != nil {
		return err
	}
	return j.reopen(len(data))
}

func (j *Journal) reopen(size int) (err error) {
	j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	j.size = size
	return err
}

// Close releases the file.
func (j *Journal) Close() error {
	file := j.file
	if j.file = nil; file == nil {
		return nil
	}
	return file.Close()
}
