package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/docker/go-units"

	"github.com/ringlimit/ringlimit/node/status"
	"github.com/ringlimit/ringlimit/replication/disk"
	"github.com/ringlimit/ringlimit/replication/region"
	"github.com/ringlimit/ringlimit/ring"
)

type statusCommand struct {
	connectFlags
	jsonFlag
}

// Run prints the cluster as one node sees it.
func (f *statusCommand) Run(in *invocation) error {
	client, err := f.connect(in)
	if err != nil {
		return err
	}
	defer client.Close()
	text, err := client.Do(in.ctx, "RATELIMIT.STATUS").Text()
	if err != nil {
		return err
	}
	if f.JSON {
		_, err = fmt.Fprintln(in.stdout, text)
		return err
	}
	var nodes []status.Node
	if err := json.Unmarshal([]byte(text), &nodes); err != nil {
		return err
	}
	return printStatus(in.stdout, nodes)
}

func printStatus(out io.Writer, nodes []status.Node) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tZONE\tADDRESS\tSTATE\tPRIMARIES\tCOPIES\tSHORT\tKEYS\tMEMORY\tLAG\tVERSION")
	for _, n := range nodes {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", n.Name, cmp.Or(n.Zone, "-"), n.Addr, n.Phase, statusFigures(n))
	}
	fmt.Fprintf(table, "\n%s\n", verdict(nodes))
	printRegions(table, nodes)
	return table.Flush()
}

func statusFigures(n status.Node) string {
	if isLost(n) || n.Phase == "unreachable" {
		return "-\t-\t-\t-\t-\t-\t-"
	}
	return fmt.Sprintf("%d\t%d\t%d\t%d\t%s\t%dms\t%s", n.Primaries, n.Copies, n.Short, n.Keys, units.BytesSize(float64(n.UsedBytes)), n.LagMs, n.Version)
}

func isLost(n status.Node) bool { return n.Phase == "lost" }

func verdict(nodes []status.Node) string {
	inSight := slices.DeleteFunc(slices.Clone(nodes), isLost)
	text := partitionsVerdict(inSight)
	if lost := len(nodes) - len(inSight); lost > 0 {
		text += fmt.Sprintf(" Lost: %d of %d nodes, crashed or cut off from this one.", lost, len(nodes))
	}
	for _, n := range inSight {
		if n.NoRoom > 0 {
			text += fmt.Sprintf("\n%s has no room for %d of its partitions. Raise its --maxmemory, or add nodes.", n.Name, n.NoRoom)
		}
		if n.LogLeavesOut != "" && n.LogLeavesOut != disk.None.String() {
			text += fmt.Sprintf("\nThe log of %s leaves out: %s.", n.Name, n.LogLeavesOut)
		}
	}
	return text
}

func partitionsVerdict(nodes []status.Node) string {
	primaries, short, settled, running := 0, 0, true, false
	for _, n := range nodes {
		primaries, short, settled = primaries+n.Primaries, short+n.Short, settled && n.Settled
		running = running || n.Phase == "active" || n.Phase == "leaving"
	}
	switch {
	case !running:
		return "No partition is served: this node is loading its counts or waiting for others. Its log says which."
	case short > 0:
		return fmt.Sprintf("%d of %d partitions are short of copies.", short, ring.Partitions)
	case primaries != ring.Partitions || !settled:
		return fmt.Sprintf("Partitions are moving, or a node is out of reach: %d primaries for %d partitions.", primaries, ring.Partitions)
	case len(nodes) == 1 || nodes[0].Replicas == 0:
		return fmt.Sprintf("All %d partitions are served, without copies.", ring.Partitions)
	}
	return fmt.Sprintf("All %d partitions have their copies.", ring.Partitions)
}

// printRegions gives, for each peer region, the worst that any node reports.
func printRegions(out io.Writer, nodes []status.Node) {
	worst := map[string]region.Status{}
	for _, n := range nodes {
		for _, r := range n.Regions {
			known := worst[r.Name]
			worst[r.Name] = region.Status{LagMs: max(r.LagMs, known.LagMs), Problem: cmp.Or(known.Problem, r.Problem)}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(worst)) {
		r := worst[name]
		fmt.Fprintf(out, "The region %s %s. Its lag is %d ms.\n", name, cmp.Or(r.Problem, "is in step"), r.LagMs)
	}
}
