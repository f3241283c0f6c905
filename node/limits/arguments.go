package limits

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// maxLimitOptions bounds the LIMITs of one pair before those of one window are joined.
const maxLimitOptions = 8 * limit.MaxWindows

var (
	errTooManyPairs  = fmt.Errorf("ERR AND joins at most %d pairs", limit.MaxPairs)
	errTooManyLimits = fmt.Errorf("ERR LIMIT can give a pair at most %d windows", limit.MaxWindows)
	errMissingPair   = errors.New("ERR AND needs a user and a service")
	errCrossSlot     = errors.New("CROSSSLOT the users joined by AND must share a hash slot: give them one tag, as in {acme}alice and {acme}")
)

// parsePairs reads the arguments that RATELIMIT and its kin share.
func (b *Batch) parsePairs(c *command.Call, action limit.Action) error {
	first, args := len(b.pairs), c.Args[1:]
	c.Slot = ring.Slot(args[0])
	for {
		if !command.IsName(args[0]) || !command.IsName(args[1]) {
			return cmp.Or(command.CheckName("user", args[0]), command.CheckName("service", args[1]))
		}
		p, t := b.addPair()
		p.Key.Set(b.table, ringbuf.Counted, args[0], args[1])
		p.Cost = 1
		if len(args) == 2 {
			return nil
		}
		rest, err := b.parseOptions(p, t, args[2:], action)
		if err != nil || rest == nil {
			return err
		}
		args = rest
		if len(args) < 2 {
			return errMissingPair
		}
		if err := checkJoined(b.pairs[first:], c.Slot, args[0], args[1]); err != nil {
			return err
		}
	}
}

func checkJoined(earlier []limit.Pair, slot int, user, service []byte) error {
	switch {
	case len(earlier) == limit.MaxPairs:
		return errTooManyPairs
	case command.IsName(user) && ring.Slot(user) != slot:
		return errCrossSlot
	case slices.ContainsFunc(earlier, func(p limit.Pair) bool { return bytes.Equal(p.Key.User, user) && bytes.Equal(p.Key.Service, service) }):
		return fmt.Errorf("ERR AND repeats user %s with service %s", command.Quote(user), command.Quote(service))
	}
	return nil
}

const (
	optionLimit command.Option = 1 << iota
	optionCost
	optionGroup
	optionForce
	optionAge
	optionAnd
)

var pairKeywords = command.Keywords{
	{Name: "limit", Value: "<n> <window>", Option: optionLimit},
	{Name: "cost", Value: "<n>", Option: optionCost, Excludes: optionCost},
	{Name: "group", Value: "<name>", Option: optionGroup, Excludes: optionGroup},
	{Name: "force", Option: optionForce, Excludes: optionForce},
	{Name: "age", Value: "<ms>", Option: optionAge, Excludes: optionAge},
	{Name: "and", Option: optionAnd},
}

// parseOptions reads one pair's options, and returns the arguments after AND, or nil if there is no AND.
func (b *Batch) parseOptions(p *limit.Pair, t *terms, args [][]byte, action limit.Action) (rest [][]byte, err error) {
	first, o := len(b.limits), command.Options{Args: args}
	for o.More() && err == nil && rest == nil {
		var option command.Option
		switch option, err = o.Next(pairKeywords); option {
		case optionLimit:
			var l limit.Limit
			l, err = o.Limit(b.known)
			b.limits = append(b.limits, l)
		case optionCost:
			p.Cost, err = o.Count()
		case optionGroup:
			t.group, err = o.Name()
		case optionForce:
			p.Force = true
		case optionAge:
			p.AgeMs, err = o.Count()
		case optionAnd:
			rest = o.Args
		}
		if len(b.limits)-first > maxLimitOptions {
			return nil, errTooManyLimits
		}
	}
	p.Limits = limit.Normalize(b.limits[first:])
	switch {
	case err != nil:
		return nil, err
	case o.Seen&optionAge != 0 && action != limit.Refund:
		return nil, errors.New("ERR AGE is only for RATELIMIT.REFUND")
	case len(p.Limits) > limit.MaxWindows:
		return nil, errTooManyLimits
	}
	return rest, nil
}
