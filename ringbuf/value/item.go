package value

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// An Item is one member of a collection. Its bytes are good until the collection next changes, and are read-only.
type Item struct {
	Name  []byte  // a hash's field, a set's member or a list's element
	Value []byte  // in a hash
	Score float64 // in a sorted set
}

// before is the order of a sorted set.
func (it *Item) before(other *Item) bool {
	return it.Score < other.Score || it.Score == other.Score && bytes.Compare(it.Name, other.Name) < 0
}

const scoreBytes = 8

// appendItem writes an item as it is both packed in memory and sent: a sorted set's score, the name, a hash's value.
func (k Kind) appendItem(dst []byte, it *Item) []byte {
	if k == SortedSet {
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(it.Score))
	}
	dst = wire.AppendBytes(dst, it.Name)
	if k == Hash {
		dst = wire.AppendBytes(dst, it.Value)
	}
	return dst
}

// itemBytes is how much appendItem writes.
func (k Kind) itemBytes(it *Item) int {
	switch k {
	case SortedSet:
		return scoreBytes + textBytes(it.Name)
	case Hash:
		return textBytes(it.Name) + textBytes(it.Value)
	}
	return textBytes(it.Name)
}

// textBytes counts the length too, which takes a byte for each 7 bits.
func textBytes(text []byte) int { return (bits.Len(uint(len(text)|1))+6)/7 + len(text) }

// readItem reads the well-formed item at an offset, and returns where it ends.
func (k Kind) readItem(data []byte, at int, it *Item) (end int) {
	if k == SortedSet {
		it.Score = math.Float64frombits(binary.LittleEndian.Uint64(data[at:]))
		at += scoreBytes
	}
	it.Name, at = readText(data, at)
	if k == Hash {
		it.Value, at = readText(data, at)
	}
	return at
}

func readText(data []byte, at int) (text []byte, end int) {
	length, width := uint64(data[at]), 1
	if length >= 1<<7 {
		length, width = binary.Uvarint(data[at:])
	}
	end = at + width + int(length)
	return data[at+width : end : end], end
}

// cutItem is readItem for bytes from another node or the disk.
func (k Kind) cutItem(fields *wire.Reader, it *Item) {
	if rest := fields.Rest(); k == SortedSet && len(rest) >= scoreBytes {
		it.Score = math.Float64frombits(binary.LittleEndian.Uint64(rest))
		*fields = wire.NewReader(rest[scoreBytes:])
	} else if k == SortedSet {
		fields.Fail()
	}
	it.Name = fields.Bytes()
	if k == Hash {
		it.Value = fields.Bytes()
	}
	if math.IsNaN(it.Score) || len(it.Name) > MaxBytes || len(it.Value) > MaxBytes {
		fields.Fail()
	}
}
