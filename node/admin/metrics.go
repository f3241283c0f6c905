package admin

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication/disk"
)

// maxScrapes bounds the work that strangers can ask for at once. Past it the answer is 503.
const maxScrapes = 4

func (c *Config) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{c}, c.Node.Tally.Latency,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// A collector reads the node's own figures when it is scraped, so decisions pay nothing for it.
type collector struct{ *Config }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, part := range []func(scrape){c.decisions, c.table, c.cluster, c.members, c.regions, c.rules, c.clients} {
		part(out)
	}
}

// A scrape takes metrics. Their labels are given as name, value, name, value.
type scrape chan<- prometheus.Metric

func (s scrape) add(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, tally.Name(labels[i+1]).String())
	}
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("ringlimit_"+name, help, names, nil), kind, value, values...)
}

func (s scrape) counter(name, help string, value uint64, labels ...string) {
	s.add(prometheus.CounterValue, name+"_total", help, float64(value), labels)
}

func (s scrape) gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

func (s scrape) flag(name, help string, on bool, labels ...string) {
	value := 0.0
	if on {
		value = 1
	}
	s.gauge(name, help, value, labels...)
}

func (c collector) decisions(s scrape) {
	for _, service := range c.Node.Tally.Services() {
		name := string(service.Name)
		for result, label := range [...]string{tally.Allowed: "allowed", tally.Denied: "denied"} {
			s.counter("decisions", "Calls that this node decided.", service.Total[result], "service", name, "result", label)
		}
		s.counter("shadow_denied", "Calls that a shadow rule would have denied.", service.Total[tally.ShadowDenied], "service", name)
	}
	for policy, count := range c.Node.Tally.DeniedByPolicy() {
		s.counter("policy_denied", "Denied calls, by the policy that their reply described.", count, "policy", policy)
	}
	for event, count := range c.Node.Tally.Events() {
		s.counter("call_events", "Repeats, settlements, undone charges and calls that hold nothing.", count, "event", tally.Event(event).String())
	}
}

func (c collector) table(s scrape) {
	table := c.Node.Table.Stats()
	s.gauge("keys", "Keys held, as primary or as a copy.", float64(table.Keys))
	s.gauge("memory_used_bytes", "Memory that holds keys.", float64(table.UsedBytes))
	s.gauge("memory_max_bytes", "The value of --maxmemory.", float64(table.MaxBytes))
	s.counter("expired_keys", "Keys reclaimed after their last hit expired.", table.Expired)
	s.counter("evicted_keys", "Live keys dropped at --maxmemory.", table.Evicted)
}

func (c collector) cluster(s scrape) {
	status := c.Node.Cluster.Status()
	s.gauge("build_info", "Always 1.", 1, "version", c.Node.Config.Version, "name", c.Node.Cluster.Name, "zone", c.Node.Cluster.Zone)
	s.flag("ready", "1 while the node holds its partitions.", status.Ready)
	for role, count := range map[string]int{"primary": status.Primaries, "copy": status.Copies} {
		s.gauge("partitions", "Partitions held.", float64(count), "role", role)
	}
	s.gauge("partitions_short", "Primary partitions with fewer copies in sync than --replicas.", float64(status.Short))
	s.gauge("partitions_without_room", "Partitions that belong on this node, and that it declines for lack of memory.",
		float64(status.NoRoom))
	for event, count := range map[string]uint64{
		"handoff": status.Handoffs, "takeover": status.Takeovers, "empty_start": status.EmptyStart,
		"merge": status.Merges, "overflow": status.Overflows, "given_up": status.GivenUp,
	} {
		s.counter("partition_events", "Changes in the custody of partitions.", count, "event", event)
	}
	s.gauge("replication_lag_seconds", "Age of the oldest write that a peer has yet to acknowledge.", status.Lag.Seconds())
	s.counter("forwarded_calls", "Calls sent on to another node, counting each try.", status.Forwarded)
	s.counter("repeated_calls", "Calls that a peer sent again, and that got their first reply.", status.Repeated)
	s.counter("failed_calls", "Calls that found no node to decide them, or whose outcome is unknown.", status.Failed)
	s.counter("uncopied_answers", "Times that calls with an ID on a calendar count were answered with no copy and no log.",
		status.Uncopied)
	s.flag("snapshot_failing", "1 if the last try to save the counts failed.", status.Disk.SnapshotError != "")
	s.counter("log_written_bytes", "Bytes written to the log and to snapshots.", status.Disk.LogBytes)
	for _, what := range []disk.Shortfall{disk.ShortWindows, disk.Latest, disk.Writes} {
		s.flag("log_leaves_out", "1 while a crash of every copy would cost this, beyond the last 100 ms.",
			status.Disk.LogLeavesOut == what, "what", what.String())
	}
}

