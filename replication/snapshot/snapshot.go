// Package snapshot writes and reads the file in which a node's partitions outlast the process.
//
// The file is the text "ringlimit snapshot\n" and then sections. A section is its length and its CRC-32C, four
// little-endian bytes each, then a kind and fields, which are uvarints:
//
//	header   format version, partitions, the node's clock in ms, the wall clock in ms
//	begin    partition: forget whatever came earlier for it
//	keys     ops, as ringbuf exports them, for the partition last begun
//	commit   version vector: the partition last begun is whole
//	end      the file is whole
package snapshot

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// Format is the version that this release writes.
const Format = 1

const magic = "ringlimit snapshot\n"

const (
	kindHeader = iota
	kindBegin
	kindKeys
	kindCommit
	kindEnd
	kinds
)

const (
	chunkBytes      = 32 << 10
	maxSectionBytes = 1 << 20
	prefixBytes     = 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Moment is one instant on the node's clock and on the wall clock, which alone runs while no node does.
type Moment struct {
	NodeMs, WallMs int64
}

// Write saves every partition that is held, taking each shard's lock only briefly. holding is asked before a partition
// is exported, so the saved version never claims a write that the file lacks.
func Write(w io.Writer, table *ringbuf.Table, at Moment, holding func(partition int) custody.Holding) error {
	out := writer{Writer: bufio.NewWriterSize(w, 256<<10)}
	_, _ = out.WriteString(magic)
	out.finish(wire.Append(out.start(kindHeader), Format, uint64(table.Shards()), uint64(at.NodeMs), uint64(at.WallMs)))
	for i := 0; i < table.Shards() && out.err == nil; {
		before := holding(i)
		if before.Held {
			out.partition(i, table.Shard(i), at.NodeMs)
			if holding(i).Generation != before.Generation {
				continue
			}
			out.finish(before.Version.Append(out.start(kindCommit)))
		}
		i++
	}
	out.finish(out.start(kindEnd))
	return out.Flush()
}

type writer struct {
	*bufio.Writer
	section []byte
	err     error
}

func (w *writer) start(kind uint64) []byte {
	return wire.Append(append(w.section[:0], make([]byte, prefixBytes)...), kind)
}

func (w *writer) finish(section []byte) {
	binary.LittleEndian.PutUint32(section, uint32(len(section)-prefixBytes))
	binary.LittleEndian.PutUint32(section[4:], crc32.Checksum(section[prefixBytes:], castagnoli))
	_, w.err = w.Write(section)
	w.section = section
}

func (w *writer) partition(i int, shard *ringbuf.Shard, nowMs int64) {
	w.finish(wire.Append(w.start(kindBegin), uint64(i)))
	var cursor ringbuf.Cursor
	for done := false; !done && w.err == nil; {
		var section []byte
		shard.Lock(nowMs)
		section, done = shard.Export(w.start(kindKeys), &cursor, chunkBytes)
		shard.Unlock()
		w.finish(section)
	}
}

// Read fills an empty table, and calls restore for each partition that it read whole.
// After an error those partitions are still good, and the others are empty.
func Read(r io.Reader, table *ringbuf.Table, now Moment, restore func(partition int, version custody.Version)) error {
	in := reader{Reader: bufio.NewReaderSize(r, 256<<10), table: table, replay: table.NewReplay(), now: now, restore: restore, open: -1}
	defer in.abandon()
	if err := in.header(); err != nil {
		return err
	}
	for {
		kind, fields, err := in.next()
		if err != nil || kind == kindEnd {
			return err
		}
		if err := in.apply(kind, &fields); err != nil {
			return err
		}
	}
}

type reader struct {
	*bufio.Reader
	table   *ringbuf.Table
	replay  *ringbuf.Replay
	now     Moment
	restore func(int, custody.Version)
	section []byte
	shiftMs int64
	open    int // the partition begun and not committed, or -1
}

func (r *reader) header() error {
	if start, _ := r.Peek(len(magic)); string(start) != magic {
		return errors.New("it does not start as a snapshot does")
	}
	_, _ = r.Discard(len(magic))
	kind, fields, err := r.next()
	if err != nil {
		return err
	}
	if format := fields.Uint(); kind != kindHeader || format != Format {
		return fmt.Errorf("it has format %d, and this release reads %d", format, Format)
	}
	if partitions := fields.Uint(); partitions != uint64(r.table.Shards()) {
		return fmt.Errorf("it has %d partitions, not %d", partitions, r.table.Shards())
	}
	then := Moment{int64(fields.Uint()), int64(fields.Uint())}
	// Both wall times were cut to the millisecond; one less keeps a hit from expiring early.
	elapsedMs := max(r.now.WallMs-then.WallMs-1, 0)
	r.shiftMs = r.now.NodeMs - elapsedMs - then.NodeMs
	return fields.Err()
}

func (r *reader) next() (kind int, fields wire.Reader, err error) {
	var prefix [prefixBytes]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return 0, fields, fmt.Errorf("it is cut short: %w", err)
	}
	size := int(binary.LittleEndian.Uint32(prefix[:]))
	if size > maxSectionBytes {
		return 0, fields, errors.New("a section's length is wrong")
	}
	r.section = slices.Grow(r.section[:0], size)[:size]
	if _, err := io.ReadFull(r, r.section); err != nil {
		return 0, fields, fmt.Errorf("it is cut short: %w", err)
	}
	if crc32.Checksum(r.section, castagnoli) != binary.LittleEndian.Uint32(prefix[4:]) {
		return 0, fields, errors.New("a checksum is wrong")
	}
	fields = wire.NewReader(r.section)
	kind = fields.Below(kinds)
	return kind, fields, fields.Err()
}

func (r *reader) apply(kind int, fields *wire.Reader) error {
	switch {
	case kind == kindBegin:
		r.abandon()
		if partition := fields.Below(r.table.Shards()); fields.Err() == nil {
			r.open = partition
		}
	case kind == kindKeys && r.open >= 0:
		defer r.replay.Run(r.now.NodeMs)
		return r.replay.Add(r.table.Shard(r.open), fields.Rest(), r.shiftMs)
	case kind == kindCommit && r.open >= 0:
		if version := custody.ReadVersion(fields); fields.Err() == nil {
			r.restore(r.open, version)
			r.open = -1
		}
	default:
		return errors.New("its sections are out of order")
	}
	return fields.Err()
}

func (r *reader) abandon() {
	if r.open >= 0 {
		shard := r.table.Shard(r.open)
		shard.Lock(r.now.NodeMs)
		shard.Clear()
		shard.Unlock()
		r.open = -1
	}
}
