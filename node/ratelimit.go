package node

import (
	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	pairSyntax   = "<user> <service> [LIMIT <n> <window>]... [COST <cost>] [GROUP <name>] [FORCE]"
	callSyntax   = pairSyntax + " [AND " + pairSyntax + "]..."
	refundSyntax = pairSyntax + " [AGE <ms>] [AND " + pairSyntax + " [AGE <ms>]]..."
)

var limitCommands = []*Command{
	limitCommand("ratelimit", limit.Take, callSyntax,
		"Records a hit if it fits. Replies allowed, limit, remaining, retry_after_ms, reset_after_ms, window_ms."),
	limitCommand("ratelimit.peek", limit.Peek, callSyntax, "Answers as RATELIMIT would, and records nothing."),
	limitCommand("ratelimit.refund", limit.Refund, refundSyntax, "Gives a cost back, from the newest hits."),
	{
		Spec: Spec{
			Name: "ratelimit.reset", Arity: 3, Write: true, FirstKey: 1, LastKey: 1, KeyStep: 1,
			Syntax: "<user> <service>", Summary: "Forgets every window of a user and service.",
		},
		once:  true,
		parse: func(b *Batch, c *call) error { return b.parsePairs(c, limit.Peek) },
		run:   reset,
	},
}

func limitCommand(name string, action limit.Action, syntax, summary string) *Command {
	return &Command{
		Spec:  Spec{Name: name, Arity: -3, Write: action != limit.Peek, FirstKey: 1, LastKey: 1, KeyStep: 1, Syntax: syntax, Summary: summary},
		once:  action == limit.Refund,
		parse: func(b *Batch, c *call) error { return b.parsePairs(c, action) },
		run:   func(b *Batch, c *call, s *ringbuf.Shard, out []byte) []byte { return b.decide(c, s, action, out) },
	}
}

func (b *Batch) decide(c *call, s *ringbuf.Shard, action limit.Action, out []byte) []byte {
	var d limit.Decision
	if err := limit.Decide(s, action, c.pairs, &d); err != nil {
		return redcon.AppendError(out, "ERR "+err.Error())
	}
	if b.shadowed {
		b.decideShadow(c, s, action)
	}
	if action == limit.Take {
		b.recorder.Decided(c.pairs, &d)
	}
	return b.decisions.append(out, &d)
}

func appendBool(out []byte, b bool) []byte {
	if b {
		return append(out, ":1\r\n"...)
	}
	return append(out, ":0\r\n"...)
}

func reset(b *Batch, c *call, s *ringbuf.Shard, out []byte) []byte {
	shadow := b.shadowKey(&c.pairs[0].Key)
	limit.Reset(s, &shadow)
	return appendBool(out, limit.Reset(s, &c.pairs[0].Key))
}
