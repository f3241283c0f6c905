package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/replication/disk"
)

const overviewTopic = "overview"

// A Question says what an Overview is to hold.
type Question struct {
	Top     int        `json:"top"`     // rows, up to tally.MaxTop
	Service tally.Name `json:"service"` // of those rows; empty for any
	Shadow  bool       `json:"shadow"`  // those rows are of whom shadow rules would have denied
	Seconds int        `json:"seconds"` // of history, up to tally.HistorySeconds
}

// An Overview describes the traffic of one node, or of several added up.
type Overview struct {
	Nodes    []NodeOverview    `json:"nodes"`
	History  []tally.Counts    `json:"history"` // for each second, oldest first
	Services []tally.Service   `json:"services"`
	Top      []tally.Throttled `json:"top"`
}

// A NodeOverview is a Node with what else an operator watches. A lost node has the phase "lost", and no figures.
type NodeOverview struct {
	Node
	Recent   tally.Counts `json:"recent"`   // in the last tally.RecentSeconds
	Commands uint64       `json:"commands"` // likewise: all that its clients sent, such as INCR and EVALSHA
	MaxBytes int64        `json:"max_bytes"`
	Evicted  uint64       `json:"evicted"`
	Seconds  int64        `json:"seconds"` // since it started, or was lost
	Problems []string     `json:"problems"`
}

func (r *Reporter) overview(q Question) Overview {
	table, history := r.Table.Stats(), r.Tally.History()
	self := NodeOverview{
		Node: r.Self(), Commands: r.Tally.Commands.Recent(), MaxBytes: table.MaxBytes, Evicted: table.Evicted,
		Seconds: int64(time.Since(r.Started).Seconds()), Problems: r.problems(),
	}
	for _, second := range lastOf(history, tally.RecentSeconds) {
		self.Recent = self.Recent.Plus(second)
	}
	return Overview{
		Nodes: []NodeOverview{self}, History: lastOf(history, q.Seconds), Top: r.topRows(q),
		Services: slices.DeleteFunc(r.Tally.Services(), func(s tally.Service) bool { return s.Recent == tally.Counts{} }),
	}
}

func (r *Reporter) topRows(q Question) []tally.Throttled {
	switch {
	case q.Top <= 0:
		return nil
	case q.Shadow:
		return r.Tally.TopShadow(q.Top, q.Service)
	}
	return r.Tally.Top(q.Top, q.Service)
}

func lastOf(history []tally.Counts, seconds int) []tally.Counts {
	return history[len(history)-min(max(seconds, 0), len(history)):]
}

func (r *Reporter) problems() (problems []string) {
	health := r.Rules.Health()
	if health.Err != nil {
		problems = append(problems, "has stale rules: "+health.Err.Error())
	}
	if len(health.Disagreeing) > 0 {
		problems = append(problems, "has other rules than "+health.Disagreeing[0])
	}
	for _, region := range r.Cluster.Regions() {
		if region.Problem != "" {
			problems = append(problems, fmt.Sprintf("finds that the region %s %s", region.Name, region.Problem))
		}
	}
	cluster := r.Cluster.Status()
	if cluster.NoRoom > 0 {
		problems = append(problems, fmt.Sprintf("has no room for %d of its partitions", cluster.NoRoom))
	}
	if r.Table.Crowded() {
		problems = append(problems, "is full of calendar counts that never go, and refuses calls that need a new one")
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Unmet)) {
		problems = append(problems, "finds that "+startedEmpty(cluster.Unmet[name], name))
	}
	if files := cluster.Disk; files.SnapshotError != "" {
		problems = append(problems, "cannot save its counts: "+files.SnapshotError)
	} else if files.LogLeavesOut != disk.None {
		problems = append(problems, files.LogLeavesOut.Explain())
	}
	return problems
}

func (r *Reporter) answerOverview(_ *replication.Peer, question []byte) ([]byte, error) {
	var q Question
	if err := json.Unmarshal(question, &q); err != nil {
		return nil, err
	}
	return json.Marshal(r.overview(q))
}

// Overview adds up this node and the peers that answer in time. It also names those that do not, or are lost.
func (r *Reporter) Overview(q Question) Overview {
	question, _ := json.Marshal(q) // none of its types can fail
	all := r.overview(q)
	for _, answer := range r.Cluster.AskAll(overviewTopic, question) {
		var o Overview
		if answer.Err != nil || json.Unmarshal(answer.Body, &o) != nil {
			o = Overview{Nodes: []NodeOverview{{Node: unreachable(answer.Peer)}}}
		}
		all.Nodes, all.History = append(all.Nodes, o.Nodes...), addHistories(all.History, o.History)
		all.Services, all.Top = append(all.Services, o.Services...), append(all.Top, o.Top...)
	}
	for _, lost := range r.Cluster.View().Lost() {
		// It may have been lost while it was being asked.
		all.Nodes = slices.DeleteFunc(all.Nodes, func(o NodeOverview) bool { return o.Name == lost.Name })
		all.Nodes = append(all.Nodes, NodeOverview{
			Node:    lostStatus(lost),
			Seconds: int64(time.Since(lost.At).Seconds()),
		})
	}
	slices.SortFunc(all.Nodes, func(a, b NodeOverview) int { return cmp.Compare(a.Name, b.Name) })
	all.Services, all.Top = addServices(all.Services), tally.Merge(all.Top, q.Top)
	return all
}

// addHistories lines two up by their ends, and overwrites the longer.
func addHistories(a, b []tally.Counts) []tally.Counts {
	if len(a) < len(b) {
		a, b = b, a
	}
	end := lastOf(a, len(b))
	for i := range b {
		end[i] = end[i].Plus(b[i])
	}
	return a
}

// addServices leaves one for each name, the busiest first.
func addServices(services []tally.Service) []tally.Service {
	byName := map[tally.Name]tally.Service{}
	for _, s := range services {
		byName[s.Name] = tally.Service{Name: s.Name, Recent: s.Recent.Plus(byName[s.Name].Recent)}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b tally.Service) int {
		return cmp.Or(cmp.Compare(b.Recent.Calls(), a.Recent.Calls()), cmp.Compare(a.Name, b.Name))
	})
}
