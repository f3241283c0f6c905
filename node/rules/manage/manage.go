// Package manage has the commands that read and change a node's rules: RATELIMIT.RULE, POLICY, GROUP, PROFILE,
// UNIT and STORED. Replies are the same in RESP2 and RESP3. A command may wait for a disk, a database or peers.
//
// Each change is a plan. A small one joins a queue (write), and any other is made alone (carryOut). Both end in audit.
package manage

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync/atomic"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/node/support"
	"github.com/ringlimit/ringlimit/node/upload"
)

// Counts says what a change of rules would do to the counts on record. It is a *support.Desk.
type Counts interface {
	Impact(*support.Proposal, support.Cursor) (support.Impact, error)
	Abandoned(today *rules.Table, change rules.Batch) ([]string, error)
}

// A manager is safe for concurrent use.
type manager struct {
	ctx     context.Context // ends when the node stops
	rules   *live.Rules
	counts  Counts
	log     *slog.Logger
	uploads *upload.Store[atomic.Pointer[support.Proposal]] // which IMPACT makes

	stored, overrides *queue // apart, as overrides must not wait for a source that is down
}

// Commands returns the rows for a node's rules.
func Commands(ctx context.Context, inForce *live.Rules, counts Counts, log *slog.Logger) []*command.Command {
	m := &manager{ctx: ctx, rules: inForce, counts: counts, log: log}
	m.uploads = upload.NewStore[atomic.Pointer[support.Proposal]](maxUploadBytes, inForce.Room())
	m.stored, m.overrides = newQueue(ctx, inForce.Update), newQueue(ctx, inForce.UpdateOverrides)
	const key = "[POLICY <name>] [USER <user> | GROUP <group> | ADDRESS <range>] [SERVICE <service>] [WITH <name> <value>]..."
	const writer = auth.Rules | auth.Profiles // permit says which of them a file needs
	const whose = "(USER | ACCOUNT) <name>"
	return []*command.Command{
		m.row("ratelimit.rule", "Changes, lists and explains rules.", []*command.Command{
			{Name: "set", Arity: -3, Needs: auth.Rules, Begin: m.setRule, Summary: "Stores a rule or an override.",
				Syntax: key + " (LIMIT <limit>... | UNLIMITED) [WEIGHT <n>] [SHADOW | FOR <duration>]"},
			{Name: "del", Arity: -2, Needs: auth.Rules, Begin: m.deleteRule, Summary: "Deletes a rule or an override.",
				Syntax: key + " [SHADOW | OVERRIDE]"},
			{Name: "list", Arity: 2, Run: m.listRules, Summary: "Lists the overrides and rules."},
			{Name: "explain", Arity: -4, Run: m.explain, Summary: "Shows each policy's rule for a call.",
				Syntax: "<user> <service> [GROUP <name>] [ACCOUNT <name>] [ADDRESS <ip>] [WITH <name> <value>]... [COST [<unit>] <n>]..."},
			{Name: "export", Arity: 2, Run: m.export, Summary: "Returns all but the overrides as a file."},
			m.uploads.Subcommand("upload", writer, "Takes a piece from `ringlimit rules apply`."),
			{Name: "impact", Arity: 5, Needs: writer, Run: m.impact, Summary: "Says whom an upload would deny, a part at a time.",
				Syntax: "<id> <size> <cursor>"},
			{Name: "apply", Arity: -4, Needs: writer, Run: m.apply, Summary: "Puts an upload in force.",
				Syntax: "<id> <size> [DRYRUN] [FORCE]"},
		}),
		m.row("ratelimit.policy", "Changes and lists policies.", []*command.Command{
			{Name: "set", Arity: -3, Needs: auth.Rules, Run: m.setPolicy, Summary: "Makes a policy, or defines it anew.",
				Syntax: "<name> [PER <attributes>] [GLOBAL] [FAIR <attribute>] [PRICE <row>]... [FORCE]"},
			{Name: "del", Arity: -3, Needs: auth.Rules, Run: m.deletePolicy, Summary: "Deletes a policy with its rules.",
				Syntax: "<name> [FORCE]"},
			{Name: "list", Arity: 2, Run: m.listPolicies, Summary: "Lists the policies."},
		}),
		m.row("ratelimit.group", "Changes and lists the members of groups.", []*command.Command{
			{Name: "add", Arity: -4, Needs: auth.Profiles, Begin: m.addMembers, Summary: "Puts users in a group.", Syntax: "<group> <user>..."},
			{Name: "rem", Arity: -4, Needs: auth.Profiles, Begin: m.removeMembers, Summary: "Takes users out of a group.", Syntax: "<group> <user>..."},
			{Name: "list", Arity: -2, Run: m.listGroups, Summary: "Lists the groups, or the members of one.", Syntax: "[<group>]"},
		}),
		m.row("ratelimit.profile", "Changes and reads the stored attributes of a user or an account.", []*command.Command{
			{Name: "set", Arity: -6, Needs: auth.Profiles, Begin: m.setProfile, Summary: "Stores attributes, and leaves the others.",
				Syntax: whose + " (<attribute> <value>)..."},
			{Name: "del", Arity: -4, Needs: auth.Profiles, Begin: m.deleteProfile, Summary: "Deletes some attributes, or all.",
				Syntax: whose + " [<attribute>...]"},
			{Name: "get", Arity: 4, Run: m.getProfile, Summary: "Returns each attribute and its value.", Syntax: whose},
		}),
		m.row("ratelimit.unit", "Changes and lists the units that rules may use.", m.declarations(rules.DeclaredUnit)),
		m.row("ratelimit.stored", "Changes and lists the attributes that only profiles give.", m.declarations(rules.StoredAttribute)),
	}
}

// row makes a command of subcommands that wait until the node has its rules.
func (m *manager) row(name, summary string, subcommands []*command.Command) *command.Command {
	for _, sub := range subcommands {
		begin, run := sub.Begin, sub.Run
		whenLoaded := func(by *auth.Credential, args [][]byte) command.Handler {
			switch {
			case !m.rules.Loaded():
				return failWith(refusal(live.ErrLoading))
			case begin != nil:
				return begin(by, args)
			}
			return run
		}
		sub.Run = func(c *command.Call) error { return whenLoaded(c.Credential, c.Args)(c) }
		if begin != nil {
			sub.Begin = whenLoaded
		}
	}
	return &command.Command{Name: name, Arity: -2, Needs: auth.Read, Write: true, Summary: summary, Subcommands: subcommands}
}

// refusal makes a reply of an error from the rules. It is nil if err is.
func refusal(err error) error {
	switch denied, isDenied := errors.AsType[auth.Refusal](err); {
	case err == nil:
		return nil
	case isDenied:
		return denied
	case errors.Is(err, live.ErrLoading):
		return fmt.Errorf("LOADING %w", err)
	}
	return fmt.Errorf("ERR %w", err)
}

// sendEach adds items to a reply, which goes out in pieces. It stops early only if the client has gone.
func sendEach[T any](c *command.Call, items iter.Seq[T], add func(T)) {
	for item := range items {
		add(item)
		var gone error
		if c.Out, gone = c.Client.Account().Spill(c.Out); gone != nil {
			return
		}
	}
}

// audit logs a change by a client.
func (m *manager) audit(c *command.Call, event string, diff rules.Difference) {
	live.Audit(m.log, event, diff, c.Asker())
}

func replyTexts(c *command.Call, texts []string) {
	c.Array(len(texts))
	c.Texts(texts...)
}
