// Package status describes a node and its cluster, for RATELIMIT.STATUS, RATELIMIT.TOP and the status page.
package status

import (
	"time"

	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/replication/region"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// A Reporter reads the parts of one node, and asks its peers about theirs. It is safe for concurrent use.
type Reporter struct {
	Cluster *replication.Cluster
	Table   *ringbuf.Table
	Tally   *tally.Tally
	Rules   *live.Rules
	Version string
	Started time.Time
}

// Serve makes the reporter answer its peers. Call it before the cluster starts.
func (r *Reporter) Serve() { r.Cluster.Handle(overviewTopic, r.answerOverview) }

// A Node describes one node.
type Node struct {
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
	Short     int    `json:"short"`   // primaries that lack a copy in sync
	NoRoom    int    `json:"no_room"` // partitions that it declines for lack of memory
	// Missing names the members that it or a peer has lost.
	Missing []string `json:"missing,omitempty"`
	// Unmet counts, by member, the primaries that started empty while that one was missing, and have not met it since.
	Unmet     map[string]int  `json:"unmet,omitempty"`
	Merging   int             `json:"merging,omitempty"` // primaries that have yet to merge another node's writes
	Keys      int             `json:"keys"`              // in its primaries
	UsedBytes int64           `json:"used_bytes"`
	LagMs     int64           `json:"lag_ms"`
	Allowed   uint64          `json:"allowed"`
	Denied    uint64          `json:"denied"`
	Regions   []region.Status `json:"regions,omitempty"` // the peer regions, as this node sends to them
	// LogLeavesOut is none, short-windows, latest-writes or any-writes.
	LogLeavesOut string `json:"log_leaves_out"`
	// Damaged has the paths of the snapshots and logs that it keeps aside.
	Damaged []string `json:"damaged,omitempty"`
}

// Self describes this node.
func (r *Reporter) Self() Node {
	s, totals := r.Cluster.Status(), r.Tally.Totals()
	return Node{
		Name: r.Cluster.Name, Zone: r.Cluster.Zone, Addr: r.Cluster.ClientAddr, Version: r.Version,
		Phase: s.Phase.String(), Ready: s.Ready, Settled: s.Settled, Replicas: s.Replicas,
		Primaries: s.Primaries, Copies: s.Copies, Short: s.Short, NoRoom: s.NoRoom, Keys: s.Keys,
		Missing: s.Missing, Unmet: s.Unmet, Merging: s.Merging,
		UsedBytes: r.Table.Stats().UsedBytes, LagMs: s.Lag.Milliseconds(),
		Allowed: totals[tally.Allowed], Denied: totals[tally.Denied],
		LogLeavesOut: s.Disk.LogLeavesOut.String(), Damaged: s.Disk.Damaged, Regions: r.Cluster.Regions(),
	}
}

// All describes this node and every peer in its sight or lost, by name.
func (r *Reporter) All() (all []Node) {
	for _, n := range r.Overview(Question{}).Nodes {
		all = append(all, n.Node)
	}
	return all
}

func unreachable(peer *replication.Peer) Node {
	return Node{Name: peer.Name, Zone: peer.Zone, Addr: peer.ClientAddr, Phase: "unreachable"}
}

func lostStatus(loss replication.Loss) Node {
	return Node{Name: loss.Name, Zone: loss.Zone, Addr: loss.ClientAddr, Phase: "lost"}
}
