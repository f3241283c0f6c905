package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/replication/disk/section"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	snapshotFile = "snapshot"
	logPrefix    = "log."
)

var countsFormat = section.Format{Name: "snapshot", Version: 3}

// Each section of a snapshot or log starts with its kind.
const (
	kindHeader  = iota // the file's number, partitions, the node's clock in ms, the wall clock in ms
	kindRecords        // whole records of custody.Log
	kindEnd            // the file is a whole snapshot
	kinds
)

// A Moment is one instant on the node's clock and on the wall clock, which alone runs while no node does.
type Moment struct {
	NodeMs, WallMs int64
}

// shiftMs turns the times of a node that ran then into those of one that runs now.
func (then Moment) shiftMs(now Moment) int64 {
	// Both wall times were cut to the millisecond; one less keeps a hit from expiring early.
	elapsedMs := max(now.WallMs-then.WallMs-1, 0)
	return now.NodeMs - elapsedMs - then.NodeMs
}

type header struct {
	number     uint64
	partitions int
	at         Moment
}

func (h header) encode() []byte {
	fields := wire.Append(nil, kindHeader, h.number, uint64(h.partitions), uint64(h.at.NodeMs), uint64(h.at.WallMs))
	return section.Append(countsFormat.Header(""), fields)
}

// readHeader reads the fields that every format has had.
func readHeader(number uint64, fields *wire.Reader, partitions int) (header, error) {
	h := header{number, int(fields.Uint()), Moment{int64(fields.Uint()), int64(fields.Uint())}}
	if fields.Err() == nil && h.partitions != partitions {
		return h, fmt.Errorf("it has %d partitions, not %d", h.partitions, partitions)
	}
	return h, fields.Err()
}

func logName(number uint64) string { return logPrefix + strconv.FormatUint(number, 10) }

// logs returns the numbers of the folder's logs, in order.
func (f *Folder) logs() (numbers []uint64, err error) {
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		number, _ := strconv.ParseUint(strings.TrimPrefix(entry.Name(), logPrefix), 10, 64)
		if entry.Name() == logName(number) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// removeLogs removes those up to a number.
func (f *Folder) removeLogs(upTo uint64) error {
	numbers, err := f.logs()
	for _, number := range numbers {
		if number <= upTo {
			err = errors.Join(err, os.Remove(f.path(logName(number))))
		}
	}
	return err
}

// A fileReader reads a snapshot or a log.
type fileReader struct {
	sections *section.Reader
	header
}

var errOrder = errors.New("its sections are out of order")

func newFileReader(file io.Reader, partitions int) (r fileReader, err error) {
	if r.sections, err = countsFormat.NewReader(file); err != nil {
		return r, err
	}
	kind, fields, err := r.next()
	if err != nil {
		return r, err
	}
	if kind != kindHeader {
		return r, errOrder
	}
	r.header, err = readHeader(fields.Uint(), &fields, partitions)
	return r, err
}

// next gives section.ErrTorn at the end of a file that is not a whole snapshot.
func (r *fileReader) next() (kind int, fields wire.Reader, err error) {
	body, err := r.sections.Next()
	if errors.Is(err, io.EOF) {
		return 0, fields, section.ErrTorn
	} else if err != nil {
		return 0, fields, err
	}
	fields = wire.NewReader(body)
	kind = fields.Below(kinds)
	return kind, fields, fields.Err()
}
