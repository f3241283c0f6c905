package client

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

type op uint8

const (
	opAllow op = iota
	opPeek
	opRefund
	opReset
)

// commandNames are lower case because go-redis would otherwise make a lower-case copy for each call.
var commandNames = [...]any{"ratelimit", "ratelimit.peek", "ratelimit.refund", "ratelimit.reset"}

// A pair is one user and service with their options.
type pair struct {
	user, service, group string
	limits               []limit.Limit
	ageMs                int64
	cost                 uint32
	force                bool
}

// A call is one command, from its arguments to its answer. The arguments do not change once it is queued.
// The answer belongs to the sender until the call's batch is answered.
type call struct {
	pair
	and    []pair
	op     op
	policy Policy
	err    error // a bad option, or why there is no result

	command  command
	firstArg [3]any // saves most calls an allocation
	asked    time.Time
	result   Result
	found    bool // Reset's answer
}

// A command is never re-sent: go-redis would otherwise repeat it after a lost reply.
type command struct{ *redis.IntSliceCmd }

func (*command) NoRetry() bool { return true }

func newCall(op op, user, service string, options []Option) *call {
	c := &call{op: op, pair: pair{user: user, service: service, cost: 1}}
	for _, option := range options {
		option(c)
	}
	return c
}

func (c *call) pairs() iter.Seq[*pair] {
	return func(yield func(*pair) bool) {
		more := yield(&c.pair)
		for i := 0; more && i < len(c.and); i++ {
			more = yield(&c.and[i])
		}
	}
}

// validate makes the store's checks here, so that a bad call is an error while the store is down too.
func (c *call) validate() error {
	if c.err != nil {
		return c.err
	}
	if 1+len(c.and) > limit.MaxPairs {
		return invalidf("a call joins at most %d pairs", limit.MaxPairs)
	}
	for p := range c.pairs() {
		if err := p.validate(c.op); err != nil {
			return err
		}
		if err := c.validateJoin(p); err != nil {
			return err
		}
	}
	return nil
}

func (p *pair) validate(op op) error {
	switch {
	case p.user == "" || len(p.user) > ringbuf.MaxNameBytes:
		return invalidf("the user has %d bytes, not 1 to %d", len(p.user), ringbuf.MaxNameBytes)
	case p.service == "" || len(p.service) > ringbuf.MaxNameBytes:
		return invalidf("the service has %d bytes, not 1 to %d", len(p.service), ringbuf.MaxNameBytes)
	case len(p.group) > ringbuf.MaxNameBytes:
		return invalidf("the group has %d bytes, more than %d", len(p.group), ringbuf.MaxNameBytes)
	case len(p.limits) > limit.MaxWindows:
		return invalidf("a pair has at most %d windows", limit.MaxWindows)
	case p.ageMs > 0 && op != opRefund:
		return invalidf("Age applies only to Refund")
	}
	return nil
}

func (c *call) validateJoin(p *pair) error {
	for earlier := range c.pairs() {
		switch {
		case earlier == p:
			return nil
		case earlier.user == p.user && earlier.service == p.service:
			return invalidf("And repeats a pair")
		case hashTag(earlier.user) != hashTag(p.user):
			return invalidf("users joined by And must share a hash tag, as {acme}alice and {acme} do")
		}
	}
	return nil
}

// hashTag is the part of a user that picks its slot.
func hashTag(user string) string {
	_, rest, _ := strings.Cut(user, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		return tag
	}
	return user
}

// encode builds the call's command.
func (c *call) encode() {
	args := c.appendArgs(append(c.firstArg[:0], commandNames[c.op]))
	for i := range c.and {
		args = c.and[i].appendArgs(append(args, "AND"))
	}
	c.command.IntSliceCmd = redis.NewIntSliceCmd(context.Background(), args...)
	c.command.SetFirstKeyPos(1)
}

func (p *pair) appendArgs(args []any) []any {
	args = append(args, p.user, p.service)
	for _, l := range p.limits {
		args = append(args, "LIMIT", l.Max, limit.FormatWindow(l.WindowMs))
	}
	if p.cost != 1 {
		args = append(args, "COST", p.cost)
	}
	if p.group != "" {
		args = append(args, "GROUP", p.group)
	}
	if p.force {
		args = append(args, "FORCE")
	}
	if p.ageMs > 0 {
		args = append(args, "AGE", p.ageMs)
	}
	return args
}

// decode turns the command's reply into the call's answer.
func (c *call) decode() {
	reply, err := c.command.Result()
	switch {
	case err != nil && isOutage(err):
		c.err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	case err != nil:
		c.err = fmt.Errorf("ringlimit: %w", err)
	case c.op == opReset && len(reply) == 1:
		c.found = reply[0] == 1
	case len(reply) >= 6:
		c.result = Result{
			Allowed: reply[0] == 1, Limit: reply[1], Remaining: reply[2], Source: FromStore,
			RetryAfter: milliseconds(reply[3]), ResetAfter: milliseconds(reply[4]), Window: milliseconds(reply[5]),
		}
	default:
		c.err = fmt.Errorf("ringlimit: the reply %v is not a decision", reply)
	}
}
