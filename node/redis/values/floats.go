package values

import (
	"bytes"
	"errors"
	"math/big"

	"github.com/ringlimit/ringlimit/node/command"
)

// A float has the precision and range of the x86 long double in which Redis adds fractions.
type float = big.Float

const (
	floatBits        = 64
	maxFloatExponent = 16384
	maxFloatBytes    = 5<<10 - 1 // as in Redis
)

var errNotFloat = errors.New("ERR value is not a valid float")

func newFloat() *float { return new(float).SetPrec(floatBits) }

// parseFloat takes a decimal number or inf, and returns nil for other text.
func parseFloat(text []byte) *float {
	if len(text) > maxFloatBytes || bytes.ContainsAny(text, "pP") {
		return nil
	}
	f, _, err := newFloat().Parse(string(bytes.ToLower(text)), 10)
	if err != nil || f.MantExp(nil) > maxFloatExponent || f.MantExp(nil) < -maxFloatExponent {
		return nil
	}
	return f
}

func formatFloat(f *float) []byte {
	if f.MantExp(nil) < -floatBits { // it rounds to 0, and math/big would work out its thousands of digits first
		return []byte("0")
	}
	text := bytes.TrimSuffix(bytes.TrimRight(f.Append(nil, 'f', 17), "0"), []byte("."))
	if string(text) == "-0" {
		return text[1:]
	}
	return text
}

// fraction reads a counter as count does.
func (e entry) fraction() (*float, error) {
	if !e.found {
		return newFloat(), nil
	}
	if f := parseFloat(e.value); f != nil {
		return f, nil
	}
	return nil, errNotFloat
}

var errInfinite = errors.New("ERR increment would produce NaN or Infinity")

func incrByFloat(c *command.Call) error {
	old, err := loadString(c)
	if err != nil {
		return err
	}
	by := parseFloat(c.Args[2])
	n, err := old.fraction()
	switch {
	case err != nil || by == nil:
		return errNotFloat
	case n.IsInf() || by.IsInf():
		return errInfinite
	}
	text := formatFloat(n.Add(n, by))
	c.Bulk(text)
	return put(c, text, old.deadlineMs)
}

// float is as integer. If the option was not given, it is the largest number with that sign.
func (in *increment) float(o command.Option, text []byte, sign float64, name string) (*float, error) {
	if in.given&o == 0 {
		return newFloat().SetMantExp(big.NewFloat(sign), maxFloatExponent), nil
	}
	if f := parseFloat(text); f != nil {
		return f, nil
	}
	return nil, errors.New("ERR " + name + " is not a valid float")
}

func (in *increment) floatBounds() (least, most *float, err error) {
	if least, err = in.float(optionLeast, in.least, -1, "LBOUND"); err != nil {
		return nil, nil, err
	}
	if most, err = in.float(optionMost, in.most, 1, "UBOUND"); err == nil && least.Cmp(most) > 0 {
		err = errBounds
	}
	return least, most, err
}

// addFloat is INCREX with BYFLOAT.
func (in *increment) addFloat(c *command.Call) error {
	least, most, err := in.floatBounds()
	if err != nil {
		return err
	}
	old, err := in.open(c)
	if err != nil {
		return err
	}
	n, err := old.fraction()
	if err != nil {
		return err
	}
	if n.IsInf() {
		return errors.New("ERR value cannot be Infinity")
	}
	next, fits := addFloatWithin(n, in.byFloat, least, most)
	if !fits {
		deny(c)
		if in.given&optionSaturate == 0 {
			bound, _ := next.Int64()
			reportDenial(c, in.denial(c, old, bound))
			replyFloat(c, n, newFloat())
			return nil
		}
	}
	if next.IsInf() {
		return errors.New("ERR applied increment would be Infinity")
	}
	replyFloat(c, next, newFloat().Sub(next, n))
	return put(c, formatFloat(next), in.deadlineMs)
}

func addFloatWithin(n, by, least, most *float) (sum *float, fits bool) {
	switch sum = newFloat().Add(n, by); {
	case sum.Cmp(most) > 0:
		return most, false
	case sum.Cmp(least) < 0:
		return least, false
	}
	return sum, true
}

func replyFloat(c *command.Call, n, added *float) {
	c.Array(2)
	c.Double(formatFloat(n))
	c.Double(formatFloat(added))
}
