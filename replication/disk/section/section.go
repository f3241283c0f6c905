// Package section is the one checksummed format of a node's files: the snapshot, the log and the rules journal.
//
// A file is a header line and then sections:
//
//	ringlimit <name> <version> "<label>"\n
//	length:4 crc(length):4 crc(body):4 body
//
// Numbers are little-endian, and the checksum is CRC-32 (IEEE). A section counts whole or not at all. The length has
// its own checksum so that a reader can tell a write that a crash cut short from damage to what was once whole.
package section

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
)

// PrefixBytes is what comes before a section's body.
const PrefixBytes = 12

const readBufferBytes = 64 << 10

var (
	// ErrTorn says that the file ends in an unfinished write, as a crash leaves it.
	ErrTorn = errors.New("it is cut short")
	// ErrDamaged says that something is wrong which no crash explains.
	ErrDamaged = errors.New("a checksum does not match")
)

var le = binary.LittleEndian

// A Format is one kind of file, in the newest version that this release knows.
type Format struct {
	Name    string
	Version int
}

// A NewerError refuses a file that a later release wrote. Its owner must neither replace it nor go on without it.
type NewerError struct {
	Format
	Found int
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("it has %s format %d, and this release reads up to %d: "+
		"run the newer release that wrote it, or move the file away to start without it", e.Name, e.Found, e.Version)
}

// Check refuses a version that is newer than f.
func (f Format) Check(version int) error {
	if version > f.Version {
		return &NewerError{f, version}
	}
	return nil
}

// Header returns a file's first line. The label is its owner's to choose.
func (f Format) Header(label string) []byte {
	return fmt.Appendf(nil, "ringlimit %s %d %q\n", f.Name, f.Version, label)
}

// Append adds a section to dst.
func Append(dst, body []byte) []byte {
	start := len(dst)
	dst = append(append(dst, make([]byte, PrefixBytes)...), body...)
	Seal(dst[start:])
	return dst
}

// Seal fills in the prefix of a section whose body was built in place, after PrefixBytes of room.
func Seal(section []byte) {
	body := section[PrefixBytes:]
	le.PutUint32(section, uint32(len(body)))
	le.PutUint32(section[4:], crc32.ChecksumIEEE(section[:4]))
	le.PutUint32(section[8:], crc32.ChecksumIEEE(body))
}

// A Reader reads one file from its start.
type Reader struct {
	Version int
	Label   string
	in      *bufio.Reader
	body    bytes.Buffer
}

// NewReader reads the header line. Its error is a *NewerError, ErrTorn, or says that the file is of another kind.
func (f Format) NewReader(file io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(file, readBufferBytes)}
	line, err := r.in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	start := "ringlimit " + f.Name + " "
	// Only the start of the line and its number are the same in every version.
	rest, named := strings.CutPrefix(string(line), start)
	number, label, _ := strings.Cut(strings.TrimSuffix(rest, "\n"), " ")
	if named {
		r.Version, _ = strconv.Atoi(number)
	}
	if newer := f.Check(r.Version); newer != nil {
		return nil, newer
	}
	var malformed error
	r.Label, malformed = strconv.Unquote(label)
	written := strings.TrimRight(string(line), "\x00")
	switch {
	case err != nil && (strings.HasPrefix(written, start) || strings.HasPrefix(start, written)):
		return nil, ErrTorn
	case malformed != nil || r.Version < 1:
		return nil, fmt.Errorf("it does not start as a %s file does", f.Name)
	}
	return r, nil
}

// Next returns the next section's body, which is good until the next call. The error is io.EOF after the last whole
// section, ErrTorn, ErrDamaged, or the file's own.
func (r *Reader) Next() ([]byte, error) {
	var prefix [PrefixBytes]byte
	if _, err := io.ReadFull(r.in, prefix[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, ErrTorn
	} else if err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(prefix[:4]) != le.Uint32(prefix[4:]) {
		return nil, r.mismatch()
	}
	r.body.Reset()
	if _, err := io.CopyN(&r.body, r.in, int64(le.Uint32(prefix[:]))); errors.Is(err, io.EOF) {
		return nil, ErrTorn
	} else if err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(r.body.Bytes()) != le.Uint32(prefix[8:]) {
		return nil, r.mismatch()
	}
	return r.body.Bytes(), nil
}

// mismatch explains a wrong checksum. After a loss of power, a file may end in zeros where its last writes were to go.
func (r *Reader) mismatch() error {
	for {
		switch b, err := r.in.ReadByte(); {
		case errors.Is(err, io.EOF):
			return ErrTorn
		case err != nil:
			return err
		case b != 0:
			return ErrDamaged
		}
	}
}
