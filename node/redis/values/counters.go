package values

import (
	"errors"
	"math"
	"strconv"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf"
)

var errOverflow = errors.New("ERR increment or decrement would overflow")

// count reads a counter. A key with no value counts 0.
func (e entry) count() (int64, error) {
	n, ok := command.ParseInt(e.value)
	if e.found && !ok {
		return 0, command.ErrNotInteger
	}
	return n, nil
}

func putCount(c *command.Call, n, deadlineMs int64) error {
	var room [20]byte
	return put(c, strconv.AppendInt(room[:0], n, 10), deadlineMs)
}

func overflows(n, by int64) bool { return n+by < n != (by < 0) }

func add(c *command.Call, by int64) error {
	old, err := loadString(c)
	if err != nil {
		return err
	}
	n, err := old.count()
	if err != nil {
		return err
	}
	if overflows(n, by) {
		return errOverflow
	}
	c.Int(n + by)
	return putCount(c, n+by, old.deadlineMs)
}

func step(by int64) command.Handler {
	return func(c *command.Call) error { return add(c, by) }
}

func incrBy(c *command.Call) error {
	by, ok := command.ParseInt(c.Args[2])
	if !ok {
		return command.ErrNotInteger
	}
	return add(c, by)
}

func decrBy(c *command.Call) error {
	by, ok := command.ParseInt(c.Args[2])
	if !ok {
		return command.ErrNotInteger
	}
	if by == math.MinInt64 {
		return errors.New("ERR decrement would overflow")
	}
	return add(c, -by)
}

const (
	increments     = optionByInt | optionByFloat
	increxExpiries = expiries | optionPersist
)

var increxKeywords = command.Keywords{
	{Name: "ubound", Value: "<most>", Option: optionMost, Excludes: optionMost},
	{Name: "px", Value: "<ms>", Option: optionPX, Excludes: increxExpiries},
	{Name: "ex", Value: "<seconds>", Option: optionEX, Excludes: increxExpiries},
	{Name: "enx", Option: optionENX, Excludes: optionENX | optionPersist},
	{Name: "byint", Value: "<n>", Option: optionByInt, Excludes: increments},
	{Name: "byfloat", Value: "<n>", Option: optionByFloat, Excludes: increments},
	{Name: "lbound", Value: "<least>", Option: optionLeast, Excludes: optionLeast},
	{Name: "saturate", Option: optionSaturate, Excludes: optionSaturate},
	{Name: "exat", Value: "<unix-seconds>", Option: optionEXAT, Excludes: increxExpiries},
	{Name: "pxat", Value: "<unix-ms>", Option: optionPXAT, Excludes: increxExpiries},
	{Name: "persist", Option: optionPersist, Excludes: increxExpiries | optionENX},
}

// An increment is the options of INCREX. The bounds stay text until it is known what kind of number they are.
type increment struct {
	given               command.Option
	by                  int64
	byFloat             *float
	least, most, expiry []byte
	deadlineMs          int64
	windowMs            int64 // of EX or PX
}

var errBounds = errors.New("ERR LBOUND can't be greater than UBOUND")

func (in *increment) parse(args [][]byte) (err error) {
	for options := (command.Options{Args: args}); options.More() && err == nil; {
		option, unreadable := options.Next(increxKeywords)
		if unreadable != nil {
			return command.ErrSyntax
		}
		in.given = options.Seen
		switch value := options.Value; option {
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
func (in *increment) integer(o command.Option, text []byte, otherwise int64, name string) (int64, error) {
	if in.given&o == 0 {
		return otherwise, nil
	}
	n, ok := command.ParseInt(text)
	if !ok {
		return 0, errors.New("ERR " + name + " is not an integer or out of range")
	}
	return n, nil
}

// open reads the expiry, which Redis checks after the bounds, and then the key. It leaves the key's next deadline in in.
func (in *increment) open(c *command.Call) (old entry, err error) {
	if in.given&optionENX != 0 && in.given&expiries == 0 {
		return old, errors.New("ERR ENX flag requires an expiration")
	}
	if in.deadlineMs, err = optionalDeadline(c, in.given, in.expiry, "increx"); err != nil {
		return old, err
	}
	if in.given&(optionEX|optionPX) != 0 {
		in.windowMs = in.deadlineMs - c.Shard.Now()
	}
	if old, err = loadString(c); err != nil {
		return old, err
	}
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

func increx(c *command.Call) error {
	in := increment{by: 1}
	if err := in.parse(c.Args[2:]); err != nil {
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
		deny(c)
		if in.given&optionSaturate == 0 {
			reportDenial(c, in.denial(c, old, next))
			replyCount(c, n, 0)
			return nil
		}
	}
	if next-n < 0 != (next < n) {
		return errors.New("ERR applied increment would overflow")
	}
	replyCount(c, next, next-n)
	return putCount(c, next, in.deadlineMs)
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

func replyCount(c *command.Call, n, added int64) {
	c.Array(2)
	c.Int(n)
	c.Int(added)
}
