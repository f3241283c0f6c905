package node

import (
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/node/status"
	"github.com/ringlimit/ringlimit/node/support"
)

// copyShare is how much less than the table a scan's copies may take. They hold 1/64 of the cluster's keys.
const copyShare = 2

func (n *Node) openSupport() {
	n.Scanner = scan.New(n, &n.Clock, n.Config.MaxMemory/copyShare)
	n.Support = &support.Desk{
		Context: n.ctx, Table: n.Table, Rules: n.Rules.Set, Scanner: n.Scanner, Node: n, Cluster: n.Cluster,
		Denials: &n.Tally.LastDenials, Log: n.Config.Log, ClusterGaps: n.gaps, Decide: n.decide,
	}
}

func (n *Node) gaps() []string { return status.Gaps(n.Status.All()) }

func (n *Node) supportRows() []*command.Command {
	rows := n.Support.Commands()
	if n.Scanner != nil { // CommandNames has none
		rows = append(rows, n.Scanner.Command())
	}
	return rows
}

func (n *Node) decide(fill func(*decide.Request) error, read func(*decide.Result)) error {
	return n.NewBatch().Decide(fill, read)
}
