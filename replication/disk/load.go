package disk

import (
	"bufio"
	"errors"
	"io"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk/section"
)

var errTooLarge = errors.New("its calendar counts, which are never evicted, need far more than --maxmemory; raise that")

// A loader reads the snapshot and the logs after it into the machine.
type loader struct {
	*Counts
	now  Moment
	last uint64 // the number of the last file read
}

// Load fills the table with all that is whole in the folder. After an error the node must not start.
func (c *Counts) Load() error {
	l := loader{Counts: c, now: c.Now()}
	numbers, err := c.Folder.logs()
	if err == nil {
		err = l.load(snapshotFile, l.readSnapshot)
	}
	for _, number := range numbers {
		if err != nil || number <= l.last { // a crash came between a snapshot and the removal of its logs
			continue
		}
		if number != l.last+1 {
			l.noteGap()
		}
		err = l.load(logName(number), l.readLog)
		l.last = number
	}
	c.log.number, c.untidy = l.last, c.untidy || len(numbers) > 0
	c.Step(func(m *custody.Machine, _ time.Duration) { m.EndLoad() })
	if err != nil {
		return err
	}
	c.noteOriginsLost(c.takeOrigins())
	c.piledUp = len(numbers) >= manyLogs
	if c.piledUp {
		c.Wake()
	}
	return c.findDamaged()
}

func (l *loader) load(name string, read func(io.Reader) error) error {
	damaged, err := l.Folder.load(name, read)
	if damaged {
		l.untidy = true
		l.noteGap()
	}
	return err
}

func (l *loader) noteGap() {
	l.Step(func(m *custody.Machine, _ time.Duration) { m.LoadGap() })
}

func (l *loader) readSnapshot(file io.Reader) error {
	in := bufio.NewReader(file)
	if start, _ := in.Peek(len(format1Magic)); string(start) == format1Magic {
		return l.readFormat1(in)
	}
	return l.read(in)
}

// readLog takes a log as far as it goes, as it ends wherever its node did.
func (l *loader) readLog(file io.Reader) error {
	if err := l.read(file); !errors.Is(err, section.ErrTorn) {
		return err
	}
	return nil
}

func (l *loader) read(file io.Reader) error {
	r, err := newFileReader(file, l.Table.Shards())
	if err != nil {
		return err
	}
	l.last = r.number
	for {
		kind, fields, err := r.next()
		if err != nil || kind == kindEnd {
			return err
		}
		if kind != kindRecords {
			return errOrder
		}
		l.Step(func(m *custody.Machine, now time.Duration) { err = m.Load(now, fields.Rest(), r.at.shiftMs(l.now)) })
		if err != nil {
			return err
		}
		if l.Table.Overrun() {
			return errTooLarge
		}
	}
}
