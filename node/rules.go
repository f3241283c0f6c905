package node

import (
	"context"
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	rulecommand "github.com/ringlimit/ringlimit/node/rules/command"
	"github.com/ringlimit/ringlimit/node/rules/store"
	"github.com/ringlimit/ringlimit/replication"
)

const rulesTopic = "rules"

// openRules starts the rule store, and keeps the node from joining until that has its rules.
func (n *Node) openRules() (err error) {
	n.Rules, err = store.Open(store.Config{Source: n.Config.Rules, Dir: n.Cluster.Dir, Cluster: rulePeers{n}, Log: n.Config.Log})
	if err != nil {
		return err
	}
	n.ruleCommands = rulecommand.New(n.ctx, n.Rules, n.Config.Log)
	n.Cluster.AddGate(n.Rules.Missing)
	n.Cluster.Handle(rulesTopic, func(_ *replication.Peer, question []byte) ([]byte, error) { return n.Rules.Answer(n.ctx, question) })
	return nil
}

// rulePeers is the cluster as the rule store sees it.
type rulePeers struct{ node *Node }

func (r rulePeers) Joined() bool { return !r.node.Cluster.Loading() }

func (r rulePeers) Peers() (names []string) {
	for _, peer := range r.node.Cluster.View().Peers {
		names = append(names, peer.Name)
	}
	return names
}

func (r rulePeers) Ask(ctx context.Context, name string, request []byte) ([]byte, error) {
	for _, peer := range r.node.Cluster.View().Peers {
		if peer.Name == name {
			return r.node.Cluster.Ask(ctx, peer, rulesTopic, request)
		}
	}
	return nil, errors.New("no longer linked")
}

func (n *Node) ruleRows() []*command.Command {
	row := func(name, summary string, run func(*rulecommand.Handler, []byte, rulecommand.Call) []byte) *command.Command {
		return &command.Command{
			Name: name, Arity: -2, Write: true, Syntax: "<subcommand> [<arg>...]", Summary: summary,
			Run: func(c *command.Call) error {
				c.Out = run(n.ruleCommands, c.Out, rulecommand.Call{Args: c.Args[1:], Admin: c.Client.IsAdmin(), Client: c.Client.Addr()})
				return nil
			},
		}
	}
	return []*command.Command{
		row("ratelimit.rule", "Changes, lists and explains rules. HELP gives the subcommands.", (*rulecommand.Handler).Rule),
		row("ratelimit.group", "Changes and lists the members of groups. HELP gives the subcommands.", (*rulecommand.Handler).Group),
	}
}
