package values

import (
	"errors"
	"fmt"
	"math"

	"github.com/ringlimit/ringlimit/ringbuf"
)

const expirySyntax = "EX <seconds> | PX <ms> | EXAT <unix-seconds> | PXAT <unix-ms>"

// A unit is a way to give a deadline.
type unit struct {
	ms       int64
	absolute bool
}

var (
	seconds     = unit{ms: 1000}
	millis      = unit{ms: 1}
	unixSeconds = unit{ms: 1000, absolute: true}
	unixMillis  = unit{ms: 1, absolute: true}
)

func badExpiry(command string) error {
	return fmt.Errorf("ERR invalid expire time in '%s' command", command)
}

// deadline puts a time on the node's clock. One beyond the table's range, which ends in 2527, is moved to that end.
func (c *Call) deadline(text []byte, u unit, command string) (int64, error) {
	n, ok := ParseInt(text)
	if !ok {
		return 0, ErrNotInteger
	}
	ms, nowMs := n*u.ms, c.Shard.Now()
	if ms/u.ms != n || !u.absolute && ms > math.MaxInt64-nowMs {
		return 0, badExpiry(command)
	}
	if ms = min(max(ms, -ringbuf.Never), 2*ringbuf.Never); u.absolute {
		ms -= c.Clock.StepMs()
	} else {
		ms += nowMs
	}
	return min(ms, ringbuf.Never-1), nil
}

// positiveDeadline is deadline for the commands that also store a value.
func (c *Call) positiveDeadline(text []byte, u unit, command string) (int64, error) {
	deadlineMs, err := c.deadline(text, u, command)
	if err == nil && (text[0] == '-' || text[0] == '0') {
		return 0, badExpiry(command)
	}
	return deadlineMs, err
}

// optionalDeadline reads the value of EX or its kin. It is Never if none was given.
func (c *Call) optionalDeadline(given option, text []byte, command string) (int64, error) {
	switch given & expiries {
	case optionEX:
		return c.positiveDeadline(text, seconds, command)
	case optionPX:
		return c.positiveDeadline(text, millis, command)
	case optionEXAT:
		return c.positiveDeadline(text, unixSeconds, command)
	case optionPXAT:
		return c.positiveDeadline(text, unixMillis, command)
	}
	return ringbuf.Never, nil
}

var expireKeywords = []keyword{{"nx", optionNX, 0}, {"xx", optionXX, 0}, {"gt", optionGT, 0}, {"lt", optionLT, 0}}

func parseExpireOptions(args [][]byte) (given option, err error) {
	for len(args) > 0 {
		option, _, rest := cutOption(expireKeywords, given, args)
		if option == 0 {
			return 0, fmt.Errorf("ERR Unsupported option %.64s", args[0])
		}
		given, args = given|option, rest
	}
	switch {
	case given&optionNX != 0 && given != optionNX:
		return 0, errors.New("ERR NX and XX, GT or LT options at the same time are not compatible")
	case given&optionGT != 0 && given&optionLT != 0:
		return 0, errors.New("ERR GT and LT options at the same time are not compatible")
	}
	return given, nil
}

func expireCommand(name string, u unit, syntax string) *Command {
	return &Command{
		Name: name, Arity: -3, Write: true, Syntax: "<key> " + syntax + " [NX | XX | GT | LT]", Summary: "Sets a value's deadline.",
		Frees: func(args [][]byte) bool { return anyNegative(args) || string(args[2]) == "0" },
		run: func(c *Call, args [][]byte) error {
			given, err := parseExpireOptions(args[3:])
			if err != nil {
				return err
			}
			deadlineMs, err := c.deadline(args[2], u, name)
			if err != nil {
				return err
			}
			return c.expire(given, deadlineMs)
		},
	}
}

func (c *Call) expire(given option, deadlineMs int64) error {
	old := c.load()
	refused := !old.found ||
		given&optionNX != 0 && old.deadlineMs != ringbuf.Never || given&optionXX != 0 && old.deadlineMs == ringbuf.Never ||
		given&optionGT != 0 && deadlineMs <= old.deadlineMs || given&optionLT != 0 && deadlineMs >= old.deadlineMs
	// A bucket's deadline is its level, so it can be deleted but not moved.
	if c.boolean(!refused); refused || isBucket(old.value) && deadlineMs > c.Shard.Now() {
		return nil
	}
	var room [32]byte
	return c.store(append(room[:0], old.value...), deadlineMs)
}

func persist(c *Call, _ [][]byte) error { return c.expire(optionXX, ringbuf.Never) }

func timeLeft(u unit) func(*Call, [][]byte) error {
	return func(c *Call, _ [][]byte) error {
		switch e := c.load(); {
		case !e.found:
			c.integer(-2)
		case e.deadlineMs == ringbuf.Never:
			c.integer(-1)
		default:
			c.integer((e.deadlineMs - c.Shard.Now() + u.ms/2) / u.ms)
		}
		return nil
	}
}
