package values

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/tidwall/redcon"
	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/ringbuf"
)

func get(c *Call, _ [][]byte) error {
	c.value(c.load())
	return nil
}

func exists(c *Call, _ [][]byte) error {
	c.boolean(c.load().found)
	return nil
}

func typeOf(c *Call, _ [][]byte) error {
	name := "none"
	if c.load().found {
		name = "string"
	}
	c.out = redcon.AppendString(c.out, name)
	return nil
}

func del(c *Call, _ [][]byte) error {
	c.boolean(c.Shard.Delete(c.Key))
	return nil
}

func setNew(c *Call, args [][]byte) error {
	found := c.load().found
	if c.boolean(!found); found {
		return nil
	}
	return c.store(args[2], ringbuf.Never)
}

func setFor(u unit, name string) func(*Call, [][]byte) error {
	return func(c *Call, args [][]byte) error {
		deadlineMs, err := c.positiveDeadline(args[2], u, name)
		if err != nil {
			return err
		}
		c.out = redcon.AppendOK(c.out)
		return c.store(args[3], deadlineMs)
	}
}

const (
	setConditions = optionNX | optionXX | comparisons
	setExpiries   = expiries | optionKeepTTL
)

// An option of SET may be repeated. Redis lets NX and XX follow a comparison, though not come before one.
var setKeywords = []keyword{
	{"ex", optionEX, setExpiries &^ optionEX}, {"px", optionPX, setExpiries &^ optionPX},
	{"nx", optionNX, optionXX}, {"xx", optionXX, optionNX}, {"get", optionGet, 0},
	{"exat", optionEXAT, setExpiries &^ optionEXAT}, {"pxat", optionPXAT, setExpiries &^ optionPXAT}, {"keepttl", optionKeepTTL, expiries},
	{"ifeq", optionIfEqual, setConditions &^ optionIfEqual}, {"ifne", optionIfNotEqual, setConditions &^ optionIfNotEqual},
	{"ifdeq", optionIfDigest, setConditions &^ optionIfDigest}, {"ifdne", optionIfNotDigest, setConditions &^ optionIfNotDigest},
}

type setOptions struct {
	given         option
	expiry, match []byte
}

func (o *setOptions) parse(args [][]byte) error {
	for len(args) > 0 {
		option, value, rest := cutOption(setKeywords, o.given, args)
		switch {
		case option == 0:
			return errSyntax
		case option&expiries != 0:
			o.expiry = value
		case option&comparisons != 0:
			o.match = value
		}
		o.given, args = o.given|option, rest
	}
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
	case o.given&(optionIfEqual|optionIfNotEqual) != 0:
		return bytes.Equal(old.value, o.match) == (o.given&optionIfEqual != 0), nil
	case o.given&comparisons == 0:
		return true, nil
	case len(o.match) != digestBytes:
		return false, errDigest
	}
	return bytes.EqualFold(fmt.Appendf(nil, "%016x", xxh3.Hash(old.value)), o.match) == (o.given&optionIfDigest != 0), nil
}

func set(c *Call, args [][]byte) error {
	var o setOptions
	if err := o.parse(args[3:]); err != nil {
		return err
	}
	deadlineMs, err := c.optionalDeadline(o.given, o.expiry, "set")
	if err != nil {
		return err
	}
	old := c.load()
	permitted, err := o.permits(old)
	switch {
	case o.given&optionGet != 0:
		c.value(old)
	case permitted:
		c.out = redcon.AppendOK(c.out)
	default:
		c.value(entry{})
	}
	if !permitted {
		return err
	}
	if o.given&optionKeepTTL != 0 {
		deadlineMs = old.deadlineMs
	}
	return c.store(args[2], deadlineMs)
}
