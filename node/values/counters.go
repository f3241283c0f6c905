package values

import (
	"errors"
	"math"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/ringbuf"
)

var errOverflow = errors.New("ERR increment or decrement would overflow")

// count reads a counter. A key with no value counts 0.
func (e entry) count() (int64, error) {
	n, ok := ParseInt(e.value)
	if e.found && !ok {
		return 0, ErrNotInteger
	}
	return n, nil
}

func (c *Call) storeCount(n, deadlineMs int64) error {
	var room [20]byte
	return c.store(strconv.AppendInt(room[:0], n, 10), deadlineMs)
}

func overflows(n, by int64) bool { return n+by < n != (by < 0) }

func (c *Call) add(by int64) error {
	old := c.load()
	n, err := old.count()
	if err != nil {
		return err
	}
	if overflows(n, by) {
		return errOverflow
	}
	c.integer(n + by)
	return c.storeCount(n+by, old.deadlineMs)
}

func step(by int64) func(*Call, [][]byte) error {
	return func(c *Call, _ [][]byte) error { return c.add(by) }
}

func incrBy(c *Call, args [][]byte) error {
	by, ok := ParseInt(args[2])
	if !ok {
		return ErrNotInteger
	}
	return c.add(by)
}

func decrBy(c *Call, args [][]byte) error {
	by, ok := ParseInt(args[2])
	if !ok {
		return ErrNotInteger
	}
	if by == math.MinInt64 {
		return errors.New("ERR decrement would overflow")
	}
	return c.add(-by)
}

const (
	increments     = optionByInt | optionByFloat
	increxExpiries = expiries | optionPersist
)

var increxKeywords = []keyword{
	{"ubound", optionMost, optionMost}, {"px", optionPX, increxExpiries}, {"ex", optionEX, increxExpiries},
	{"enx", optionENX, optionENX | optionPersist}, {"byint", optionByInt, increments}, {"byfloat", optionByFloat, increments},
	{"lbound", optionLeast, optionLeast}, {"saturate", optionSaturate, optionSaturate},
	{"exat", optionEXAT, increxExpiries}, {"pxat", optionPXAT, increxExpiries}, {"persist", optionPersist, increxExpiries | optionENX},
}

// An increment is the options of INCREX. The bounds stay text until it is known what kind of number they are.
type increment struct {
	given               option
	by                  int64
	byFloat             *float
	least, most, expiry []byte
	deadlineMs          int64
}

var errBounds = errors.New("ERR LBOUND can't be greater than UBOUND")

func (in *increment) parse(args [][]byte) (err error) {
	for len(args) > 0 && err == nil {
		option, value, rest := cutOption(increxKeywords, in.given, args)
		in.given, args = in.given|option, rest
		switch option {
		case 0:
			return errSyntax
		case optionByInt:
			in.by, err = in.integer(option, value, 0, "Increment")
		case optionByFloat:
			if in.byFloat, err = in.float(option, value, 0, "Increment"); err == nil && in.byFloat.IsInf() {
				return errors.New("ERR BYFLOAT increment cannot be Infinity")
			}
		case optionLeast:
			in.least = value
		case optionMost:
			in.most = value
		case optionEX, optionPX, optionEXAT, optionPXAT:
			in.expiry = value
		}
	}
	return err
}

// integer reads an option's value, if the option was given.
func (in *increment) integer(o option, text []byte, otherwise int64, name string) (int64, error) {
	if in.given&o == 0 {
		return otherwise, nil
	}
	n, ok := ParseInt(text)
	if !ok {
		return 0, errors.New("ERR " + name + " is not an integer or out of range")
	}
	return n, nil
}

// open reads the expiry, which Redis checks after the bounds, and then the key. It leaves the key's next deadline in in.
func (in *increment) open(c *Call) (old entry, err error) {
	if in.given&optionENX != 0 && in.given&expiries == 0 {
		return old, errors.New("ERR ENX flag requires an expiration")
	}
	if in.deadlineMs, err = c.optionalDeadline(in.given, in.expiry, "increx"); err != nil {
		return old, err
	}
	old = c.load()
	if in.given&increxExpiries == 0 || in.given&optionENX != 0 && old.deadlineMs != ringbuf.Never {
		in.deadlineMs = old.deadlineMs
	}
	return old, nil
}

func (in *increment) integerBounds() (least, most int64, err error) {
	if least, err = in.integer(optionLeast, in.least, math.MinInt64, "LBOUND"); err != nil {
		return 0, 0, err
	}
	if most, err = in.integer(optionMost, in.most, math.MaxInt64, "UBOUND"); err == nil && least > most {
		err = errBounds
	}
	return least, most, err
}

func increx(c *Call, args [][]byte) error {
	in := increment{by: 1}
	if err := in.parse(args[2:]); err != nil {
		return err
	}
	if in.byFloat != nil {
		return in.addFloat(c)
	}
	least, most, err := in.integerBounds()
	if err != nil {
		return err
	}
	old, err := in.open(c)
	if err != nil {
		return err
	}
	n, err := old.count()
	if err != nil {
		return err
	}
	next, fits := addWithin(n, in.by, least, most)
	if !fits {
		if c.Shard.Deny(c.Key); in.given&optionSaturate == 0 {
			c.counted(n, 0)
			return nil
		}
	}
	if next-n < 0 != (next < n) {
		return errors.New("ERR applied increment would overflow")
	}
	c.counted(next, next-n)
	return c.storeCount(next, in.deadlineMs)
}

// addWithin returns the sum, or the bound that it passes.
func addWithin(n, by, least, most int64) (sum int64, fits bool) {
	switch {
	case !overflows(n, by):
		sum = min(max(n+by, least), most)
		return sum, sum == n+by
	case by > 0:
		return most, false
	}
	return least, false
}

func (c *Call) counted(n, added int64) {
	c.out = redcon.AppendArray(c.out, 2)
	c.integer(n)
	c.integer(added)
}
