// Package limits has RATELIMIT and its kin: it reads their words into a decide.Request, and writes the Result as a reply.
package limits

import (
	"bytes"
	"slices"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/tally"
)

const (
	whoseSyntax = "[WITH <attribute> <value>]... [GROUP <name>] [ACCOUNT <name>] [ADDRESS <ip>] [POLICY <name>]"
	costSyntax  = "[COST [<unit>] <cost>]..."
	pairSyntax  = "<user> <service> [LIMIT (<n> <window> | <limit>)]... " + costSyntax + " " + whoseSyntax + " [FORCE] [AGE <ms>]"
	pairsSyntax = pairSyntax + " [AND " + pairSyntax + " [UNLESS LISTED]]... "
	callSyntax  = pairsSyntax + "[ID <id> [HOLD <duration>] [ONCE]] [DELAY <duration>] [DETAIL | VERBOSE]"
)

// Commands returns the package's rows of the table.
func Commands() []*command.Command {
	rows := []*command.Command{
		{
			Name: "ratelimit", Arity: -3, Write: true, Parse: reader(decide.Take), Run: answer, Syntax: callSyntax,
			Summary: "Records a hit if it fits. Replies allowed, limit, remaining, retry_after_ms, reset_after_ms, window_ms.",
		},
		{
			Name: "ratelimit.peek", Arity: -3, Parse: reader(decide.Peek), Run: answer, Syntax: callSyntax,
			Summary: "Answers as RATELIMIT would, and records nothing.",
		},
		{
			Name: "ratelimit.refund", Arity: -3, Write: true, Frees: command.Always, Parse: reader(decide.Refund), Run: answer,
			Syntax: pairsSyntax + "[DETAIL | VERBOSE]", Summary: "Gives a cost back, from the newest hits.",
		},
		{
			Name: "ratelimit.settle", Arity: -5, Write: true, Parse: reader(decide.Settle), Run: answerFound,
			Syntax: "<user> <service> ID <id> " + costSyntax, Summary: "Ends a call that had an ID, and corrects its costs.",
		},
		{
			Name: "ratelimit.reset", Arity: -3, Write: true, Frees: command.Always, Parse: reader(decide.Reset), Run: answerFound,
			Needs: auth.Unblock, Syntax: "<user> <service> " + whoseSyntax, Summary: "Forgets the counts and lockouts of one policy.",
		},
	}
	for _, row := range rows {
		row.Keys, row.Scriptable, row.Counts = command.OneKey, true, true
		row.Needs |= auth.Decide
	}
	return append(rows, StepCommand)
}

// A Batch is a decide.Batch, with what reading and writing its calls keeps. It is the command.Limiter of an Env.
type Batch struct {
	*decide.Batch
	node   decide.Node
	parser parser
	// The options of the last plain call that had any, which the next mostly has too.
	lastWords [][]byte
	lastPlain decide.Plain
	replies   replyWriter
	// scripted is for calls from scripts, which come while this batch's own are running.
	scripted *Batch
}

// NewBatch returns an empty batch.
func NewBatch(node decide.Node) *Batch {
	return &Batch{Batch: decide.NewBatch(node), node: node, parser: parser{known: command.KnownLimits{}}}
}

// Reset forgets the calls.
func (b *Batch) Reset() {
	b.Batch.Reset()
	b.lastWords = nil
}

// plainOf returns what a call's options come to, or nil if they must be read.
func (b *Batch) plainOf(v decide.Verb, words [][]byte) *decide.Plain {
	switch {
	case v > decide.Peek:
		return nil
	case len(words) == 0:
		return &decide.Bare
	case slices.EqualFunc(words, b.lastWords, slices.Equal):
		return &b.lastPlain
	}
	return nil
}

func batchOf(c *command.Call) *Batch {
	b := c.Limiter.(*Batch)
	if !c.InScript {
		return b
	}
	if b.scripted == nil {
		b.scripted = NewBatch(b.node)
	}
	return b.scripted
}

func reader(v decide.Verb) command.Handler {
	return func(c *command.Call) (err error) {
		b := batchOf(c)
		if c.InScript {
			b.Reset()
		}
		plain := b.plainOf(v, c.Args[3:])
		if plain == nil {
			return b.read(c, v)
		}
		if err := c.Credential.CheckService(c.Args[2]); err != nil {
			return err
		}
		c.Index, c.Slot, err = b.AddPlain(v, c.Args[1], c.Args[2], plain)
		return err
	}
}

func (b *Batch) read(c *command.Call, v decide.Verb) (err error) {
	b.parser.Options = command.Options{Args: c.Args[1:]}
	c.Index, c.Slot, err = b.Add(func(r *decide.Request) error {
		r.Verb = v
		if err := b.parser.read(r); err != nil {
			return err
		}
		return r.Authorize(c.Credential)
	})
	if err != nil {
		return err
	}
	if plain, ok := b.PlainOf(c.Index); ok {
		b.lastWords, b.lastPlain = c.Args[3:], plain
	}
	if v == decide.Reset {
		b.logReset(c)
	}
	if b.parser.Seen&optionVerbose != 0 {
		c.Run = answerVerbosely
	} else if b.parser.Seen&optionDetail != 0 {
		c.Run = answerInDetail
	}
	return nil
}

// logReset says who has asked for one. The count's owner logs what it held.
func (b *Batch) logReset(c *command.Call) {
	if c.Sender == nil {
		return
	}
	if log := b.node.Tally.AuditLog(); log != nil {
		log.Info("reset asked", "user", tally.Name(c.Args[1]), "service", tally.Name(c.Args[2]),
			"options", tally.Name(bytes.Join(c.Args[3:], []byte(" "))), c.Asker())
	}
}

func (b *Batch) decide(c *command.Call) (*decide.Result, error) {
	result, err := b.Decide(c.Index, decide.Place{Shard: c.Shard, LateMs: c.LateMs, Confined: c.InScript})
	if c.InScript {
		b.Flush() // the script will write over the names
	}
	return result, err
}

// MostBytesOfWords is decide.Batch.MostBytesOf for a command that has yet to be read.
func (b *Batch) MostBytesOfWords(args [][]byte) int {
	pairs, longestName := 1, 0
	for _, arg := range args {
		if command.Is(arg, "and") {
			pairs++
		} else if command.IsName(arg) {
			longestName = max(longestName, len(arg))
		}
	}
	return b.MostBytesOf(pairs, longestName)
}
