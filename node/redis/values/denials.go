package values

import (
	"math"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// reportDenial names a key in top and the throttle log, with its command in the place of a service.
func reportDenial(c *command.Call, why tally.Denial) {
	c.Denials.Denied(c.Key.Hash(), c.Args[1][:min(len(c.Args[1]), ringbuf.MaxNameBytes)], c.Command.Name, why)
}

// rate describes a count in a time. A time that a Limit cannot hold, of over 49 days, is left out.
func rate(count, windowMs int64) limit.Limit {
	if windowMs > math.MaxUint32 {
		windowMs = 0
	}
	return limit.Limit{Max: count, WindowMs: uint32(windowMs)}
}

func (b bucket) denial(v verdict) tally.Denial {
	why := tally.Denial{Capacity: b.limit, WindowMs: (b.interval * time.Duration(b.limit)).Milliseconds(), RetryMs: -1}
	why.Limit = rate(b.count, b.periodMs)
	if why.Limit.WindowMs > 0 {
		why.Limit.Kind, why.Limit.Burst = limit.Bucket, uint32(min(b.limit, math.MaxUint32))
	}
	if v.retry >= 0 {
		why.RetryMs = (v.retry + time.Millisecond - 1).Milliseconds()
	}
	return why
}

// denial describes an INCREX that would have passed a bound. The count starts again when its key expires.
func (in *increment) denial(c *command.Call, old entry, bound int64) tally.Denial {
	why := tally.Denial{Capacity: bound, WindowMs: in.windowMs, RetryMs: -1, Limit: rate(bound, in.windowMs)}
	if old.deadlineMs != ringbuf.Never {
		why.RetryMs = old.deadlineMs - c.Shard.Now()
	}
	return why
}
