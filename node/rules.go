package node

import (
	"context"
	"errors"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/replication"
)

const rulesTopic = "rules"

// openRules starts following the rules, and keeps the node from joining until it has them.
func (n *Node) openRules() (err error) {
	n.Rules, err = live.Open(live.Config{
		Source: n.Config.Rules, Dir: n.Cluster.Dir, Cluster: rulePeers{n}, Log: n.Config.Log, Time: n.Config.Time,
		Room: rules.Room(n.Config.MaxRuleMemory),
	})
	if err != nil {
		return err
	}
	n.Cluster.AddGate(n.Rules.Missing)
	n.Cluster.Handle(rulesTopic, func(_ *replication.Peer, question []byte) ([]byte, error) { return n.Rules.Answer(n.ctx, question) })
	return nil
}

// rulePeers is the cluster as the rules see it.
type rulePeers struct{ node *Node }

func (r rulePeers) Name() string { return r.node.Cluster.Name }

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
