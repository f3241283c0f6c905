package client

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/elastic/go-freelru"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	decisionFields = 6 // and then the rows, if they were asked for
	maxLabels      = 4 << 10
)

// A reader takes a reply apart. Whatever is not as expected sets bad, which is checked once at the end.
type reader struct {
	rest []byte
	bad  bool
}

// line returns the next line, which must be of that type.
func (r *reader) line(kind byte) []byte {
	end := bytes.IndexByte(r.rest, '\n')
	if end < 2 || r.rest[0] != kind {
		r.bad = true
		return nil
	}
	line := r.rest[1 : end-1]
	r.rest = r.rest[end+1:]
	return line
}

func (r *reader) number(kind byte) int64 {
	n, err := strconv.ParseInt(string(r.line(kind)), 10, 64)
	r.bad = r.bad || err != nil
	return n
}

func (r *reader) integer() int64          { return r.number(':') }
func (r *reader) duration() time.Duration { return milliseconds(r.integer()) }

// array reads a length, which cannot be more than the bytes that are left.
func (r *reader) array() int {
	n := r.number('*')
	if n < 0 || n > int64(len(r.rest)) {
		r.bad = true
		return 0
	}
	return int(n)
}

// value returns the whole of the next value, whatever it holds.
func (r *reader) value() []byte {
	start := r.rest
	for left := 1; left > 0 && !r.bad; left-- {
		switch {
		case len(r.rest) == 0:
			r.bad = true
		case r.rest[0] == '*':
			left += r.array()
		case r.rest[0] == '$':
			r.skipBulk()
		default:
			r.line(r.rest[0])
		}
	}
	return start[:len(start)-len(r.rest)]
}

func (r *reader) skipBulk() {
	if n := r.number('$'); n > int64(len(r.rest)-len("\r\n")) && n >= 0 {
		r.bad = true
	} else if n >= 0 {
		r.rest = r.rest[n+int64(len("\r\n")):]
	}
}

func (c *call) readReply(labels *labels) error {
	r := reader{rest: c.command.reply}
	if c.op == opReset || c.op == opSettle {
		c.found = r.integer() == 1
	} else {
		c.readDecision(&r, labels)
	}
	if r.bad {
		return fmt.Errorf("ringlimit: the reply %.200q is not a decision", c.command.reply)
	}
	return nil
}

func (c *call) readDecision(r *reader, labels *labels) {
	if r.array() < decisionFields {
		r.bad = true
	}
	c.result = Result{
		Allowed: r.integer() == 1, Limit: r.integer(), Remaining: r.integer(),
		RetryAfter: r.duration(), ResetAfter: r.duration(), Window: r.duration(), Source: FromStore,
	}
	if !c.wantsRows() {
		return
	}
	rows := r.array()
	c.rows = make([]Row, 0, rows)
	for i := 0; i < rows && !r.bad; i++ {
		if row, ok := readRow(r.value(), labels); ok && row.Pair >= 0 && row.Pair <= len(c.and) {
			row.Share = slices.ContainsFunc(c.rows, func(r Row) bool { return !r.Share && r.Policy == row.Policy && r.per != row.per })
			c.rows = append(c.rows, row)
		}
	}
	if c.detail {
		c.result.rows = &c.rows
	}
}

// readRow fails for a row that only a newer client could read. Further fields at its end do no harm.
func readRow(text []byte, labels *labels) (row Row, ok bool) {
	r := reader{rest: text}
	r.array()
	policy, words := r.line('+'), r.line('+')
	row.Allowed, row.Remaining, row.RetryAfter, row.ResetAfter = r.integer() == 1, r.integer(), r.duration(), r.duration()
	row.Pair = int(r.integer())
	per := r.line('+')
	ok = !r.bad && labels.fill(&row, policy, words, per)
	return row, ok
}

// labels remembers what the texts of a row mean, as few of them come up again and again.
type labels struct {
	mu     sync.Mutex // guards byText
	byText *freelru.LRU[digest, *label]
}

type label struct {
	policy, text string
	limit        limit.Limit
	per          attr.Per
}

// parseLabel returns nil for texts that it cannot read.
func parseLabel(policy, text, perText string) *label {
	parsed, limitErr := limit.Parse(text)
	per, perErr := attr.ParsePer(perText)
	if limitErr != nil || perErr != nil {
		return nil
	}
	return &label{policy, text, parsed, per}
}

// fill sets the fields of a row that follow from its texts.
func (l *labels) fill(row *Row, policy, text, per []byte) (ok bool) {
	key := digest(maphash.Bytes(seed, policy)).with(maphash.Bytes(seed, text)).with(maphash.Bytes(seed, per))
	l.mu.Lock()
	known, ok := l.byText.Get(key)
	l.mu.Unlock()
	if !ok {
		known = parseLabel(string(policy), string(text), string(per))
		l.mu.Lock()
		l.byText.Add(key, known)
		l.mu.Unlock()
	}
	if known == nil {
		return false
	}
	row.Policy, row.Text, row.Limit, row.per = known.policy, known.text, known.limit, known.per
	row.Capacity, row.Window = row.Limit.Capacity(), windowOf(row.Limit)
	return true
}

// windowOf is the window that a reply gives for a limit.
func windowOf(l limit.Limit) time.Duration {
	switch {
	case l.IsBilled():
		return milliseconds(l.Calendar.At(time.Now().UnixMilli()).LengthMs())
	case l.Paces():
		return milliseconds((int64(l.Burst)*int64(l.WindowMs) + l.Max - 1) / l.Max)
	}
	return milliseconds(int64(l.WindowMs))
}
