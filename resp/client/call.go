package client

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

type op uint8

const (
	opAllow op = iota
	opPeek
	opRefund
	opReset
	opSettle
)

// commandNames are lower case because go-redis would otherwise make a lower-case copy for each call.
var commandNames = [...]any{"ratelimit", "ratelimit.peek", "ratelimit.refund", "ratelimit.reset", "ratelimit.settle"}

// A call is one command, from its arguments to its answer. The answer belongs to the sender until the call's batch
// is answered.
type call struct {
	request
	op      op
	owed    bool    // the client sends it for a debt, of which the local counts know already
	settled outcome // of a settlement

	command  command
	firstArg [4]any // saves most calls an allocation
	asked    time.Time
	taken    atomic.Bool // into the local counts, which must not have both a late answer and a decision of their own

	// mayHaveRun is set if a try got no answer, and may have changed something. It belongs to the caller.
	mayHaveRun bool

	err    error // why there is no answer
	result Result
	rows   []Row
	found  bool // the answer to a reset or a settlement
}

func newCall(op op, user, service string, options []Option) *call {
	c := &call{op: op}
	c.pair = newPair(user, service)
	c.apply(options)
	return c
}

// wantsRows reports whether the store is asked for a row for each limit. The fallback learns its limits from them.
func (c *call) wantsRows() bool {
	return c.op <= opPeek && !c.owed || c.op == opRefund && c.detail
}

// encode builds the call's command.
func (c *call) encode() {
	args := c.firstArg[:0]
	if len(c.and) > 0 || c.id != "" || c.address.IsValid() {
		args = make([]any, 0, 12*(1+len(c.and)))
	}
	args = append(args, commandNames[c.op], c.user, c.service)
	switch c.op {
	case opReset:
		args = c.appendOrigin(appendText(args, "POLICY", c.policy))
	case opSettle:
		args = append(args, "ID", c.id)
		if c.settled.cost != keep {
			args = append(args, "COST", c.settled.cost)
		}
		if c.settled.calls != keep {
			args = append(args, "COST", "calls", c.settled.calls)
		}
		args = appendNamed(args, "COST", c.settled.units)
	default:
		args = c.appendDecision(args)
	}
	c.command.start(args, c.wantsRows())
}

func (c *call) appendDecision(args []any) []any {
	for i, p := range c.pairs() {
		if i > 0 {
			args = append(args, "AND", p.user, p.service)
		}
		args = p.appendOptions(args)
	}
	if c.op == opAllow {
		args = appendSpan(appendText(args, "ID", c.id), "HOLD", c.holdMs)
	}
	if c.op == opAllow && c.once {
		args = append(args, "ONCE")
	}
	if c.op != opRefund {
		args = appendSpan(args, "DELAY", c.delayMs)
	}
	if c.wantsRows() {
		args = append(args, "VERBOSE")
	}
	return args
}

func (p *pair) appendOptions(args []any) []any {
	for _, l := range p.limits {
		args = append(args, "LIMIT", l.String())
	}
	if p.cost != 1 {
		args = append(args, "COST", p.cost)
	}
	if p.calls != 1 {
		args = append(args, "COST", "calls", p.calls)
	}
	args = p.appendOrigin(appendNamed(args, "COST", p.units))
	args = appendText(args, "POLICY", p.policy)
	if p.force {
		args = append(args, "FORCE")
	}
	if p.ageMs > 0 {
		args = append(args, "AGE", p.ageMs)
	}
	if p.unlessListed {
		args = append(args, "UNLESS", "LISTED")
	}
	return args
}

func (p *pair) appendOrigin(args []any) []any {
	args = appendText(appendText(args, "GROUP", p.group), "ACCOUNT", p.account)
	if p.address.IsValid() {
		args = append(args, "ADDRESS", p.address.String())
	}
	return appendNamed(args, "WITH", p.with)
}

func appendNamed[V comparable](args []any, word any, entries named[V]) []any {
	for _, e := range entries {
		args = append(args, word, e.name, e.value)
	}
	return args
}

func appendText(args []any, name any, text string) []any {
	if text == "" {
		return args
	}
	return append(args, name, text)
}

func appendSpan(args []any, name any, ms uint32) []any {
	if ms == 0 {
		return args
	}
	return append(args, name, strconv.FormatUint(uint64(ms), 10)+"ms")
}

// decode turns the command's reply into the call's answer.
func (c *call) decode(labels *labels) {
	switch err := c.command.Err(); {
	case err == nil:
		c.err = c.readReply(labels)
	case isOutage(err):
		c.err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	default:
		c.err = fmt.Errorf("ringlimit: %w", err)
	}
}

// A command takes its reply as bytes, since go-redis would allocate for each element of each row.
// go-redis never re-sends this kind of command, as it would others after a lost reply.
type command struct {
	*redis.RawWriteToCmd
	reply []byte
	room  [56]byte // enough for most replies without rows
}

func (c *command) start(args []any, long bool) {
	const roomForRows = 256
	c.reply = c.room[:0]
	if long {
		c.reply = make([]byte, 0, roomForRows)
	}
	c.RawWriteToCmd = redis.NewRawWriteToCmd(context.Background(), c, args...)
	c.SetFirstKeyPos(1)
}

// Write gets the reply a line at a time. It turns an error reply into the command's error, so that go-redis follows a
// redirect and its hooks see a failure.
func (c *command) Write(part []byte) (int, error) {
	if len(c.reply) == 0 && len(part) > 0 && part[0] == '-' {
		return len(part), replyError(part[1:])
	}
	c.reply = append(c.reply, part...)
	return len(part), nil
}

// A replyError is a server's error reply. It is a [redis.Error].
type replyError string

func (e replyError) Error() string { return string(e) }
func (replyError) RedisError()     {}
