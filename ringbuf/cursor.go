package ringbuf

import "github.com/ringlimit/ringlimit/ringbuf/wire"

// walkAhead is how many blocks before it needs them a walk fetches. The processor cannot guess where the next page lies.
const walkAhead = 12

// A Cursor is a place in a walk over a shard's records. The zero Cursor is the start.
type Cursor struct {
	class      int // counted from 1
	left       int
	generation uint64
	pass       uint8 // of Merge
}

// Walk visits up to maxRecords records after c, until visit returns false, and reports whether it reached the end.
// The shard may change between calls: a record that is there throughout is visited at least once, and again if it grows.
// visit must not add or resize entries, and its record's key is good only until it returns.
func (s *Shard) Walk(c *Cursor, maxRecords int, visit func(r *Record) (more bool)) (done bool) {
	var key Key
	r := Record{shard: s, key: &key}
	for range maxRecords {
		if r.block = s.next(c); r.block == nil {
			return true
		}
		if key = s.keyOf(r.block); !visit(&r) {
			break
		}
	}
	return false
}

// next returns the block after c, or nil. It takes each class from its end, so the block that
// fills a hole is never one that the walk would then miss.
func (s *Shard) next(c *Cursor) *block {
	if c.generation != s.generation {
		*c = Cursor{generation: s.generation, pass: c.pass}
	}
	for c.class == 0 || min(c.left, int(s.classes[c.class-1].count)) == 0 {
		if c.class == len(s.classes) {
			c.left = 0
			return nil
		}
		c.class, c.left = c.class+1, int(s.classes[c.class].count)
	}
	c.left = min(c.left, int(s.classes[c.class-1].count)) - 1
	if ahead := c.left - walkAhead; ahead >= 0 {
		start := s.arena.address(s.nth(c.class-1, ahead))
		prefetch([]uintptr{start, start + lineBytes})
	}
	return s.arena.block(s.nth(c.class-1, c.left))
}

// A position is a cursor as a number, which a client can hold. 0 is the start. Its bits, from the top:
//
//	| tag (11) | class (4) | blocks left (28) |
//
// The tag stands for the table and the shard's generation, so that a walk starts again where its keys have moved.
const (
	PositionBits  = 43
	positionTag   = 32
	positionClass = 28
)

func (s *Shard) tag() uint64 {
	return (s.table.hash([]byte("position"), nil) + s.generation) % (1 << (PositionBits - positionTag))
}

// PositionOf is that of a cursor that has started and is not at the end.
func (s *Shard) PositionOf(c *Cursor) uint64 {
	return s.tag()<<positionTag | uint64(c.class)<<positionClass | uint64(c.left)
}

// CursorAt takes any number.
func (s *Shard) CursorAt(position uint64) Cursor {
	c := Cursor{class: int(uint32(position) >> positionClass), left: int(position % (1 << positionClass)), generation: s.generation}
	if position>>positionTag != s.tag() || c.class > len(s.classes) {
		return Cursor{}
	}
	return c
}

// A tableCursor goes round the shards for ever.
type tableCursor struct {
	Cursor
	shard int
}

func (c *tableCursor) nextShard(shards int) { *c = tableCursor{shard: (c.shard + 1) % shards} }

// AppendCursor appends a form of a cursor that only this shard's ReadCursor understands.
func (s *Shard) AppendCursor(dst []byte, c Cursor) []byte {
	return wire.Append(dst, c.generation, uint64(c.class), uint64(c.left))
}

// ReadCursor is the inverse of AppendCursor. If the shard's keys have been replaced since, it returns the start and false.
func (s *Shard) ReadCursor(fields *wire.Reader) (c Cursor, valid bool) {
	const maxRecords = 1 << 31
	c.generation = fields.Uint()
	c.class, c.left = int(fields.UpTo(int64(len(s.classes)))), int(fields.UpTo(maxRecords-1))
	if fields.Err() != nil || c.generation != s.generation {
		return Cursor{}, false
	}
	return c, true
}
