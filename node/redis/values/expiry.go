package values

import (
	"errors"
	"fmt"
	"math"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/value"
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

func badExpiry(name string) error {
	return fmt.Errorf("ERR invalid expire time in '%s' command", name)
}

// deadline puts a time on the node's clock. One beyond the table's range, which ends in 2527, is moved to that end.
func deadline(c *command.Call, text []byte, u unit, name string) (int64, error) {
	n, ok := command.ParseInt(text)
	if !ok {
		return 0, command.ErrNotInteger
	}
	ms, nowMs := n*u.ms, c.Shard.Now()
	if ms/u.ms != n || !u.absolute && ms > math.MaxInt64-nowMs {
		return 0, badExpiry(name)
	}
	if ms = min(max(ms, -ringbuf.Never), 2*ringbuf.Never); u.absolute {
		ms -= c.Clock.StepMs()
	} else {
		ms += nowMs
	}
	return min(ms, ringbuf.Never-1), nil
}

// positiveDeadline is deadline for the commands that also store a value.
func positiveDeadline(c *command.Call, text []byte, u unit, name string) (int64, error) {
	deadlineMs, err := deadline(c, text, u, name)
	if err == nil && (text[0] == '-' || text[0] == '0') {
		return 0, badExpiry(name)
	}
	return deadlineMs, err
}

// optionalDeadline reads the value of EX or its kin. It is Never if none was given.
func optionalDeadline(c *command.Call, given command.Option, text []byte, name string) (int64, error) {
	switch given & expiries {
	case optionEX:
		return positiveDeadline(c, text, seconds, name)
	case optionPX:
		return positiveDeadline(c, text, millis, name)
	case optionEXAT:
		return positiveDeadline(c, text, unixSeconds, name)
	case optionPXAT:
		return positiveDeadline(c, text, unixMillis, name)
	}
	return ringbuf.Never, nil
}

var expireKeywords = command.Keywords{
	{Name: "nx", Option: optionNX},
	{Name: "xx", Option: optionXX},
	{Name: "gt", Option: optionGT},
	{Name: "lt", Option: optionLT},
}

func parseExpireOptions(args [][]byte) (command.Option, error) {
	options := command.Options{Args: args}
	for options.More() {
		if _, err := options.Next(expireKeywords); err != nil {
			return 0, fmt.Errorf("ERR Unsupported option %.64s", options.Args[0])
		}
	}
	given := options.Seen
	switch {
	case given&optionNX != 0 && given != optionNX:
		return 0, errors.New("ERR NX and XX, GT or LT options at the same time are not compatible")
	case given&optionGT != 0 && given&optionLT != 0:
		return 0, errors.New("ERR GT and LT options at the same time are not compatible")
	}
	return given, nil
}

func expireCommand(name string, u unit, syntax string) *command.Command {
	return &command.Command{
		Name: name, Arity: -3, Write: true, Syntax: "<key> " + syntax + " [NX | XX | GT | LT]", Summary: "Sets a value's deadline.",
		Frees: func(args [][]byte) bool { return anyNegative(args) || string(args[2]) == "0" },
		Run: func(c *command.Call) error {
			given, err := parseExpireOptions(c.Args[3:])
			if err != nil {
				return err
			}
			deadlineMs, err := deadline(c, c.Args[2], u, name)
			if err != nil {
				return err
			}
			return expire(c, given, deadlineMs)
		},
	}
}

func expire(c *command.Call, given command.Option, deadlineMs int64) error {
	old := load(c)
	refused := !old.found ||
		given&optionNX != 0 && old.deadlineMs != ringbuf.Never || given&optionXX != 0 && old.deadlineMs == ringbuf.Never ||
		given&optionGT != 0 && deadlineMs <= old.deadlineMs || given&optionLT != 0 && deadlineMs >= old.deadlineMs
	c.Bool(!refused)
	if !refused {
		moveDeadline(c, old, deadlineMs)
	}
	return nil
}

// moveDeadline deletes a value whose new deadline has passed. A bucket's deadline is its level, so it cannot be moved.
func moveDeadline(c *command.Call, old entry, deadlineMs int64) {
	r := c.Shard.Open(&c.Key)
	if deadlineMs <= c.Shard.Now() {
		value.Delete(&r)
	} else if old.kind != value.Throttle {
		value.Expire(&r, deadlineMs)
	}
}

func persist(c *command.Call) error { return expire(c, optionXX, ringbuf.Never) }

// timeLeft replies a deadline as a unit gives it, or a code for none.
func timeLeft(u unit) command.Handler {
	return func(c *command.Call) error {
		switch e := load(c); {
		case !e.found:
			c.Int(-2)
		case e.deadlineMs == ringbuf.Never:
			c.Int(-1)
		case u.absolute:
			c.Int((e.deadlineMs + c.Clock.StepMs() + u.ms/2) / u.ms)
		default:
			c.Int((e.deadlineMs - c.Shard.Now() + u.ms/2) / u.ms)
		}
		return nil
	}
}
