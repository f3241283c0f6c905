package model

import (
	"bytes"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/room"
)

// maxUsageChunkBytes is how much of an event may wait for its end, in case it is to be left out.
const maxUsageChunkBytes = 8 << 10

// events scans a stream of server-sent events. A line ends in LF, CR or both, and an event in an empty line.
type events struct {
	tally *tally
	claim room.Claim
	hides bool // the chunk that has only usage

	event []byte // so far
	state eventState
	data  bytes.Buffer // the walker reads this kind in place

	inLine, afterCR bool
	hidLast         bool
	out             []byte
}

type eventState int

const (
	waiting  eventState = iota // none of the event has been passed on
	passing                    // all of it has
	tooLarge                   // likewise, and it is not kept
)

func (s *events) scan(p []byte) []byte {
	s.out = s.out[:0]
	for rest := p; len(rest) > 0; {
		n, ended := s.nextLine(rest)
		s.add(rest[:n])
		if ended {
			s.endEvent()
		}
		rest = rest[n:]
	}
	if !s.hides {
		return p
	}
	return s.out
}

// nextLine gives the length of p's first line, or of as much of it as there is, and whether it ends an event.
// The LF of a CRLF comes by itself.
func (s *events) nextLine(p []byte) (n int, endsEvent bool) {
	if s.afterCR && p[0] == '\n' {
		s.afterCR = false
		return 1, len(s.event) == 0 && s.state == waiting
	}
	line, _, found := bytes.Cut(p, []byte{'\n'})
	line, _, s.afterCR = bytes.Cut(line, []byte{'\r'})
	if !found && !s.afterCR {
		s.inLine = true
		return len(p), false
	}
	endsEvent = len(line) == 0 && !s.inLine
	s.inLine, s.hidLast = false, false
	return len(line) + 1, endsEvent
}

func (s *events) add(part []byte) {
	if s.state == waiting && len(s.event)+len(part) > maxUsageChunkBytes {
		s.pass(s.event)
		s.state = passing
	}
	if s.state != waiting {
		s.pass(part)
	}
	if s.state == tooLarge {
		return
	}
	grown, ok := s.claim.Grow(s.event, len(s.event)+len(part), s.claim.MaxBytes())
	if !ok {
		s.state, s.tally.blind = tooLarge, true
		s.forget()
		return
	}
	s.event = grown
	s.event = append(s.event, part...)
}

func (s *events) pass(p []byte) {
	if s.hides {
		s.out = append(s.out, p...)
	}
}

func (s *events) endEvent() {
	before := len(s.out)
	if s.state == waiting {
		s.pass(s.event)
	}
	endsHidden := s.hidLast && string(s.event) == "\n"
	if s.hidLast = s.read() && s.state == waiting; s.hidLast || endsHidden {
		s.out = s.out[:before]
	}
	s.state = waiting
	s.forget()
}

// read tallies the event, which it may overwrite, and reports whether it has only usage.
func (s *events) read() bool {
	if s.tally.wasted {
		return false
	}
	if delta := loneDelta(s.event); delta != nil {
		s.walk(delta)
		s.tally.readDelta()
		return false
	}
	s.walk(dataOf(s.event))
	return s.tally.peek() == '{' && s.tally.readMessage()
}

func (s *events) walk(json []byte) {
	s.data = *bytes.NewBuffer(json)
	s.tally.reset(&s.data)
}

// loneDelta spares most events the walk. If one has a single delta, and no usage or error, it returns the event from
// that delta's value on. Text cannot imitate a name, as its quotes are escaped.
func loneDelta(event []byte) []byte {
	_, delta, found := bytes.Cut(event, []byte(`delta":`))
	if !found || bytes.Contains(delta, []byte(`delta":`)) || bytes.Contains(delta, []byte("data:")) ||
		bytes.Contains(event, []byte(`rror"`)) {
		return nil
	}
	if _, usage, found := bytes.Cut(event, []byte("usage")); found &&
		(!bytes.HasPrefix(usage, []byte(`":null`)) || bytes.Contains(usage, []byte("usage"))) {
		return nil
	}
	return delta
}

// dataOf joins an event's data lines in place.
func dataOf(event []byte) []byte {
	data := event[:0]
	for lines := range bytes.SplitSeq(event, []byte{'\n'}) {
		for line := range bytes.SplitSeq(lines, []byte{'\r'}) {
			if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
				data = append(data, value...)
			}
		}
	}
	return data
}

func (s *events) forget() {
	if s.event = s.event[:0]; cap(s.event) > freeBytes {
		s.event = nil
		s.walk(nil)
		s.claim.Release()
	}
}

// end reads a last event that lacks its empty line, as the SDKs do.
func (s *events) end() []byte {
	s.out, s.hidLast = s.out[:0], false
	s.endEvent()
	return s.out
}
