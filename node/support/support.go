// Package support answers people's questions from the counts on record: who is blocked and why, what was used, and
// whom a change of rules would stop.
//
// A look-up's verdicts are those of RATELIMIT.PEEK, for calls that it shows. All else is worked out on a private copy of
// the keys (see package scan), by the code that decides calls.
package support

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// A Desk is safe for concurrent use. Its errors are replies.
type Desk struct {
	Context context.Context // ends when the node stops
	Table   *ringbuf.Table
	Rules   func() *rules.Set
	Scanner *scan.Scanner
	Node    command.Node
	Cluster *replication.Cluster
	Denials *tally.LastDenials
	Log     *slog.Logger
	// ClusterGaps asks every node what an export may lack.
	ClusterGaps func() []string
	// Decide is node.Batch's, on a batch of its own.
	Decide func(fill func(*decide.Request) error, read func(*decide.Result)) error
}

var countKinds = []ringbuf.Kind{ringbuf.Counted, ringbuf.Policy}

// Commands returns the package's rows of the table.
func (d *Desk) Commands() []*command.Command {
	const who = "<user> [SERVICE <service>] [GROUP <name>] [ACCOUNT <name>] [ADDRESS <ip>] [WITH <attribute> <value>]..."
	return []*command.Command{
		{Name: "ratelimit.user", Arity: -2, Needs: auth.Read, Summary: "Shows or unblocks a user.", Subcommands: []*command.Command{
			{Name: "show", Arity: -3, Run: d.show, Syntax: who, Summary: "Describes the denied calls and the counts of a user, as JSON."},
			{
				Name: "unblock", Arity: -3, Needs: auth.Unblock, Run: d.unblock, Syntax: who + " [CALENDAR] [SHARED]",
				Summary: "Lifts what denies a user now, and says what still does, as JSON.",
			},
		}},
		{
			Name: "ratelimit.usage", Arity: -3, Needs: auth.Read, Run: d.usage,
			Syntax:  "<policy> (<cursor> | COLUMNS) [PREVIOUS] [CALLS] [OVER <percent>] [PARTIAL]",
			Summary: "Replies the next cursor and some of a policy's calendar counts.",
		},
		liftCommand(),
	}
}

const (
	optionService command.Option = 1 << iota
	optionGroup
	optionAccount
	optionAddress
	optionWith
	optionCalendar
	optionShared
	optionPrevious
	optionCalls
	optionOver
	optionPartial
)

var (
	unblockKeywords = command.Keywords{
		{Name: "service", Value: "<service>", Option: optionService, Excludes: optionService},
		{Name: "group", Value: "<name>", Option: optionGroup, Excludes: optionGroup},
		{Name: "account", Value: "<name>", Option: optionAccount, Excludes: optionAccount},
		{Name: "address", Value: "<ip>", Option: optionAddress, Excludes: optionAddress},
		{Name: "with", Value: "<attribute> <value>", Option: optionWith},
		{Name: "calendar", Option: optionCalendar},
		{Name: "shared", Option: optionShared},
	}
	showKeywords = unblockKeywords[:5]
)

// parseQuery reads the options that describe a user's calls.
func parseQuery(user []byte, args [][]byte, keywords command.Keywords) (q rules.Query, given command.Option, err error) {
	q.User = user
	o := command.Options{Args: args}
	for err == nil && o.More() {
		var option command.Option
		switch option, err = o.Next(keywords); option {
		case optionService:
			q.Service, err = o.Name()
		case optionGroup:
			q.Group, err = o.Name()
		case optionAccount:
			q.Account, err = o.Name()
		case optionAddress:
			q.Address, err = attr.ParseAddress(o.Value)
			err = command.BadValue("ADDRESS", o.Value, err)
		case optionWith:
			err = o.Attribute(&q.Call)
		}
	}
	return q, o.Seen, err
}

func (d *Desk) show(c *command.Call) error {
	q, _, err := parseQuery(c.Args[2], c.Args[3:], showKeywords)
	if err != nil {
		return err
	}
	report, err := d.Show(q)
	ReplyJSON(c, report)
	return err
}

// ReplyJSON replies with one of the package's types.
func ReplyJSON[T any](c *command.Call, value T) {
	text, _ := json.Marshal(value) // none of them can fail
	c.Bulk(text)
}
