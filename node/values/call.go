package values

import (
	"math"
	"strconv"
	"time"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// A Call is where a command runs. It can be used again.
type Call struct {
	Shard *ringbuf.Shard // locked
	Key   *ringbuf.Key
	Clock *replication.Clock
	RESP3 bool
	out   []byte
}

// An entry is what a key holds. Its value borrows from the shard.
type entry struct {
	value      []byte
	deadlineMs int64 // Never if there is no value
	found      bool
}

func (c *Call) load() entry {
	value, deadlineMs, found := c.Shard.Use(c.Key)
	if !found {
		deadlineMs = ringbuf.Never
	}
	return entry{value, deadlineMs, found}
}

// store takes a value that does not borrow from the shard. A deadline that has passed deletes the key.
func (c *Call) store(value []byte, deadlineMs int64) error {
	switch {
	case len(value) > ringbuf.MaxValueBytes:
		return errTooLong
	case deadlineMs <= c.Shard.Now():
		c.Shard.Delete(c.Key)
	default:
		c.Shard.Set(c.Key, value, deadlineMs)
	}
	return nil
}

func (c *Call) integer(n int64) { c.out = appendInt(c.out, n) }

// appendInt writes the small numbers that most replies hold without a call to strconv.
func appendInt(out []byte, n int64) []byte {
	switch {
	case n == -1:
		return append(out, ":-1\r\n"...)
	case uint64(n) < 10:
		return append(out, ':', '0'+byte(n), '\r', '\n')
	case uint64(n) < 100:
		return append(out, ':', '0'+byte(n/10), '0'+byte(n%10), '\r', '\n')
	case uint64(n) < 1000:
		return append(out, ':', '0'+byte(n/100), '0'+byte(n/10%10), '0'+byte(n%10), '\r', '\n')
	}
	return redcon.AppendInt(out, n)
}

func (c *Call) boolean(b bool) {
	if b {
		c.integer(1)
	} else {
		c.integer(0)
	}
}

func (c *Call) value(e entry) {
	if e.found {
		c.out = redcon.AppendBulk(c.out, e.value)
	} else {
		c.out = AppendNull(c.out, c.RESP3)
	}
}

// AppendNull appends the reply that stands for nothing.
func AppendNull(out []byte, resp3 bool) []byte {
	if resp3 {
		return append(out, "_\r\n"...)
	}
	return redcon.AppendNull(out)
}

// AppendDouble appends a number's text, as RESP3's type for it or as a string.
func AppendDouble(out, text []byte, resp3 bool) []byte {
	if resp3 {
		return append(append(append(out, ','), text...), "\r\n"...)
	}
	return redcon.AppendBulk(out, text)
}

// AppendTime appends the reply to TIME. That is the wall clock: scripts store its readings, and a value
// that moves to another node must mean the same there.
func AppendTime(out []byte, now time.Time) []byte {
	var room [20]byte
	out = redcon.AppendBulk(redcon.AppendArray(out, 2), strconv.AppendInt(room[:0], now.Unix(), 10))
	return redcon.AppendBulk(out, strconv.AppendInt(room[:0], int64(now.Nanosecond()/1000), 10))
}

// ParseInt takes an integer only as Redis itself would write it: no plus sign, space or leading zero.
func ParseInt(text []byte) (n int64, ok bool) {
	digits, negative := text, len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var size uint64
	for _, digit := range digits {
		if digit-'0' > 9 {
			return 0, false
		}
		size = size*10 + uint64(digit-'0')
	}
	if negative {
		return int64(-size), size <= -math.MinInt64
	}
	return int64(size), size <= math.MaxInt64
}
