// Package limits has RATELIMIT and its kin.
package limits

import (
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	pairSyntax   = "<user> <service> [LIMIT <n> <window>]... [COST <cost>] [GROUP <name>] [FORCE]"
	callSyntax   = pairSyntax + " [AND " + pairSyntax + "]..."
	refundSyntax = pairSyntax + " [AGE <ms>] [AND " + pairSyntax + " [AGE <ms>]]..."
)

// Commands returns the package's rows of the table.
func Commands() []*command.Command {
	return []*command.Command{
		{
			Name: "ratelimit", Arity: -3, Write: true, Keys: command.OneKey, Parse: parser(limit.Take), Run: decider(limit.Take),
			Syntax:  callSyntax,
			Summary: "Records a hit if it fits. Replies allowed, limit, remaining, retry_after_ms, reset_after_ms, window_ms.",
		},
		{
			Name: "ratelimit.peek", Arity: -3, Keys: command.OneKey, Parse: parser(limit.Peek), Run: decider(limit.Peek),
			Syntax: callSyntax, Summary: "Answers as RATELIMIT would, and records nothing.",
		},
		{
			Name: "ratelimit.refund", Arity: -3, Write: true, Keys: command.OneKey, Frees: command.Always,
			Parse: parser(limit.Refund), Run: decider(limit.Refund),
			Syntax: refundSyntax, Summary: "Gives a cost back, from the newest hits.",
		},
		{
			Name: "ratelimit.reset", Arity: 3, Write: true, Keys: command.OneKey, Frees: command.Always,
			Parse: parser(limit.Peek), Run: reset,
			Syntax: "<user> <service>", Summary: "Forgets every window of a user and service.",
		},
		inspectPair,
	}
}

func parser(action limit.Action) command.Handler {
	return func(c *command.Call) error {
		b := batchOf(c)
		first := len(b.pairs)
		err := b.parsePairs(c, action)
		c.Index, b.requests = len(b.requests), append(b.requests, request{first: first, end: len(b.pairs)})
		return err
	}
}

func decider(action limit.Action) command.Handler {
	return func(c *command.Call) error { return batchOf(c).decide(c, action) }
}

func reset(c *command.Call) error {
	b := batchOf(c)
	key := &b.pairsOf(c)[0].Key
	shadow := b.shadowKey(key)
	limit.Reset(c.Shard, &shadow)
	c.Bool(limit.Reset(c.Shard, key))
	return nil
}
