package disk

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk/section"
	"github.com/ringlimit/ringlimit/ringbuf/format1"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A snapshot of format 1 is format1Magic and then sections. A section is its length and its CRC-32C, four
// little-endian bytes each, then a kind and fields, which are uvarints.
const format1Magic = "ringlimit snapshot\n"

const (
	format1Header = iota // format, partitions, the node's clock in ms, the wall clock in ms
	format1Begin         // partition: forget whatever came earlier for it
	format1Keys          // ops for the partition last begun
	format1Commit        // version vector: the partition last begun is whole
	format1End           // the file is whole
	format1Kinds
)

const format1MaxSectionBytes = 1 << 20

func (l *loader) readFormat1(in *bufio.Reader) error {
	_, _ = in.Discard(len(format1Magic))
	kind, fields, err := nextFormat1(in)
	if err != nil {
		return err
	}
	format := fields.Uint()
	if err := countsFormat.Check(int(format)); err != nil {
		return err
	}
	if kind != format1Header || format != 1 {
		return errOrder
	}
	h, err := readHeader(0, &fields, l.Table.Shards())
	p := format1Partition{index: -1, shiftMs: h.at.shiftMs(l.now)}
	for err == nil && kind != format1End {
		if kind, fields, err = nextFormat1(in); err == nil && kind != format1End {
			l.Step(func(m *custody.Machine, now time.Duration) { err = p.apply(m, now, kind, &fields) })
		}
	}
	return err
}

func nextFormat1(in io.Reader) (kind int, fields wire.Reader, err error) {
	var prefix struct{ Size, CRC uint32 }
	if binary.Read(in, binary.LittleEndian, &prefix) != nil {
		return 0, fields, section.ErrTorn
	}
	if prefix.Size > format1MaxSectionBytes {
		return 0, fields, errors.New("a section's length is wrong")
	}
	body := make([]byte, prefix.Size)
	if _, err := io.ReadFull(in, body); err != nil {
		return 0, fields, section.ErrTorn
	}
	if crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)) != prefix.CRC {
		return 0, fields, section.ErrDamaged
	}
	fields = wire.NewReader(body)
	kind = fields.Below(format1Kinds)
	return kind, fields, fields.Err()
}

// A format1Partition is the one last begun, or -1.
type format1Partition struct {
	index   int
	shiftMs int64
}

func (p *format1Partition) apply(m *custody.Machine, now time.Duration, kind int, fields *wire.Reader) error {
	switch {
	case kind == format1Begin:
		p.index = fields.Below(m.Table.Shards())
		m.LoadBegin(p.index)
	case kind == format1Keys && p.index >= 0:
		ops, err := format1.Convert(nil, fields.Rest())
		if err != nil {
			return err
		}
		return m.LoadKeys(now, p.index, ops, p.shiftMs)
	case kind == format1Commit && p.index >= 0:
		if version := custody.ReadVersion(fields); fields.Err() == nil {
			m.LoadWhole(p.index, version)
		}
		p.index = -1
	default:
		return errOrder
	}
	return fields.Err()
}
