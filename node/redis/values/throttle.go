package values

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// A token bucket is one moment: when it will be full again. That moment is kept as the key's deadline, which is
// translated when the key moves to a node with another clock, and of which a merge takes the later. The value
// adds only the nanoseconds within the deadline's last millisecond: "bucket:1" and six digits.
const (
	bucketPrefix = "bucket:"
	bucketBytes  = len(bucketPrefix) + 7
	// maxRefill keeps the arithmetic within 64 bits.
	maxRefill = 100 * 365 * 24 * time.Hour
	// fineInterval is the time for one token below which the shard's clock, in milliseconds, is too coarse.
	fineInterval = 10 * time.Millisecond
)

var (
	errThrottleUsage = cellError("Usage: cl.throttle <key> <max_burst> <count per period> <period> [<quantity>]")
	errZeroRate      = cellError("Zero rates are not supported")
)

// cellError words an error as redis-cell does.
func cellError(problem string) error { return errors.New("Cell error: Store error: " + problem) }

// A bucket holds limit tokens, and gains one each interval.
type bucket struct {
	limit           int64
	interval        time.Duration
	count, periodMs int64 // the rate as it was given
}

// A verdict is a bucket's answer. retry is negative if the call passed, or never can.
type verdict struct {
	limited     bool
	remaining   int64
	retry, full time.Duration
}

// take is the generic cell rate algorithm. full is how long the bucket would take to fill.
func (b bucket) take(full time.Duration, quantity int64) verdict {
	v, capacity := verdict{limited: true, retry: -1, full: full}, b.interval*time.Duration(b.limit)
	if quantity <= b.limit {
		if next := full + b.interval*time.Duration(quantity); next <= capacity {
			v.limited, v.full = false, next
		} else {
			v.retry = next - capacity
		}
	}
	v.remaining = int64(max(capacity-v.full, 0) / b.interval)
	return v
}

func parseBucket(args [][]byte) (b bucket, quantity int64, err error) {
	if len(args) != 3 && len(args) != 4 {
		return b, 0, errThrottleUsage
	}
	numbers := [4]int64{3: 1}
	for i, arg := range args {
		var ok bool
		if numbers[i], ok = command.ParseInt(arg); !ok {
			return b, 0, cellError(fmt.Sprintf("Couldn't parse as integer: %.64s", arg))
		}
	}
	burst, count, period, quantity := numbers[0], numbers[1], numbers[2], numbers[3]
	if burst|count|period|quantity < 0 || period > int64(maxRefill/time.Second) {
		return b, 0, command.ErrNotInteger
	}
	if count == 0 || period*int64(time.Second) < count {
		return b, 0, errZeroRate
	}
	b = bucket{limit: burst + 1, interval: time.Duration(period * int64(time.Second) / count), count: count, periodMs: period * 1000}
	if high, capacity := bits.Mul64(uint64(b.limit), uint64(b.interval)); high != 0 || capacity > uint64(maxRefill) {
		return b, 0, command.ErrNotInteger
	}
	return b, quantity, nil
}

func throttle(c *command.Call) error {
	b, quantity, err := parseBucket(c.Args[2:])
	if err != nil {
		return err
	}
	now := time.Duration(c.Shard.Now()) * time.Millisecond
	if b.interval < fineInterval {
		now = c.Clock.Now()
	}
	full, err := load(c).untilFull(now)
	if err != nil {
		return err
	}
	v := b.take(full, quantity)
	v.reply(&c.Reply, b.limit)
	if v.limited {
		deny(c)
		reportDenial(c, b.denial(v))
	}
	if v.full == full {
		return nil
	}
	var room [bucketBytes]byte
	last := now + v.full - 1
	text := strconv.AppendInt(append(room[:0], bucketPrefix...), int64(time.Millisecond+last%time.Millisecond), 10)
	return putKind(c, value.Throttle, text, last.Milliseconds()+1)
}

func (v *verdict) reply(r *command.Reply, limit int64) {
	r.Out = append(r.Out, "*5\r\n"...)
	r.Bool(v.limited)
	for _, n := range [...]int64{limit, v.remaining, wholeSeconds(v.retry), wholeSeconds(v.full)} {
		r.Int(n)
	}
}

func (e entry) untilFull(now time.Duration) (time.Duration, error) {
	if !e.found {
		return 0, nil
	}
	if e.kind != value.Throttle || len(e.value) != bucketBytes {
		return 0, errWrongType
	}
	digits, _ := command.ParseInt(e.value[len(bucketPrefix):])
	lastMs := min(e.deadlineMs-1, (now + maxRefill).Milliseconds())
	last := time.Duration(lastMs)*time.Millisecond + time.Duration(digits)%time.Millisecond
	return max(last+1-now, 0), nil
}

// wholeSeconds rounds up as redis-cell does, which ignores less than a millisecond.
func wholeSeconds(d time.Duration) int64 {
	if d < 0 {
		return -1
	}
	return (d.Milliseconds() + 999) / 1000
}
