package values

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

func get(c *command.Call) error {
	e, err := loadString(c)
	replyValue(c, e)
	return err
}

// getAny is for MGET, to which a collection is nothing.
func getAny(c *command.Call) error {
	e, _ := loadString(c)
	replyValue(c, e)
	return nil
}

func length(c *command.Call) error {
	e, err := loadString(c)
	c.Int(int64(len(e.value)))
	return err
}

func getAndDelete(c *command.Call) error {
	err := get(c)
	if err == nil {
		r := c.Shard.Open(&c.Key)
		value.Delete(&r)
	}
	return err
}

func getAndSet(c *command.Call) error {
	if err := get(c); err != nil {
		return err
	}
	return put(c, c.Args[2], ringbuf.Never)
}

const getExpiries = expiries | optionPersist

var getKeywords = command.Keywords{
	{Name: "ex", Value: "<seconds>", Option: optionEX, Excludes: getExpiries &^ optionEX},
	{Name: "px", Value: "<ms>", Option: optionPX, Excludes: getExpiries &^ optionPX},
	{Name: "exat", Value: "<unix-seconds>", Option: optionEXAT, Excludes: getExpiries &^ optionEXAT},
	{Name: "pxat", Value: "<unix-ms>", Option: optionPXAT, Excludes: getExpiries &^ optionPXAT},
	{Name: "persist", Option: optionPersist, Excludes: expiries},
}

func getAndExpire(c *command.Call) error {
	var o setOptions
	if err := o.parse(c.Args[2:], getKeywords); err != nil {
		return err
	}
	old, err := loadString(c)
	replyValue(c, old)
	if !old.found || o.given == 0 {
		return err
	}
	deadlineMs, err := optionalDeadline(c, o.given, o.expiry, "getex")
	if err == nil {
		moveDeadline(c, old, deadlineMs)
	}
	return err
}

// setMany is MSET. Its keys share a slot.
func setMany(c *command.Call) error {
	pairs := c.Args[1:]
	if len(pairs)%2 != 0 {
		return command.WrongArity("mset")
	}
	for pair := range slices.Chunk(pairs, 2) {
		if len(pair[1]) > value.MaxBytes {
			return errTooLong
		}
	}
	for pair := range slices.Chunk(pairs, 2) {
		c.SetKey(&c.Key, pair[0])
		_ = put(c, pair[1], ringbuf.Never) // it is not too long
	}
	return command.ReplyOK(c)
}

func setNew(c *command.Call) error {
	found := load(c).found
	c.Bool(!found)
	if found {
		return nil
	}
	return put(c, c.Args[2], ringbuf.Never)
}

func setFor(u unit, name string) command.Handler {
	return func(c *command.Call) error {
		deadlineMs, err := positiveDeadline(c, c.Args[2], u, name)
		if err != nil {
			return err
		}
		c.OK()
		return put(c, c.Args[3], deadlineMs)
	}
}

const (
	setConditions = optionNX | optionXX | comparisons
	setExpiries   = expiries | optionKeepTTL
)

// An option of SET may be repeated. Redis lets NX and XX follow a comparison, though not come before one.
var setKeywords = command.Keywords{
	{Name: "ex", Value: "<seconds>", Option: optionEX, Excludes: setExpiries &^ optionEX},
	{Name: "px", Value: "<ms>", Option: optionPX, Excludes: setExpiries &^ optionPX},
	{Name: "nx", Option: optionNX, Excludes: optionXX},
	{Name: "xx", Option: optionXX, Excludes: optionNX},
	{Name: "get", Option: optionGet},
	{Name: "exat", Value: "<unix-seconds>", Option: optionEXAT, Excludes: setExpiries &^ optionEXAT},
	{Name: "pxat", Value: "<unix-ms>", Option: optionPXAT, Excludes: setExpiries &^ optionPXAT},
	{Name: "keepttl", Option: optionKeepTTL, Excludes: expiries},
	{Name: "ifeq", Value: "<old>", Option: optionIfEqual, Excludes: setConditions &^ optionIfEqual},
	{Name: "ifne", Value: "<old>", Option: optionIfNotEqual, Excludes: setConditions &^ optionIfNotEqual},
	{Name: "ifdeq", Value: "<digest>", Option: optionIfDigest, Excludes: setConditions &^ optionIfDigest},
	{Name: "ifdne", Value: "<digest>", Option: optionIfNotDigest, Excludes: setConditions &^ optionIfNotDigest},
}

type setOptions struct {
	given         command.Option
	expiry, match []byte
}

func (o *setOptions) parse(args [][]byte, keywords command.Keywords) error {
	options := command.Options{Args: args}
	for options.More() {
		switch option, err := options.Next(keywords); {
		case err != nil:
			return command.ErrSyntax
		case option&expiries != 0:
			o.expiry = options.Value
		case option&comparisons != 0:
			o.match = options.Value
		}
	}
	o.given = options.Seen
	return nil
}

const digestBytes = 16

var errDigest = errors.New("ERR must be exactly 16 hexadecimal characters")

// permits reports whether the conditions let old be replaced.
func (o *setOptions) permits(old entry) (bool, error) {
	switch {
	case !old.found:
		return o.given&(optionXX|optionIfEqual|optionIfDigest) == 0, nil
	case o.given&optionNX != 0:
		return false, nil
	case o.given&comparisons != 0 && old.kind.IsCollection():
		return false, errWrongType
	case o.given&(optionIfEqual|optionIfNotEqual) != 0:
		return bytes.Equal(old.value, o.match) == (o.given&optionIfEqual != 0), nil
	case o.given&comparisons == 0:
		return true, nil
	case len(o.match) != digestBytes:
		return false, errDigest
	}
	return bytes.EqualFold(fmt.Appendf(nil, "%016x", xxh3.Hash(old.value)), o.match) == (o.given&optionIfDigest != 0), nil
}

func set(c *command.Call) error {
	var o setOptions
	if err := o.parse(c.Args[3:], setKeywords); err != nil {
		return err
	}
	deadlineMs, err := optionalDeadline(c, o.given, o.expiry, "set")
	if err != nil {
		return err
	}
	old := load(c)
	if old.kind.IsCollection() && o.given&optionGet != 0 {
		return errWrongType
	}
	permitted, err := o.permits(old)
	switch {
	case o.given&optionGet != 0:
		replyValue(c, old)
	case permitted:
		c.OK()
	default:
		replyValue(c, entry{})
	}
	if !permitted {
		return err
	}
	if o.given&optionKeepTTL != 0 {
		deadlineMs = old.deadlineMs
	}
	return put(c, c.Args[2], deadlineMs)
}
