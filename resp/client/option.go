package client

import (
	"fmt"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// An Option adjusts one call. Options may be kept and shared between goroutines.
type Option func(*call)

// Cost charges n hits instead of one. A cost of 0 always passes and records nothing.
func Cost(n int64) Option {
	if n < 0 || n > limit.MaxCount {
		return invalid("cost %d is not from 0 to %d", n, int64(limit.MaxCount))
	}
	return func(c *call) { c.cost = uint32(n) }
}

// Limit admits n hits in any span of window, in place of the store's rules. Repeat it for several windows.
func Limit(n int64, window time.Duration) Option {
	if n < 0 || n > limit.MaxCount {
		return invalid("limit %d is not from 0 to %d", n, int64(limit.MaxCount))
	}
	if window < time.Millisecond || window > milliseconds(limit.MaxWindowMs) {
		return invalid("window %v is not from 1ms to 31 days", window)
	}
	l := limit.Limit{Max: n, WindowMs: uint32((window + time.Millisecond - 1).Milliseconds())}
	return func(c *call) { c.limits = limit.Normalize(append(c.limits, l)) }
}

// Group names the user's group for the store's rules. A stored membership wins, and "" is no group.
func Group(name string) Option {
	return func(c *call) { c.group = name }
}

// Force records the cost even over the limit, for work that is priced afterwards.
func Force() Option {
	return func(c *call) { c.force = true }
}

// Age makes Refund take only from hits at least this old, so that a charge that has expired gives nothing back.
func Age(age time.Duration) Option {
	if age < 0 {
		return invalid("age %v is negative", age)
	}
	return func(c *call) { c.ageMs = min(age.Milliseconds(), limit.MaxWindowMs) }
}

// OnFailure chooses what decides the call if the store gives no answer. The default is Local.
func OnFailure(policy Policy) Option {
	return func(c *call) { c.policy = policy }
}

// And joins another pair to the call, all or nothing, with its own Cost, Limit, Group, Force and Age.
// The users must be equal or share a hash tag, as "{acme}alice" and "{acme}" do.
func And(user, service string, options ...Option) Option {
	other := newCall(opAllow, user, service, options)
	if other.err != nil {
		return func(c *call) { c.err = other.err }
	}
	if other.policy != Local {
		return invalid("OnFailure applies to the whole call; move it out of And")
	}
	return func(c *call) { c.and = append(append(c.and, other.pair), other.and...) }
}

func invalid(format string, args ...any) Option {
	err := invalidf(format, args...)
	return func(c *call) { c.err = err }
}

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
