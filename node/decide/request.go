// Package decide answers requests to count: a Request goes in and a Result comes out. It knows no protocol.
//
// A request names pairs of a user and a service, each with attributes and costs. Each policy that has a rule for a pair
// gives it a count for each unit, which lies in the slot of its subject.
//
//   - The usual call has one count. It is direct: looked up and decided, with nothing between.
//   - Any other has a plan, with a step for each slot. A step runs whole, under its shard's lock.
//   - A front may forward a call with one step, in its first user's slot, in its own words.
//   - If any call of a batch reaches further, the node that the client asked runs all of them in stages (see
//     stages.go), and sends other nodes steps.
//
// An error's text starts with one word for its class: ERR, OOM, LOADING, NOPERM or CROSSSLOT.
package decide

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Verb is what a request or a step does.
type Verb uint8

// The verbs of requests.
const (
	Take Verb = iota
	Peek
	Refund
	Settle
	Reset

	force           // a take that another slot has denied, so that only pairs with Force record
	undo            // give back what a take has charged, and then look
	settleElsewhere // a settle, beyond its first user's slot
	locate          // read a receipt's note
	verbs
)

// Bounds on a request.
const (
	MaxIDBytes = 128
	// MaxWaitMs bounds HoldMs and DelayMs.
	MaxWaitMs = limit.MaxHoldMs

	defaultHoldMs = 60_000
	// maxGivenLimits bounds a pair's own limits before those of one count are joined.
	maxGivenLimits = 8 * limit.MaxLimits
)

// A Request is one call. It belongs to its batch, and borrows all bytes until that is Reset.
type Request struct {
	Verb  Verb
	Pairs []Pair // from AddPair

	ID              []byte // or nil
	Once            bool   // the id is never given to another call
	HoldMs, DelayMs uint32 // 0 if not given
	Detail          bool   // the Result has its Rows
	// Staged is for a front that cannot forward the call, so that it runs in stages wherever its slots are.
	Staged bool

	asker asker // from Authorize
}

// A Pair is one user and service of a request.
type Pair struct {
	rules.Query
	Limits       []limit.Limit // the caller's own, from AddLimit
	Policy       []byte        // the only one that counts the pair, or nil
	AgeMs        int64
	Force        bool
	UnlessListed bool

	costs                  limit.Costs
	plainGiven, callsGiven bool
	key                    ringbuf.Key // of its names
}

var (
	errTooManyPairs  = fmt.Errorf("ERR AND joins at most %d pairs", limit.MaxPairs)
	errTooManyLimits = fmt.Errorf("ERR LIMIT can give a pair at most %d windows", limit.MaxLimits)
	errTooManyCosts  = fmt.Errorf("ERR COST can give a pair at most %d units", limit.MaxAmounts)
)

func checkNames(user, service []byte) error {
	if command.IsName(user) && command.IsName(service) {
		return nil
	}
	return cmp.Or(command.CheckName("user", user), command.CheckName("service", service))
}

// AddPair returns the new pair, which is good until the next.
func (r *Request) AddPair(user, service []byte) (*Pair, error) {
	if len(r.Pairs) == limit.MaxPairs {
		return nil, errTooManyPairs
	}
	for i := range r.Pairs {
		if p := &r.Pairs[i]; bytes.Equal(p.User, user) && bytes.Equal(p.Service, service) {
			return nil, fmt.Errorf("ERR AND repeats user %s with service %s", command.Quote(user), command.Quote(service))
		}
	}
	return r.push(user, service), checkNames(user, service)
}

// push keeps the lists of the pair that was in its place before.
func (r *Request) push(user, service []byte) *Pair {
	r.Pairs = slices.Grow(r.Pairs, 1)[:len(r.Pairs)+1]
	p := &r.Pairs[len(r.Pairs)-1]
	with, limits, named := p.With[:0], p.Limits[:0], p.costs.Named[:0]
	*p = Pair{}
	p.User, p.Service, p.With, p.Limits, p.costs.Plain, p.costs.Named = user, service, with, limits, 1, named
	return p
}

// AddLimit returns a zero limit of the caller's own, for the front to fill in.
func (p *Pair) AddLimit() (*limit.Limit, error) {
	if len(p.Limits) == maxGivenLimits {
		return nil, errTooManyLimits
	}
	return push(&p.Limits), nil
}

