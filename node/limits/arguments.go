package limits

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	// maxLimitOptions bounds the LIMITs of one pair before those of one count are joined.
	maxLimitOptions = 8 * limit.MaxLimits
	maxIDBytes      = 128
	defaultHoldMs   = 60_000
	// maxWaitMs bounds HOLD and DELAY.
	maxWaitMs = limit.MaxHoldMs
)

var (
	errTooManyPairs  = fmt.Errorf("ERR AND joins at most %d pairs", limit.MaxPairs)
	errTooManyLimits = fmt.Errorf("ERR LIMIT can give a pair at most %d windows", limit.MaxLimits)
	errMissingPair   = errors.New("ERR AND needs a user and a service")
)

const (
	optionLimit command.Option = 1 << iota
	optionCostWord
	optionCost // the plain one
	optionGroup
	optionAccount
	optionAddress
	optionForce
	optionAge
	optionUnless
	optionAnd
	optionID
	optionHold
	optionDelay
	optionDetail
	optionVerbose
	optionPolicy
	optionOnce
	optionCalls // COST calls

	// callOptions belong to the call, and the others to the pair that they follow.
	callOptions = optionID | optionHold | optionDelay | optionDetail | optionVerbose | optionOnce
)

func once(name, value string, option command.Option) command.Keyword {
	return command.Keyword{Name: name, Value: value, Option: option, Excludes: option}
}

var (
	costKeyword  = command.Keyword{Name: "cost", Value: "<n>", Option: optionCostWord}
	pairKeywords = command.Keywords{
		{Name: "limit", Value: "<n> <window>", Option: optionLimit},
		costKeyword,
		once("group", "<name>", optionGroup),
		once("account", "<name>", optionAccount),
		once("address", "<ip>", optionAddress),
		once("id", "<id>", optionID),
		once("hold", "<duration>", optionHold),
		once("delay", "<duration>", optionDelay),
		once("detail", "", optionDetail),
		once("verbose", "", optionVerbose),
		once("force", "", optionForce),
		once("age", "<ms>", optionAge),
		once("once", "", optionOnce),
		once("policy", "<name>", optionPolicy),
		once("unless", "LISTED", optionUnless),
		{Name: "and", Option: optionAnd},
	}
	keywordsOf = [verbs]command.Keywords{
		take: pairKeywords, peek: pairKeywords, refund: pairKeywords,
		settle: {once("id", "<id>", optionID), costKeyword},
		reset: {
			once("policy", "<name>", optionPolicy), once("account", "<name>", optionAccount), once("address", "<ip>", optionAddress),
		},
	}
)

// options are what a call says beside its pairs.
type options struct {
	given           command.Option // of the last pair, and of the call
	id              []byte
	holdMs, delayMs uint32
	unlessListed    [limit.MaxPairs]bool
	policies        [limit.MaxPairs][]byte // the only one that counts a pair, or nil
}

// parse reads a call into a request.
func (b *Batch) parse(c *command.Call, v verb) error {
	c.Slot = ring.Slot(c.Args[1])
	index, r := len(b.requests), push(&b.requests)
	r.verb, r.slot, r.first, r.query = v, uint16(c.Slot), int32(len(b.pairs)), noQuery
	err := b.addPair(c.Args[1], c.Args[2])
	if err == nil && (len(c.Args) > 3 || v == reset) {
		err = b.parseOptions(r, c.Args[3:])
	}
	if err != nil {
		b.requests = b.requests[:index]
		return err
	}
	c.Index, r.end = index, int32(len(b.pairs))
	return nil
}

func (b *Batch) addPair(user, service []byte) error {
	if !command.IsName(user) || !command.IsName(service) {
		return cmp.Or(command.CheckName("user", user), command.CheckName("service", service))
	}
	b.longestName = max(b.longestName, len(user), len(service))
	p := push(&b.pairs)
	p.Key.Set(b.table, ringbuf.Counted, user, service)
	p.Cost = 1
	return nil
}

// parseOptions reads all that follows the first pair's names. Only a call that could be direct is left without a plan.
func (b *Batch) parseOptions(r *request, args [][]byte) error {
	var call options
	o := command.Options{Args: args}
	r.query = int32(len(b.queries))
	for {
		pair := len(b.pairs) - 1 - int(r.first)
		if err := b.parsePair(r.verb, &o, &call, pair); err != nil {
			return err
		}
		call.unlessListed[pair] = o.Seen&optionUnless != 0
		if o.Seen&optionAnd == 0 {
			break
		}
		if err := b.joinPair(r, o.Args); err != nil {
			return err
		}
		o.Args, o.Seen = o.Args[2:], o.Seen&callOptions
	}
	call.given = o.Seen
	if call.given&(callOptions|optionUnless|optionPolicy) == 0 && len(b.pairs)-int(r.first) == 1 && r.verb < settle {
		return nil
	}
	r.plan = b.newPlan()
	r.plan.options = call
	return call.check(r.verb)
}

func (b *Batch) joinPair(r *request, args [][]byte) error {
	earlier := b.pairs[r.first:]
	switch {
	case len(args) < 2:
		return errMissingPair
	case len(earlier) == limit.MaxPairs:
		return errTooManyPairs
	}
	user, service := args[0], args[1]
	if slices.ContainsFunc(earlier, func(p limit.Pair) bool { return hasNames(&p.Key, user, service) }) {
		return fmt.Errorf("ERR AND repeats user %s with service %s", command.Quote(user), command.Quote(service))
	}
	return b.addPair(user, service)
}

