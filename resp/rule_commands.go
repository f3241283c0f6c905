package resp

import (
	"strings"

	"github.com/ringlimit/ringlimit/node"
	rulecommand "github.com/ringlimit/ringlimit/node/rules/command"
	"github.com/ringlimit/ringlimit/node/tally"
)

// adminUser is the name that goes with the admin password.
const adminUser = "admin"

func ruleCommands() []command {
	row := func(name, summary string, run func(*rulecommand.Handler, []byte, rulecommand.Call) []byte) command {
		return command{
			Spec: node.Spec{Name: name, Arity: -2, Write: true, Syntax: "<subcommand> [<arg>...]", Summary: summary},
			run: func(c *conn, args [][]byte) {
				c.out = run(c.server.Node.RuleCommands, c.out, rulecommand.Call{Args: args[1:], Admin: c.isAdmin(), Client: c.addr()})
			},
		}
	}
	return []command{
		row("ratelimit.rule", "Changes, lists and explains rules. HELP gives the subcommands.", (*rulecommand.Handler).Rule),
		row("ratelimit.group", "Changes and lists the members of groups. HELP gives the subcommands.", (*rulecommand.Handler).Group),
	}
}

// isAdmin reports whether the connection may change what other applications get.
func (c *conn) isAdmin() bool { return c.admin || len(c.server.AdminPasswords) == 0 }

func adminOnly(run handler) handler {
	return func(c *conn, args [][]byte) {
		if !c.isAdmin() {
			c.fail(rulecommand.ErrNeedsAdmin.Error())
			return
		}
		run(c, args)
	}
}

func rulesInfo(n *node.Node) infoSection {
	health, problem := n.Rules.Health(), ""
	if health.Err != nil {
		problem = health.Err.Error()
	}
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	return infoSection{"Rules", []string{
		field("rules_source", health.Source), field("rules_location", oneLine(health.Location)),
		flag("rules_loaded", health.Loaded), flag("rules_healthy", health.Err == nil), field("rules_error", oneLine(problem)),
		field("rules_count", health.Rules), field("rules_members", health.Members), field("rules_overrides", health.Overrides),
		field("rules_disagreeing", oneLine(strings.Join(health.Disagreeing, ","))), field("shadow_denied", n.Tally.Totals()[tally.ShadowDenied]),
	}}
}
