package tally

// maxValueDenials is how many a Recorder holds before it must be flushed. One script can be denied thousands of times.
const maxValueDenials = 256

// A valueDenial is a denial by a Redis command. It shows in Top and the log, but is no decision: the calls that such
// commands allow are not counted, so the share of denials would mean nothing.
type valueDenial struct {
	hash               uint64
	start, keyEnd, end int // of its key and its command, in names
	why                Denial
}

// A ValueRecorder gathers the denials of Redis commands in one batch. It is for one goroutine at a time.
type ValueRecorder struct {
	Tally   *Tally
	denials []valueDenial
	names   []byte
	column  int // of the sheet that was free last time
}

// Denied notes that a command refused a call on a key. It copies the key, which a script writes over.
func (r *ValueRecorder) Denied(hash uint64, key []byte, command string, why Denial) {
	start := len(r.names)
	r.names = append(append(r.names, key...), command...)
	r.denials = append(r.denials, valueDenial{hash, start, start + len(key), len(r.names), why})
	if len(r.denials) == maxValueDenials {
		r.flush()
	}
}

// Flush counts what was noted.
func (r *ValueRecorder) Flush() {
	if len(r.denials) > 0 {
		r.flush()
	}
}

func (r *ValueRecorder) flush() {
	s := r.Tally.take(r.column)
	defer s.mu.Unlock()
	for i := range r.denials {
		d := &r.denials[i]
		if e := s.denials.count(d.hash, r.names[d.start:d.keyEnd], r.names[d.keyEnd:d.end]); e != nil {
			e.denial = d.why
		}
	}
	s.valuesDenied += uint64(len(r.denials))
	r.denials, r.names, r.column = r.denials[:0], r.names[:0], s.column
}