func hasNames(key *ringbuf.Key, user, service []byte) bool {
	return bytes.Equal(key.User, user) && bytes.Equal(key.Service, service)
}

// parsePair reads the options of the newest pair, up to the end or past AND.
func (b *Batch) parsePair(v verb, o *command.Options, call *options, pair int) (err error) {
	p, firstLimit := &b.pairs[len(b.pairs)-1], len(b.limits)
	q := b.addQuery(p)
	for o.More() && o.Seen&optionAnd == 0 && err == nil {
		var option command.Option
		switch option, err = o.Next(keywordsOf[v]); option {
		case optionLimit:
			err = b.addLimit(o, firstLimit)
		case optionCostWord:
			err = readCost(v, o, p)
		case optionGroup:
			q.Group, err = o.Name()
		case optionAccount:
			q.Account, err = o.Name()
		case optionAddress:
			q.Address, err = attr.ParseAddress(o.Value)
			err = command.BadValue("ADDRESS", o.Value, err)
		case optionForce:
			p.Force = true
		case optionAge:
			p.AgeMs, err = parseAge(o.Value)
		case optionPolicy:
			call.policies[pair], err = o.Name()
		case optionID, optionHold, optionDelay, optionUnless:
			err = call.read(option, o)
		}
	}
	switch {
	case err != nil:
		return err
	case o.Seen&optionAge != 0 && v != refund && !p.Force:
		return errors.New("ERR AGE is only for RATELIMIT.REFUND, and for a pair that has FORCE")
	}
	p.Limits = limit.Normalize(b.limits[firstLimit:])
	return checkLimits(p.Limits)
}

// readCost reads what follows COST: a number, or "calls" and a number.
func readCost(v verb, o *command.Options, p *limit.Pair) (err error) {
	if !command.Is(o.Value, "calls") {
		if o.Seen&optionCost != 0 {
			return errors.New("ERR COST <n> is given twice")
		}
		o.Seen |= optionCost
		cost, err := o.Count()
		p.Cost = int64(cost)
		return err
	}
	switch {
	case o.Seen&optionCalls != 0:
		return errors.New("ERR COST calls <n> is given twice")
	case v == refund:
		return errors.New("ERR COST calls is not for RATELIMIT.REFUND, which gives no call back")
	}
	o.Seen |= optionCalls
	if o.Value, err = o.Another(); err != nil {
		return err
	}
	if p.Calls, err = o.Count(); err == nil && p.Calls == 0 && v != settle {
		return errors.New("ERR COST calls must be at least 1")
	}
	return err
}

func parseAge(text []byte) (int64, error) {
	ms, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil || ms > limit.MaxAgeMs {
		return 0, fmt.Errorf("ERR AGE %s must be a whole number of milliseconds, of up to 11 years", command.Quote(text))
	}
	return int64(ms), nil
}

func (b *Batch) addLimit(o *command.Options, first int) error {
	if len(b.limits)-first == maxLimitOptions {
		return errTooManyLimits
	}
	return o.Limit(b.known, push(&b.limits))
}

func checkLimits(limits []limit.Limit) error {
	switch {
	case len(limits) > limit.MaxLimits:
		return errTooManyLimits
	case len(limits) < 2 || limits[len(limits)-1].Kind == limit.Window:
		return nil // each is right by itself, and windows never clash
	}
	if err := limit.Check(limits); err != nil {
		return fmt.Errorf("ERR LIMIT: %w", err)
	}
	return nil
}

func (c *options) read(option command.Option, o *command.Options) (err error) {
	switch option {
	case optionID:
		c.id = o.Value
		if len(c.id) == 0 || len(c.id) > maxIDBytes {
			return fmt.Errorf("ERR ID must be 1 to %d bytes, not %d", maxIDBytes, len(c.id))
		}
	case optionUnless:
		if !command.Is(o.Value, "listed") {
			return fmt.Errorf("ERR UNLESS %s must be UNLESS LISTED", command.Quote(o.Value))
		}
	case optionHold:
		c.holdMs, err = parseWait("HOLD", o.Value)
	case optionDelay:
		if !slices.Contains([]string{"0", "0s", "0ms"}, string(o.Value)) {
			c.delayMs, err = parseWait("DELAY", o.Value)
		}
	}
	return err
}

func parseWait(what string, text []byte) (uint32, error) {
	ms, err := limit.ParseWindow(text)
	if err != nil || ms > maxWaitMs {
		return 0, fmt.Errorf("ERR %s %s must be from 1ms to 1d, as in 500ms, 10s or 1h", what, command.Quote(text))
	}
	return ms, nil
}

func (c *options) check(v verb) error {
	switch {
	case v == refund && c.given&(optionID|optionHold|optionDelay|optionOnce) != 0:
		return errors.New("ERR ID, HOLD and DELAY are not for RATELIMIT.REFUND; to undo a call that had an ID, settle it with COST 0")
	case c.unlessListed[0]:
		return errors.New("ERR UNLESS LISTED is only for a pair after AND")
	case v == settle && c.id == nil:
		return errors.New("ERR RATELIMIT.SETTLE needs ID <id>")
	case c.holdMs != 0 && c.id == nil:
		return errors.New("ERR HOLD needs ID <id>")
	case c.given&optionOnce != 0 && c.id == nil:
		return errors.New("ERR ONCE needs ID <id>")
	}
	return nil
}
