// Package command is what all commands share: the table, the call that a handler gets, the parser of options and the
// writer of replies.
//
// Each package lists its commands as rows beside their handlers, and the node puts them all in one Table. Clients,
// peers and scripts find commands there, and COMMAND describes them from there.
//
// A keyed command runs in a batch, on the node that decides for its slot, under that shard's lock; so it must not
// wait. Any other command runs at once on the node that the client asked, holds no lock, and may wait.
package command

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// MaxBytes bounds a command. It has room for the longest value, with a key and options.
const MaxBytes = value.MaxBytes + 64<<10

// A Handler appends one reply to its call, or returns the error that is the reply.
// An error's text starts with a Redis error code.
type Handler func(*Call) error

// A Command is a row of the table.
type Command struct {
	Name    string // lower case
	Arity   int    // counting the name; negative means at least that many
	Summary string
	// Syntax gives the arguments as documentation writes them: <value>, KEYWORD, [optional], (a | b), repeated...
	Syntax string

	// Needs has the rights of which a credential must have one. With none, any credential may run the command.
	// A subcommand that has none needs what its command does.
	Needs auth.Rights

	Write      bool
	BeforeAuth bool
	Immediate  bool // it runs at once inside MULTI
	Scriptable bool
	Internal   bool // only nodes send it
	// Vital is for a command without keys on which a limiter depends, so that its errors are Failures. Its reply is short.
	Vital bool
	// Counts is for RATELIMIT and its kin, and RunsOthers for EVAL and its kin. A batch may run the first kind ahead of
	// its other calls, and the second can call the first, so the two do not share a batch.
	Counts, RunsOthers bool

	// Keys says which arguments are keys. They must share a slot, unless there is a Join.
	Keys KeyRange
	// Join is for a command whose every argument is a key. It runs as a call for each, so they can be anywhere.
	Join Join
	// Frees reports whether a call gives quota back, and so must not run twice when a link is lost. Nil means never.
	Frees func(args [][]byte) bool
	// Parse is for a keyed command that finds its own slot. It runs without a lock, on each node that a call passes.
	Parse Handler
	Run   Handler
	// Begin is for a subcommand that waits for a disk. It queues the work, copying what it keeps of args, and returns the
	// rest of Run, which must be called. A connection begins a whole pipeline of them before it waits.
	Begin func(by *auth.Credential, args [][]byte) (finish Handler)
	// Subcommands are chosen by the second word. Their arity counts both names. Run is then for a call of one word.
	Subcommands []*Command
}

// A KeyRange is every Step-th argument from First to Last. A negative Last counts from the end.
type KeyRange struct{ First, Last, Step int }

// The usual ranges.
var (
	OneKey  = KeyRange{1, 1, 1}
	AllKeys = KeyRange{1, -1, 1}
)

// Always is a Frees.
func Always([][]byte) bool { return true }

// Keyed reports whether the command runs on the node that decides for a slot.
func (c *Command) Keyed() bool { return c.Parse != nil || c.Keys.First > 0 }

// UsesRights reports whether what a keyed command does depends on its credential, beyond whether it may run at all.
func (c *Command) UsesRights() bool { return c.RunsOthers || c.Counts && c.Frees != nil }

// Accepts reports whether a call can have this many words.
func (c *Command) Accepts(words int) bool {
	return words == c.Arity || c.Arity < 0 && words >= -c.Arity
}

// Permit returns the error for a call that a credential has no right to make. A command may refuse more when it runs.
func (c *Command) Permit(by *auth.Credential, args [][]byte) error {
	needs := c.Needs
	if c.Subcommands != nil && len(args) > 1 {
		if sub := c.Subcommand(args[1]); sub != nil {
			needs = cmp.Or(sub.Needs, needs)
		}
	}
	return by.Check(needs)
}

// WrongArity is the error for a call that a command does not accept.
func WrongArity(name string) error {
	return fmt.Errorf("ERR wrong number of arguments for '%s' command", name)
}

// Subcommand returns the one that a word names, or nil.
func (c *Command) Subcommand(word []byte) *Command {
	if i := slices.IndexFunc(c.Subcommands, func(sub *Command) bool { return Is(word, sub.Name) }); i >= 0 {
		return c.Subcommands[i]
	}
	return nil
}

// runSubcommand is the handler of a call that names a subcommand.
func runSubcommand(c *Call) error {
	parent := c.Command
	switch sub := parent.Subcommand(c.Args[1]); {
	case sub == nil:
		return explainSubcommands(c)
	case !sub.Accepts(len(c.Args)) && sub.Syntax != "":
		return fmt.Errorf("%w; write %s", WrongArity(parent.Name+"|"+sub.Name), parent.usage(sub))
	case !sub.Accepts(len(c.Args)):
		return WrongArity(parent.Name + "|" + sub.Name)
	default:
		return sub.Run(c)
	}
}

// explainSubcommands answers HELP, or a subcommand that does not exist.
func explainSubcommands(c *Call) error {
	var names, usages []string
	for _, sub := range c.Command.Subcommands {
		names, usages = append(names, strings.ToUpper(sub.Name)), append(usages, c.Command.usage(sub))
	}
	if !Is(c.Args[1], "help") {
		return fmt.Errorf("ERR unknown subcommand %s. %s has %s.", //nolint:staticcheck // as Redis words it
			Quote(c.Args[1]), strings.ToUpper(c.Command.Name), strings.Join(names, ", "))
	}
	c.Array(len(usages))
	c.Texts(usages...)
	return nil
}

func (c *Command) usage(sub *Command) string {
	return strings.TrimSpace(strings.ToUpper(c.Name+" "+sub.Name) + " " + sub.Syntax)
}

// A Join appends the one reply that stands for a reply for each key.
type Join func(r *Reply, replies [][]byte)

// JoinList makes an array of the replies.
func JoinList(r *Reply, replies [][]byte) {
	r.Array(len(replies))
	for _, reply := range replies {
		r.Out = append(r.Out, reply...)
	}
}

// JoinSum counts the replies that are 1.
func JoinSum(r *Reply, replies [][]byte) {
	var n int64
	for _, reply := range replies {
		if bytes.HasPrefix(reply, []byte(":1")) {
			n++
		}
	}
	r.Int(n)
}
