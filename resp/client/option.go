package client

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Bounds on a call.
const (
	MaxPairs   = limit.MaxPairs // the first one and those of And
	MaxIDBytes = 128
	MaxHold    = 24 * time.Hour
	MaxDelay   = 24 * time.Hour
)

// DefaultHold is how long the store keeps an ID unless [Hold] says otherwise.
const DefaultHold = time.Minute

// An Option adjusts one call. Options may be kept and shared between goroutines.
type Option func(*request)

// Cost charges n hits instead of one. A cost of 0 passes every limit that counts costs, and records nothing there.
func Cost(n int64) Option {
	if err := checkCost(n); err != nil {
		return failing(err)
	}
	return func(r *request) { r.cost = uint32(n) }
}

// CostOf gives the pair a cost of n in a unit, such as "input". A named cost is 0 by default.
func CostOf(unit string, n int64) Option { return Costs{unit: n}.Option() }

// Calls makes the pair stand for n calls instead of one, in the limits that count calls.
func Calls(n int64) Option {
	if n < 1 || n > limit.MaxCount {
		return invalid("%d calls is not from 1 to %d", n, int64(limit.MaxCount))
	}
	return func(r *request) { r.calls = uint32(n) }
}

func checkCost(n int64) error {
	if n < 0 || n > limit.MaxCount {
		return invalidf("cost %d is not from 0 to %d", n, int64(limit.MaxCount))
	}
	return nil
}

// Limit admits n hits in any span of window, in place of the store's default policy. Repeat it for several windows.
func Limit(n int64, window time.Duration) Option {
	if n < 0 || n > limit.MaxCount {
		return invalid("limit %d is not from 0 to %d", n, int64(limit.MaxCount))
	}
	if window < time.Millisecond || window > milliseconds(limit.MaxWindowMs) {
		return invalid("window %v is not from 1ms to 31 days", window)
	}
	return withLimits([]limit.Limit{{Max: n, WindowMs: roundUpMs(window)}})
}

// LimitText is Limit for limits of any kind, written as in a rule: "50/1s burst 5, 5 concurrent".
func LimitText(text string) Option {
	limits, err := limit.ParseList(text)
	switch {
	case err != nil:
		return invalid("%v", err)
	case len(limits) == 0:
		return invalid("only a rule can be %q", text)
	}
	return withLimits(limits)
}

// withLimits takes a normalized list. Pairs share it, and so never change one in place.
func withLimits(limits []limit.Limit) Option {
	return func(r *request) {
		if len(r.limits) == 0 {
			r.limits = limits
		} else {
			r.limits = limit.Normalize(slices.Concat(r.limits, limits))
		}
	}
}

// Group names the user's group for the store's rules. A stored membership wins, and "" is no group.
func Group(name string) Option {
	return func(r *request) { r.group = name }
}

// Account names whom the policies that are per account count the call for. With "" that is the user.
func Account(name string) Option {
	return func(r *request) { r.account = name }
}

// Address gives the caller's IP address, for address rules and the policies that are per address or subnet.
// The zero Addr is none.
func Address(address netip.Addr) Option {
	return func(r *request) { r.address = address.Unmap().WithZone("") }
}

// With gives the pair an attribute, for rules to match and policies to count by. A profile at the store wins.
func With(name, value string) Option {
	name, err := attr.ParseName(name)
	var call attr.Call
	if err == nil {
		err = call.Set([]byte(name), []byte(value))
	}
	switch {
	case err != nil:
		return invalid("%v", err)
	case name == attr.User || name == attr.Service:
		return invalid("the %s is an argument of the call, not of With", name)
	case name == attr.Account:
		return Account(value)
	case name == attr.Group:
		return Group(value)
	case name == attr.Address:
		return Address(call.Address)
	}
	return func(r *request) { r.with = r.with.set(name, value) }
}

// OnlyPolicy lets only that policy count the pair. "default" names the rules outside any policy, and "" is all policies.
func OnlyPolicy(name string) Option {
	return func(r *request) { r.policy = name }
}

// Force records the cost even over the limit, for work that is priced afterwards.
func Force() Option {
	return func(r *request) { r.force = true }
}

// Age, with [Force], records a hit that happened this long ago, in the counts that would still hold it.
// It makes Refund take only from hits at least this old, so that a charge that has expired gives nothing back.
func Age(age time.Duration) Option {
	if age < 0 || age.Milliseconds() > limit.MaxAgeMs {
		return invalid("age %v is not from 0 to 11 years", age)
	}
	return func(r *request) { r.ageMs = age.Milliseconds() }
}

// UnlessListed, inside And, leaves that pair out if a rule, a group or a profile of the store names the call's first user.
func UnlessListed() Option {
	return func(r *request) { r.unlessListed = true }
}

// And joins another pair to the call, all or nothing. It has its own options, such as Cost and Limit.
func And(user, service string, options ...Option) Option {
	options = slices.Clone(options)
	return func(r *request) { r.join(newPair(user, service), options) }
}

// AndAlike is And for another user under the options that came before it, but for Group and Account.
func AndAlike(user string, options ...Option) Option {
	options = slices.Clone(options)
	return func(r *request) {
		other := r.pair
		other.user, other.group, other.account = user, "", ""
		r.join(other, options)
	}
}

// ID makes the call safe to repeat: while the store holds the id, a repeat charges nothing and gets the first reply.
// The call also keeps a place in concurrent limits until it is settled. Never take an id from an end user.
func ID(id string) Option {
	if id == "" || len(id) > MaxIDBytes {
		return invalid("the id has %d bytes, not 1 to %d", len(id), MaxIDBytes)
	}
	return func(r *request) { r.whole("ID").id = id }
}

// Hold is how long the store keeps the ID of a call or a reservation that is not renewed.
func Hold(hold time.Duration) Option {
	if hold < time.Millisecond || hold > MaxHold {
		return invalid("hold %v is not from 1ms to a day", hold)
	}
	return func(r *request) { r.whole("Hold").holdMs = roundUpMs(hold) }
}

// Delay lets the call take a bucket's tokens up to this far ahead. Allow then gives the wait in RetryAfter;
// Wait and Reserve do the waiting.
func Delay(delay time.Duration) Option {
	if delay < 0 || delay > MaxDelay {
		return invalid("delay %v is not from 0 to a day", delay)
	}
	return func(r *request) { r.whole("Delay").delayMs = uint32(delay.Milliseconds()) }
}

// Detail asks for [Result.Rows].
func Detail() Option {
	return func(r *request) { r.whole("Detail").detail = true }
}

// OnFailure chooses what decides the call if the store gives no answer. The default is Local.
func OnFailure(policy Policy) Option {
	return func(r *request) {
		if r.joining == 0 || policy != Local {
			r.whole("OnFailure").onFailure = policy
		}
	}
}

func roundUpMs(d time.Duration) uint32 { return uint32((d + time.Millisecond - 1).Milliseconds()) }

func failing(err error) Option {
	return func(r *request) { r.invalid = err }
}

func invalid(format string, args ...any) Option { return failing(invalidf(format, args...)) }

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
