package resp

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ring"
)

// evictionPolicy is the nearest of Redis's names.
const evictionPolicy = "volatile-ttl"

// An infoSection is a title and its "name:value" lines.
type infoSection struct {
	title string
	lines []string
}

func info(call *command.Call) error {
	wanted := func(name string) bool {
		return slices.ContainsFunc(call.Args[1:], func(arg []byte) bool { return command.Is(arg, strings.ToLower(name)) })
	}
	var parts []string
	for _, section := range connOf(call).server.infoSections(call.DB) {
		if len(call.Args) == 1 || wanted("all") || wanted("default") || wanted("everything") || wanted(section.title) {
			parts = append(parts, crlfLines("# "+section.title)+crlfLines(section.lines...))
		}
	}
	call.Texts(strings.Join(parts, "\r\n"))
	return nil
}

func crlfLines(lines ...string) string { return strings.Join(append(lines, ""), "\r\n") }

func field[T ~int | ~int64 | ~uint64 | ~string](name string, value T) string {
	return fmt.Sprintf("%s:%v", name, value)
}

func flag(name string, on bool) string {
	if on {
		return name + ":1"
	}
	return name + ":0"
}

func (s *Server) infoSections(db uint8) []infoSection {
	n, stats := s.Node, s.Stats()
	table, status, clients := n.Table.Stats(), n.Status.Self(), n.Budget.Stats()
	return []infoSection{
		{"Server", []string{
			field("redis_version", redisVersion), field("redis_mode", modeOf(db)), field("ringlimit_version", status.Version),
			field("os", runtime.GOOS+" "+runtime.GOARCH), field("process_id", os.Getpid()),
			field("run_id", nodeID(status.Name+n.Status.Started.String())),
			field("tcp_port", s.listener.Addr().(*net.TCPAddr).Port),
			field("uptime_in_seconds", int64(time.Since(n.Status.Started).Seconds())),
		}},
		{"Clients", []string{field("connected_clients", stats.Clients), "blocked_clients:0", field("maxclients", s.MaxClients)}},
		{"Memory", []string{
			field("used_memory", table.UsedBytes), field("maxmemory", table.MaxBytes), field("maxmemory_policy", evictionPolicy),
			field("mem_clients_normal", clients.UsedBytes), field("maxmemory_clients", clients.MaxBytes),
		}},
		{"Persistence", []string{flag("loading", n.Cluster.Loading()), field("log_leaves_out", status.LogLeavesOut)}},
		{"Stats", []string{
			field("total_connections_received", stats.Accepted), field("total_commands_processed", stats.Commands),
			field("rejected_connections", stats.Rejected), field("expired_keys", table.Expired),
			field("evicted_keys", table.Evicted),
			field("evicted_clients", clients.Evicted),
			field("unknown_commands", stats.Unknown), field("error_replies", s.commands.Failures.Total()),
			field("ratelimit_allowed", status.Allowed), field("ratelimit_denied", status.Denied),
		}},
		{"Replication", []string{"role:master", "connected_slaves:0", "master_repl_offset:0"}},
		{"Cluster", []string{
			flag("cluster_enabled", db == 0), field("cluster_known_nodes", len(s.shards())), flag("cluster_settled", status.Settled),
			field("cluster_phase", status.Phase), field("cluster_partitions_primary", status.Primaries),
			field("cluster_partitions_copied", status.Copies), field("cluster_partitions_short", status.Short),
			field("cluster_partitions_without_room", status.NoRoom), field("cluster_replication_lag_ms", status.LagMs),
		}},
		rulesInfo(n),
		{"Keyspace", keyspaceInfo(n)},
	}
}

func keyspaceInfo(n *node.Node) (lines []string) {
	var lasting [command.Databases]int
	for partition := range ring.Partitions {
		if n.Cluster.Decides(partition, n.Clock.NowMs()) {
			own, apart := n.Table.Shard(partition).Lasting()
			lasting[0] += own
			lasting[command.DatabaseIn(partition)] += apart
		}
	}
	for db, keys := range n.OwnKeys() {
		if db == 0 || keys > 0 {
			lines = append(lines, fmt.Sprintf("db%d:keys=%d,expires=%d,avg_ttl=0", db, keys, max(keys-lasting[db], 0)))
		}
	}
	return lines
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
		field("rules_disagreeing", oneLine(strings.Join(health.Disagreeing, ","))),
		field("shadow_denied", n.Tally.Totals()[tally.ShadowDenied]),
	}}
}
