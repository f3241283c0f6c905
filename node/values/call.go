package values

import (
	"strconv"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// An entry is what a key holds. Its value borrows from the shard.
type entry struct {
	value      []byte
	deadlineMs int64 // Never if there is no value
	found      bool
}

func load(c *command.Call) entry {
	value, deadlineMs, found := c.Shard.Use(&c.Key)
	if !found {
		deadlineMs = ringbuf.Never
	}
	return entry{value, deadlineMs, found}
}

// put takes a value that does not borrow from the shard. A deadline that has passed deletes the key.
func put(c *command.Call, value []byte, deadlineMs int64) error {
	switch {
	case len(value) > ringbuf.MaxValueBytes:
		return errTooLong
	case deadlineMs <= c.Shard.Now():
		c.Shard.Delete(&c.Key)
	default:
		c.Shard.Set(&c.Key, value, deadlineMs)
	}
	return nil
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
