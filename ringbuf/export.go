package ringbuf

import "github.com/ringlimit/ringlimit/ringbuf/op"

// leastOpBytes is the size of an op with no key or body.
const leastOpBytes = 16

// Export appends about maxBytes of puts for the live keys after c, and reports whether it reached the end.
// The shard may change between calls: a key that is there throughout is exported at least once, so the puts,
// interleaved with the journal in the order they were taken, rebuild the shard exactly.
func (s *Shard) Export(dst []byte, c *Cursor, maxBytes int) (ops []byte, done bool) {
	s.closeBatch()
	w := putWriter{list: dst}
	done = s.putRecords(&w, c, maxBytes/leastOpBytes+1, maxBytes, nil)
	if done && s.evicted != (gap{}) {
		w.list = w.writer.Append(w.list, s.evicted.op())
	}
	if done && len(s.history) > 0 {
		return w.writer.Append(w.list, &op.Op{Action: op.History, Body: s.history.append(nil)}), true
	}
	return w.list, done
}

// Extract is Export for a reader that wants only some records, and no history. It looks at up to maxRecords.
func (s *Shard) Extract(dst []byte, c *Cursor, maxRecords, maxBytes int, keep func(*Record) bool) (ops []byte, done bool) {
	w := putWriter{list: dst}
	done = s.putRecords(&w, c, maxRecords, maxBytes, keep)
	return w.list, done
}

// putRecords adds about maxBytes of the records after c to w. A nil keep takes every one.
func (s *Shard) putRecords(w *putWriter, c *Cursor, maxRecords, maxBytes int, keep func(*Record) bool) (done bool) {
	end := len(w.list) + maxBytes
	return s.Walk(c, maxRecords, func(r *Record) bool {
		if keep == nil || keep(r) {
			for e := range r.Entries() {
				w.add(r, e)
			}
		}
		return len(w.list) < end
	})
}