// SetCost gives the plain cost if unit is nil, the number of calls if it is "calls", and otherwise a named cost.
func (p *Pair) SetCost(unit []byte, n uint32) error {
	if unit == nil {
		return setOnce(&p.costs.Plain, n, &p.plainGiven, "")
	}
	name, err := attr.ParseName(unit)
	switch {
	case err != nil:
		return fmt.Errorf("ERR COST %s must be a whole number from 0 to %d, or a unit and then one", command.Quote(unit), limit.MaxCount)
	case string(name) == "calls":
		return setOnce(&p.costs.Calls, n, &p.callsGiven, "calls ")
	case slices.ContainsFunc(p.costs.Named, func(a limit.Amount) bool { return bytes.Equal(a.Name, name) }):
		return fmt.Errorf("ERR COST %s <n> is given twice", name)
	case len(p.costs.Named) == limit.MaxAmounts:
		return errTooManyCosts
	}
	amount := push(&p.costs.Named)
	amount.Name, amount.N = name, n
	return nil
}

func setOnce(cost *uint32, n uint32, given *bool, unit string) error {
	if *given {
		return fmt.Errorf("ERR COST %s<n> is given twice", unit)
	}
	*cost, *given = n, true
	return nil
}

// Costs are what SetCost has given.
func (p *Pair) Costs() limit.Costs { return p.costs }

// check refuses a request whose parts do not go together, and normalizes its limits.
func (r *Request) check() error {
	for i := range r.Pairs {
		if err := r.Pairs[i].check(r.Verb); err != nil {
			return err
		}
	}
	switch {
	case r.ID != nil && (len(r.ID) == 0 || len(r.ID) > MaxIDBytes):
		return fmt.Errorf("ERR ID must be 1 to %d bytes, not %d", MaxIDBytes, len(r.ID))
	case max(r.HoldMs, r.DelayMs) > MaxWaitMs:
		return errors.New("ERR HOLD and DELAY can be at most 1d")
	case r.Verb == Refund && (r.ID != nil || r.HoldMs+r.DelayMs > 0):
		return errors.New("ERR ID, HOLD and DELAY are not for RATELIMIT.REFUND; to undo a call that had an ID, settle it with COST 0")
	case r.Pairs[0].UnlessListed:
		return errors.New("ERR UNLESS LISTED is only for a pair after AND")
	case r.ID != nil:
		return nil
	case r.Verb == Settle:
		return errors.New("ERR RATELIMIT.SETTLE needs ID <id>")
	case r.HoldMs != 0:
		return errors.New("ERR HOLD needs ID <id>")
	case r.Once:
		return errors.New("ERR ONCE needs ID <id>")
	}
	return nil
}

func (p *Pair) check(v Verb) error {
	switch {
	case p.AgeMs < 0 || p.AgeMs > limit.MaxAgeMs:
		return errors.New("ERR AGE must be from 0 to 11 years")
	case p.AgeMs > 0 && v != Refund && !p.Force:
		return errors.New("ERR AGE is only for RATELIMIT.REFUND, and for a pair that has FORCE")
	case p.callsGiven && v == Refund:
		return errors.New("ERR COST calls is not for RATELIMIT.REFUND, which gives no call back")
	case p.callsGiven && p.costs.Calls == 0 && v != Settle:
		return errors.New("ERR COST calls must be at least 1")
	case len(p.Limits) < 2:
		return nil
	}
	if p.Limits = limit.Normalize(p.Limits); len(p.Limits) > limit.MaxLimits {
		return errTooManyLimits
	}
	if !slices.ContainsFunc(p.Limits, func(l limit.Limit) bool { return l.Paces() }) {
		return nil // each is right by itself, and only buckets clash
	}
	if err := limit.Check(p.Limits); err != nil {
		return fmt.Errorf("ERR LIMIT: %w", err)
	}
	return nil
}

// push adds a zero item to a list, for the caller to fill in. An item that was filled in elsewhere and then copied
// would stall the processor, which cannot read as one word what it has just written in pieces.
func push[T any](list *[]T) *T {
	*list = slices.Grow(*list, 1)[:len(*list)+1]
	item := &(*list)[len(*list)-1]
	*item = *new(T)
	return item
}
