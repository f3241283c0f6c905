package values

import (
	"strconv"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// An entry is what a key holds. Its value borrows from the shard.
type entry struct {
	kind       value.Kind
	value      []byte
	deadlineMs int64 // Never if there is no value
	found      bool
}

func load(c *command.Call) entry {
	r := c.Shard.Open(&c.Key)
	v, found := value.Get(&r)
	if !found {
		v.DeadlineMs = ringbuf.Never
	}
	return entry{v.Kind, v.Data, v.DeadlineMs, found}
}

// loadString is load for a command that cannot use a collection.
func loadString(c *command.Call) (entry, error) {
	e := load(c)
	if e.kind.IsCollection() {
		return entry{}, errWrongType
	}
	return e, nil
}

// put stores a string that does not borrow from the shard. A deadline that has passed deletes the key.
func put(c *command.Call, text []byte, deadlineMs int64) error {
	return putKind(c, value.String, text, deadlineMs)
}

func putKind(c *command.Call, kind value.Kind, data []byte, deadlineMs int64) error {
	if len(data) > value.MaxBytes {
		return errTooLong
	}
	r := c.Shard.Open(&c.Key)
	if deadlineMs <= c.Shard.Now() {
		value.Delete(&r)
	} else {
		value.Set(&r, value.Value{Kind: kind, Data: data, DeadlineMs: deadlineMs})
	}
	return nil
}

func deny(c *command.Call) {
	r := c.Shard.Open(&c.Key)
	value.Deny(&r)
}

func replyValue(c *command.Call, e entry) {
	if e.found {
		c.Bulk(e.value)
	} else {
		c.Null()
	}
}

// wallClock is TIME. Scripts store its readings, and a value that moves to another node must mean the same there.
func wallClock(c *command.Call) error {
	var room [20]byte
	now := time.Now()
	c.Array(2)
	c.Bulk(strconv.AppendInt(room[:0], now.Unix(), 10))
	c.Bulk(strconv.AppendInt(room[:0], int64(now.Nanosecond()/1000), 10))
	return nil
}
