// Package limits has RATELIMIT and its kin.
//
// A call names pairs of a user and a service. Each policy that has a rule for a pair gives it a count, which lies in
// the slot of its subject: the user, the account, the address, the subnet or, if all share it, the service.
//
//   - The usual call has one count. It is direct: parsed, looked up and decided, with nothing between.
//   - Any other call has a plan, with a step for each slot. A step runs whole, under its shard's lock.
//   - A call with one step, in its first user's slot, runs and is forwarded like any keyed command.
//   - If any call of a batch reaches further, the node that the client asked runs all of them in stages (see
//     stages.go), and sends other nodes steps instead of calls.
package limits

import "github.com/ringlimit/ringlimit/node/command"

// A verb is what a call or a step does.
type verb uint8

const (
	take verb = iota
	peek
	refund
	denied // a step of a take that another slot has denied: only FORCE records
	settle
	settleElsewhere // a step of a settle, beyond its first user's slot
	locate          // a step that only reads a receipt's note
	reset
	verbs
)

const (
	pairSyntax = "<user> <service> [LIMIT (<n> <window> | <limit>)]... [COST <cost>] [GROUP <name>] [ACCOUNT <name>] " +
		"[ADDRESS <ip>] [POLICY <name>]"
	hitSyntax  = pairSyntax + " [COST calls <n>] [FORCE [AGE <ms>]]"
	callSyntax = hitSyntax + " [AND " + hitSyntax + " [UNLESS LISTED]]... " +
		"[ID <id> [HOLD <duration>] [ONCE]] [DELAY <duration>] [DETAIL | VERBOSE]"
	refundSyntax = pairSyntax + " [AGE <ms>] [AND " + pairSyntax + " [AGE <ms>] [UNLESS LISTED]]... [DETAIL | VERBOSE]"
)

// Commands returns the package's rows of the table.
func Commands() []*command.Command {
	rows := []*command.Command{
		{
			Name: "ratelimit", Arity: -3, Write: true, Parse: parser(take), Syntax: callSyntax,
			Summary: "Records a hit if it fits. Replies allowed, limit, remaining, retry_after_ms, reset_after_ms, window_ms.",
		},
		{
			Name: "ratelimit.peek", Arity: -3, Parse: parser(peek), Syntax: callSyntax,
			Summary: "Answers as RATELIMIT would, and records nothing.",
		},
		{
			Name: "ratelimit.refund", Arity: -3, Write: true, Frees: command.Always, Parse: parser(refund),
			Syntax: refundSyntax, Summary: "Gives a cost back, from the newest hits.",
		},
		{
			Name: "ratelimit.settle", Arity: -5, Write: true, Parse: parser(settle),
			Syntax:  "<user> <service> ID <id> [COST <cost>] [COST calls <n>]",
			Summary: "Ends a call that had an ID, and corrects its cost.",
		},
		{
			Name: "ratelimit.reset", Arity: -3, Write: true, Frees: command.Always, Parse: parser(reset),
			Syntax:  "<user> <service> [POLICY <name>] [ACCOUNT <name>] [ADDRESS <ip>]",
			Summary: "Forgets the counts and lockouts of one policy.",
		},
	}
	for _, row := range rows {
		row.Keys, row.Run, row.Scriptable, row.Counts = command.OneKey, run, true, true
	}
	return append(rows, stepCommand)
}

func parser(v verb) command.Handler {
	return func(c *command.Call) error {
		b := batchOf(c)
		if c.InScript {
			b.Reset()
		}
		if v == reset {
			b.logResetAsked(c)
		}
		return b.parse(c, v)
	}
}

func run(c *command.Call) error {
	b := batchOf(c)
	err := b.answer(c)
	if c.InScript {
		b.Flush() // the script will write over the names
	}
	return err
}
