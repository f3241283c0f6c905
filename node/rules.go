package node

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/command"
	"github.com/ringlimit/ringlimit/node/rules/store"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const rulesTopic = "rules"

// openRules starts the rule store, and keeps the node from joining until that has its rules.
func (n *Node) openRules() (err error) {
	n.Rules, err = store.Open(store.Config{Source: n.Config.Rules, Dir: n.Cluster.Dir, Cluster: rulePeers{n}, Log: n.Config.Log})
	if err != nil {
		return err
	}
	n.RuleCommands = command.New(n.ctx, n.Rules, n.Config.Log)
	n.Cluster.AddGate(n.Rules.Missing)
	n.Cluster.Handle(rulesTopic, func(_ *replication.Peer, question []byte) ([]byte, error) { return n.Rules.Answer(n.ctx, question) })
	return nil
}

// rulePeers is the cluster as the rule store sees it.
type rulePeers struct{ node *Node }

func (r rulePeers) Joined() bool { return !r.node.Loading() }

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

var defaultLimits = []limit.Limit{rules.Default}

// findLimits gives a pair its rule's limits, unless the caller gave some and no override is in force.
func (b *Batch) findLimits(set *rules.Set, p *limit.Pair, t *terms) {
	given := len(p.Limits) > 0
	switch {
	case given && !set.HasOverrides() || p.Key.Kind != ringbuf.Counted:
		return
	case set.Empty():
		p.Limits = defaultLimits
		return
	}
	var match rules.Match
	set.Lookup(p.Key.User, p.Key.Service, t.group, t.hint, &match)
	if first := len(b.limits); !given || match.Override {
		b.limits = match.AppendLimits(b.limits)
		p.Limits = b.limits[first:]
	}
	if first := len(b.limits); !given && match.HasShadow() {
		b.limits = match.AppendShadow(b.limits)
		t.shadow, b.shadowed = b.limits[first:], true
	}
}

// decideShadow runs a call again on the counts of its shadow rules, whatever its real answer was.
func (b *Batch) decideShadow(c *call, s *ringbuf.Shard, action limit.Action) {
	pairs := b.shadowPairs[:0]
	for i, p := range c.pairs {
		if p.Limits = c.terms[i].shadow; len(p.Limits) > 0 {
			p.Key = b.shadowKey(&p.Key)
			pairs = append(pairs, p)
		}
	}
	if b.shadowPairs = pairs; len(pairs) == 0 || action == limit.Peek {
		return
	}
	var d limit.Decision
	if err := limit.Decide(s, action, pairs, &d); err == nil && action == limit.Take && !d.Allowed {
		// The recorder needs a key that outlasts this call, as those of pairs do not.
		stopped := slices.IndexFunc(c.pairs, func(p limit.Pair) bool { return bytes.Equal(p.Key.Service, pairs[d.Pair].Key.Service) })
		b.recorder.ShadowDenied(&c.pairs[stopped].Key)
	}
}

func (b *Batch) shadowKey(key *ringbuf.Key) ringbuf.Key {
	return b.node.Table.Key(ringbuf.Shadow, key.User, key.Service)
}