func (c collector) regions(s scrape) {
	for _, r := range c.Node.Cluster.Regions() {
		s.gauge("region_lag_seconds", "Age of the oldest change of a global count that a region may lack.", float64(r.LagMs)/1000,
			"peer_region", r.Name)
		s.flag("region_problem", "1 while a region is out of reach, far behind or set up differently.", r.Problem != "",
			"peer_region", r.Name)
		s.counter("region_sent_bytes", "Bytes of counts sent to a region.", r.SentBytes, "peer_region", r.Name)
	}
}

func (c collector) members(s scrape) {
	view := c.Node.Cluster.View()
	seen, lost := map[string]float64{c.Node.Cluster.Zone: 1}, map[string]float64{}
	for _, peer := range view.Peers {
		seen[peer.Zone]++
	}
	for _, loss := range view.Lost() {
		lost[loss.Zone]++
		seen[loss.Zone] += 0
	}
	for zone := range seen {
		s.gauge("members", "Members in this node's sight, itself included.", seen[zone], "zone", zone)
		s.gauge("members_lost", "Members that vanished without leaving in the last hour, and are neither back nor replaced.", lost[zone], "zone", zone)
	}
}

func (c collector) rules(s scrape) {
	health := c.Node.Rules.Health()
	for kind, count := range map[string]int{"rule": health.Rules, "member": health.Members, "override": health.Overrides} {
		s.gauge("rules", "Rules, group members and overrides in force.", float64(count), "kind", kind)
	}
	s.flag("rules_stale", "1 while the rules cannot be read from their source, or saved.", health.Err != nil)
	s.gauge("rules_disagreeing_peers", "Peers that keep having other rules.", float64(len(health.Disagreeing)))
}

func (c collector) clients(s scrape) {
	clients := c.Clients()
	s.gauge("clients", "Open client connections.", float64(clients.Connected))
	s.gauge("clients_max", "The value of --maxclients.", float64(clients.Max))
	s.counter("rejected_connections", "Connections refused at --maxclients, or closed for giving no password.", clients.Rejected)
	s.flag("users_stale", "1 while the users file cannot be read, so that the last good one is in force.", c.Users.Stale())
	memory := c.Node.Budget.Stats()
	s.gauge("clients_memory_used_bytes", "Memory held for clients: input, transactions, replies and their work.", float64(memory.UsedBytes))
	s.gauge("clients_memory_max_bytes", "The value of --maxmemory-clients.", float64(memory.MaxBytes))
	s.counter("evicted_clients", "Clients closed for holding too much of --maxmemory-clients.", memory.Evicted)
	s.counter("commands", "Commands received from clients.", clients.Commands)
	s.counter("unknown_commands", "Commands that ringlimit does not have. The log names them.", clients.Unknown)
	for cause, count := range c.Node.Commands.Failures.Counts() {
		s.counter("error_replies", "Errors in reply to limiters' commands. The log quotes them.", count, "cause", command.Cause(cause).String())
	}
	s.counter("dropped_log_lines", "Log lines lost because their reader fell behind.", c.Log.Dropped())
}
