package node

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication"
)

const (
	statusTopic = "status"
	// askTimeout is how long a node waits for its peers when it reports on the whole cluster.
	askTimeout = time.Second
)

// Status describes one node.
type Status struct {
	Name    string `json:"name"`
	Zone    string `json:"zone"`
	Addr    string `json:"addr"`
	Version string `json:"version"`
	// Phase is waiting, joining, active or leaving; or unreachable or lost, in which case the figures are missing.
	Phase     string `json:"phase"`
	Ready     bool   `json:"ready"`
	Settled   bool   `json:"settled"`
	Replicas  int    `json:"replicas"`
	Primaries int    `json:"primaries"`
	Copies    int    `json:"copies"`
	Short     int    `json:"short"` // primaries that lack a copy in sync
	Keys      int    `json:"keys"`  // in its primaries
	UsedBytes int64  `json:"used_bytes"`
	LagMs     int64  `json:"lag_ms"`
	Allowed   uint64 `json:"allowed"`
	Denied    uint64 `json:"denied"`
}

// Status describes this node.
func (n *Node) Status() Status {
	s, totals := n.Cluster.Status(), n.Tally.Totals()
	return Status{
		Name: n.Cluster.Name, Zone: n.Cluster.Zone, Addr: n.Cluster.ClientAddr, Version: n.Config.Version,
		Phase: s.Phase.String(), Ready: s.Ready, Settled: s.Settled, Replicas: s.Replicas,
		Primaries: s.Primaries, Copies: s.Copies, Short: s.Short, Keys: s.Keys,
		UsedBytes: n.Table.Stats().UsedBytes, LagMs: s.Lag.Milliseconds(), Allowed: totals[tally.Allowed], Denied: totals[tally.Denied],
	}
}

func (n *Node) answerStatus(*replication.Peer, []byte) ([]byte, error) {
	return json.Marshal(n.Status())
}

// ClusterStatus describes this node and every peer in its sight or lost, by name.
func (n *Node) ClusterStatus() []Status {
	all := []Status{n.Status()}
	for _, answer := range n.askAll(statusTopic, nil) {
		var s Status
		if answer.err != nil || json.Unmarshal(answer.body, &s) != nil {
			s = unreachable(answer.peer)
		}
		all = append(all, s)
	}
	for _, loss := range n.Cluster.View().Lost() {
		// It may have been lost while it was being asked.
		all = append(slices.DeleteFunc(all, func(s Status) bool { return s.Name == loss.Name }), lostStatus(loss))
	}
	slices.SortFunc(all, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func unreachable(peer *replication.Peer) Status {
	return Status{Name: peer.Name, Zone: peer.Zone, Addr: peer.ClientAddr, Phase: "unreachable"}
}

func lostStatus(loss replication.Loss) Status {
	return Status{Name: loss.Name, Zone: loss.Zone, Addr: loss.ClientAddr, Phase: "lost"}
}

type peerAnswer struct {
	peer *replication.Peer
	body []byte
	err  error
}

// askAll puts one question to every peer at once.
func (n *Node) askAll(topic string, question []byte) []peerAnswer {
	ctx, cancel := context.WithTimeout(n.ctx, askTimeout)
	defer cancel()
	peers := n.Cluster.View().Peers
	answers := make([]peerAnswer, len(peers))
	var asking sync.WaitGroup
	for i, peer := range peers {
		asking.Go(func() {
			body, err := n.Cluster.Ask(ctx, peer, topic, question)
			answers[i] = peerAnswer{peer, body, err}
		})
	}
	asking.Wait()
	return answers
}
