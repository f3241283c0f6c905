package command

import (
	"bytes"
	"fmt"
	"math"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules/attr"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// An Option is a bit that stands for a keyword. Each command numbers its own.
type Option uint32

// A Keyword is an option of one command.
type Keyword struct {
	Name     string // lower case
	Value    string // as documentation writes it; empty if the option takes none
	Option   Option
	Excludes Option // those that it may not follow; itself among them, if it can be given only once
}

func (k *Keyword) String() string { return strings.TrimSpace(strings.ToUpper(k.Name) + " " + k.Value) }

// Keywords are the options of one command. Put the most used first.
type Keywords []Keyword

// Options reads arguments as options, in any order and letter case.
type Options struct {
	Args  [][]byte // those that are left
	Seen  Option
	Value []byte // of the last option
	last  *Keyword
}

// More reports whether Next may be called.
func (o *Options) More() bool { return len(o.Args) > 0 }

// Next reads an option, and its value if it takes one. After an error, Args is as it was.
func (o *Options) Next(keywords Keywords) (Option, error) {
	for i := range keywords {
		k := &keywords[i]
		if !Is(o.Args[0], k.Name) {
			continue
		}
		o.last = k
		switch {
		case o.Seen&k.Excludes != 0:
			return 0, o.conflict(keywords)
		case k.Value == "":
			o.Value, o.Args = nil, o.Args[1:]
		case len(o.Args) > 1:
			o.Value, o.Args = o.Args[1], o.Args[2:]
		default:
			return 0, o.missingValue()
		}
		o.Seen |= k.Option
		return k.Option, nil
	}
	return 0, o.unknown(keywords)
}

// Another reads one more value for the last option.
func (o *Options) Another() (value []byte, err error) {
	if !o.More() {
		return nil, o.missingValue()
	}
	value, o.Args = o.Args[0], o.Args[1:]
	return value, nil
}

func (o *Options) missingValue() error { return fmt.Errorf("ERR a value is missing from %s", o.last) }

func (o *Options) conflict(keywords Keywords) error {
	for i := range keywords {
		if k := &keywords[i]; k != o.last && k.Option&o.Seen&o.last.Excludes != 0 {
			return fmt.Errorf("ERR %s cannot go with %s", o.last, k)
		}
	}
	return fmt.Errorf("ERR %s is given twice", o.last)
}

func (o *Options) unknown(keywords Keywords) error {
	names := make([]string, len(keywords))
	for i, k := range keywords {
		names[i] = strings.ToUpper(k.Name)
	}
	return fmt.Errorf("ERR unknown option %s; the options are %s", Quote(o.Args[0]), strings.Join(names, ", "))
}

// Name returns the last option's value, which names a user, a service or the like.
func (o *Options) Name() ([]byte, error) {
	if IsName(o.Value) {
		return o.Value, nil
	}
	return nil, CheckName(strings.ToUpper(o.last.Name), o.Value)
}

// Count returns the last option's value, which is a cost or the like.
func (o *Options) Count() (uint32, error) { return o.number(limit.ParseCount(o.Value)) }

// DurationMs returns the last option's value, which is written as a window is.
func (o *Options) DurationMs() (uint32, error) { return o.number(limit.ParseWindow(o.Value)) }

func (o *Options) number(n uint32, err error) (uint32, error) {
	if err != nil {
		return 0, BadValue(strings.ToUpper(o.last.Name), o.Value, err)
	}
	return n, nil
}

// Limit reads the last option's value into a zero limit. It is text, or a count with a window after it. known may be nil.
func (o *Options) Limit(known KnownLimits, l *limit.Limit) error {
	most, err := limit.ParseCount(o.Value)
	if err != nil && bytes.ContainsFunc(o.Value, func(r rune) bool { return r == '/' || r >= 'A' }) {
		*l, err = known.parse(o.Value)
		return err
	}
	if _, err := o.number(most, err); err != nil {
		return err
	}
	window, err := o.Another()
	if err != nil {
		return err
	}
	windowMs, err := limit.ParseWindow(window)
	if err != nil {
		text := string(o.Value) + " " + string(window)
		if _, notOne := limit.ParseGiven(text); notOne == nil {
			return fmt.Errorf("ERR a limit with spaces is one argument, so write LIMIT %q", text)
		}
	}
	l.Max, l.WindowMs = int64(most), windowMs
	return BadValue("window", window, err)
}

// maxKnownLimits is more texts than a service's callers use. Past it, all are forgotten.
const maxKnownLimits = 256

// KnownLimits spares the parsing, which allocates, of texts that were seen lately.
type KnownLimits map[string]limit.Limit

func (k KnownLimits) parse(text []byte) (limit.Limit, error) {
	if l, ok := k[string(text)]; ok {
		return l, nil
	}
	l, err := limit.ParseGiven(string(text))
	if err != nil {
		return l, fmt.Errorf("ERR %w", err)
	}
	if len(k) == maxKnownLimits {
		clear(k)
	}
	if k != nil && len(text) <= maxQuotedBytes {
		k[string(text)] = l
	}
	return l, nil
}

// Is reports whether word spells keyword, which is lower case, in any ASCII letter case.
func Is(word []byte, keyword string) bool {
	if len(word) != len(keyword) {
		return false
	}
	for i, c := range word {
		if toLower(c) != keyword[i] {
			return false
		}
	}
	return true
}

func toLower(c byte) byte {
	if c-'A' < 26 {
		c |= 0x20
	}
	return c
}

// IsFlushMode reports whether args are what may follow FLUSHALL and its kin.
func IsFlushMode(args [][]byte) bool {
	return len(args) == 0 || len(args) == 1 && (Is(args[0], "sync") || Is(args[0], "async"))
}

// ParseInt takes an integer only as Redis itself would write it: no plus sign, space or leading zero.
func ParseInt(text []byte) (n int64, ok bool) {
	digits, negative := text, len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var size uint64
	for _, digit := range digits {
		if digit-'0' > 9 {
			return 0, false
		}
		size = size*10 + uint64(digit-'0')
	}
	if negative {
		return int64(-size), size <= -math.MinInt64
	}
	return int64(size), size <= math.MaxInt64
}

// Attribute reads the last option's value as the name of one, and then its value.
func (o *Options) Attribute(call *attr.Call) error {
	name := o.Value
	value, err := o.Another()
	if err != nil {
		return err
	}
	if err := call.Set(name, value); err != nil {
		return fmt.Errorf("ERR WITH: %w", err)
	}
	return nil
}
