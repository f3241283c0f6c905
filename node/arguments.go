package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// maxLimitOptions bounds the LIMITs of one pair before those of one window are joined.
const maxLimitOptions = 8 * limit.MaxWindows

// terms is what a call says about a pair that only the rules care for.
type terms struct {
	group  []byte
	hint   rules.Hint
	shadow []limit.Limit // of the rule on trial
}

var (
	errTooManyPairs  = fmt.Errorf("ERR AND joins at most %d pairs", limit.MaxPairs)
	errTooManyLimits = fmt.Errorf("ERR LIMIT can give a pair at most %d windows", limit.MaxWindows)
	errMissingPair   = errors.New("ERR AND needs a user and a service")
	errCrossSlot     = errors.New("CROSSSLOT the users joined by AND must share a hash slot: give them one tag, as in {acme}alice and {acme}")
)

// parsePairs reads the arguments that RATELIMIT and its kin share.
func (b *Batch) parsePairs(c *call, action limit.Action) error {
	first, args := len(b.pairs), c.args[1:]
	c.slot = ring.Slot(args[0])
	for {
		if !validName(args[0]) || !validName(args[1]) {
			return cmp.Or(checkName("user", args[0]), checkName("service", args[1]))
		}
		p, t := b.addPair()
		p.Key.Set(b.node.Table, ringbuf.Counted, args[0], args[1])
		if p.Cost = 1; len(args) == 2 {
			return nil
		}
		rest, err := b.parseOptions(p, t, args[2:], action)
		if err != nil || len(rest) == 0 {
			return err
		}
		if args = rest[1:]; len(args) < 2 {
			return errMissingPair
		}
		if err := checkJoined(b.pairs[first:], c.slot, args[0], args[1]); err != nil {
			return err
		}
	}
}

func validName(name []byte) bool { return uint(len(name)-1) < ringbuf.MaxNameBytes }

func checkName(what string, name []byte) error {
	if validName(name) {
		return nil
	}
	return fmt.Errorf("ERR %s must be 1 to %d bytes, not %d", what, ringbuf.MaxNameBytes, len(name))
}

func checkJoined(earlier []limit.Pair, slot int, user, service []byte) error {
	switch {
	case len(earlier) == limit.MaxPairs:
		return errTooManyPairs
	case validName(user) && ring.Slot(user) != slot:
		return errCrossSlot
	case slices.ContainsFunc(earlier, func(p limit.Pair) bool { return bytes.Equal(p.Key.User, user) && bytes.Equal(p.Key.Service, service) }):
		return fmt.Errorf("ERR AND repeats user %s with service %s", Quote(user), Quote(service))
	}
	return nil
}

// The options of a pair. Each but LIMIT can be given once.
const (
	optionLimit = iota
	optionCost
	optionGroup
	optionForce
	optionAge
	optionAnd
	optionUnknown
)

var options = [optionUnknown]struct {
	keyword, syntax string
	values          int
}{
	{"limit", "LIMIT <n> <window>", 2}, {"cost", "COST <n>", 1}, {"group", "GROUP <name>", 1},
	{"force", "FORCE", 0}, {"age", "AGE <ms>", 1}, {"and", "AND", 0},
}

func findOption(word []byte) (option int) {
	for option < optionUnknown && !ringbuf.IsKeyword(word, options[option].keyword) {
		option++
	}
	return option
}

// parseOptions reads one pair's options, and returns the arguments from AND on.
func (b *Batch) parseOptions(p *limit.Pair, t *terms, args [][]byte, action limit.Action) (rest [][]byte, err error) {
	first, seen := len(b.limits), 0
	for len(args) > 0 && err == nil {
		option := findOption(args[0])
		if option == optionAnd {
			break
		}
		switch {
		case option == optionUnknown:
			return nil, fmt.Errorf("ERR unknown option %s; the options are LIMIT, COST, GROUP, FORCE and AND", Quote(args[0]))
		case option == optionAge && action != limit.Refund:
			return nil, errors.New("ERR AGE is only for RATELIMIT.REFUND")
		case len(args) <= options[option].values:
			return nil, fmt.Errorf("ERR a value is missing from %s", options[option].syntax)
		case seen&(1<<option) != 0 && option != optionLimit:
			return nil, fmt.Errorf("ERR %s is given twice", options[option].syntax)
		case len(b.limits)-first > maxLimitOptions:
			return nil, errTooManyLimits
		}
		err = b.parseOption(p, t, option, args[1:])
		seen, args = seen|1<<option, args[1+options[option].values:]
	}
	if p.Limits = limit.Normalize(b.limits[first:]); len(p.Limits) > limit.MaxWindows {
		return nil, errTooManyLimits
	}
	return args, err
}

func (b *Batch) parseOption(p *limit.Pair, t *terms, option int, values [][]byte) (err error) {
	switch option {
	case optionLimit:
		return b.parseLimit(values[0], values[1])
	case optionCost:
		p.Cost, err = limit.ParseCount(values[0])
		return badValue("COST", values[0], err)
	case optionAge:
		p.AgeMs, err = limit.ParseCount(values[0])
		return badValue("AGE", values[0], err)
	case optionGroup:
		t.group = values[0]
		return checkName("GROUP", t.group)
	}
	p.Force = true
	return nil
}

func (b *Batch) parseLimit(count, window []byte) error {
	most, err := limit.ParseCount(count)
	if err != nil {
		return badValue("LIMIT", count, err)
	}
	windowMs, err := limit.ParseWindow(window)
	if err != nil {
		return badValue("window", window, err)
	}
	b.limits = append(b.limits, limit.Limit{Max: int64(most), WindowMs: windowMs})
	return nil
}

func badValue(what string, value []byte, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ERR %s %s %w", what, Quote(value), err)
}
