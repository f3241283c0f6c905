package ringbuf

import "github.com/ringlimit/ringlimit/ringbuf/wire"

// Extract is Export for a reader that wants only some records, and no history. It looks at up to maxRecords.
func (s *Shard) Extract(dst []byte, c *Cursor, maxRecords, maxBytes int, keep func(*Record) bool) (ops []byte, done bool) {
	w, end := putWriter{list: dst}, len(dst)+maxBytes
	done = s.Walk(c, maxRecords, func(r *Record) bool {
		if keep(r) {
			for e := range r.Entries() {
				w.add(r, e)
			}
		}
		return len(w.list) < end
	})
	return w.list, done
}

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
