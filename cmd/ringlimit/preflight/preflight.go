// Package preflight looks at a Redis that ringlimit is to replace. It names what would not work, what it could not
// check, and the URL that the clients should use. It only reads.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// samplingSetting is the share of commands, in percent, that Redis 8 checks for whether they would run on a cluster.
const samplingSetting = "cluster-compatibility-sample-ratio"

// A Survey is what has been seen of one or more servers.
type Survey struct {
	Servers   int
	IsCluster bool
	Calls     map[string]int64 // by command, scripts' calls included
	// Upkeep has the commands that serve operators, replicas or a connection, and so are no part of a limiter.
	Upkeep map[string]bool

	// Databases has the number of keys of each database that has any, or that a client has selected.
	Databases map[int]int64
	Users     map[string]bool // that clients have logged in as
	Channels  []string        // that have subscribers
	// NoClientList is the error of a server that did not show its clients.
	NoClientList error

	Incompatible    int64 // commands that would not have run on a cluster
	SamplingPercent int

	Sample
}

// Take surveys the server, and every other master if it is part of a cluster. It samples up to sampleKeys of each database.
func Take(ctx context.Context, options *redis.Options, sampleKeys int) (*Survey, error) {
	s := &Survey{
		Calls: map[string]int64{}, Upkeep: map[string]bool{}, Databases: map[int]int64{}, Users: map[string]bool{},
		Sample: Sample{Types: map[string]int{}},
	}
	if options.DB != 0 {
		s.Databases[options.DB] = 0
	}
	one := *options
	one.DB = 0
	addrs, err := s.masters(ctx, one)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", options.Addr, err)
	}
	for _, one.Addr = range addrs {
		if err := s.add(ctx, one, sampleKeys); err != nil {
			return nil, fmt.Errorf("%s: %w", one.Addr, err)
		}
	}
	return s, nil
}

func (s *Survey) masters(ctx context.Context, options redis.Options) (addrs []string, err error) {
	client := redis.NewClient(&options)
	defer client.Close()
	info, err := client.InfoMap(ctx, "cluster").Result()
	s.IsCluster = info["Cluster"]["cluster_enabled"] == "1"
	if !s.IsCluster {
		return []string{options.Addr}, err
	}
	slots, err := client.ClusterSlots(ctx).Result() //nolint:staticcheck // its successor needs Redis 7
	for _, slot := range slots {
		addrs = append(addrs, slot.Nodes[0].Addr)
	}
	if addrs = slices.Compact(slices.Sorted(slices.Values(addrs))); len(addrs) < 2 {
		return []string{options.Addr}, err // a lone master may not know its own address
	}
	return addrs, err
}

func (s *Survey) add(ctx context.Context, options redis.Options, sampleKeys int) error {
	own := options // the client keeps and fills in what it is given
	client := redis.NewClient(&own)
	defer client.Close()
	info, err := client.InfoMap(ctx, "all").Result()
	if err != nil {
		return err
	}
	if err := s.addStatistics(info); err != nil {
		return err
	}
	s.addClients(ctx, client)
	// A server that hides one of these only gets more reported.
	for name, command := range client.Command(ctx).Val() {
		s.Upkeep[name] = isUpkeep(command)
	}
	s.Channels = append(s.Channels, client.PubSubChannels(ctx, "*").Val()...)
	s.SamplingPercent, _ = strconv.Atoi(client.ConfigGet(ctx, samplingSetting).Val()[samplingSetting])

	for _, name := range slices.Sorted(maps.Keys(info["Keyspace"])) {
		options.DB, _ = strconv.Atoi(strings.TrimPrefix(name, "db"))
		s.Databases[options.DB] += firstFigure(info["Keyspace"][name])
		if err := s.sample(ctx, options, sampleKeys); err != nil {
			return err
		}
	}
	return nil
}

func (s *Survey) addStatistics(info map[string]map[string]string) error {
	if info["Commandstats"] == nil {
		return errors.New("INFO has no commandstats, so the commands in use cannot be told")
	}
	if replication := info["Replication"]; replication["role"] == "slave" {
		return fmt.Errorf("this is a replica, whose statistics lack the clients' reads and scripts; give its master, %s",
			net.JoinHostPort(replication["master_host"], replication["master_port"]))
	}
	s.Servers++
	for name, figures := range info["Commandstats"] {
		name, _, _ = strings.Cut(strings.TrimPrefix(name, "cmdstat_"), "|")
		s.Calls[name] += firstFigure(figures)
	}
	s.Incompatible, _ = strconv.ParseInt(info["Stats"]["cluster_incompatible_ops"], 10, 64) // 0 before Redis 8
	return nil
}

// addClients finds the databases that happen to be empty, as a limiter's is between windows.
func (s *Survey) addClients(ctx context.Context, client *redis.Client) {
	list, err := client.ClientList(ctx).Result()
	if err != nil {
		s.NoClientList = err
	}
	for line := range strings.Lines(list) {
		fields := map[string]string{}
		for _, field := range strings.Fields(line) {
			name, value, _ := strings.Cut(field, "=")
			fields[name] = value
		}
		command, _, _ := strings.Cut(fields["cmd"], "|")
		number, _ := strconv.Atoi(fields["db"])
		if number == 0 && slices.Contains(toolCommands, command) {
			continue
		}
		s.Databases[number] += 0
		s.Users[fields["user"]] = true
	}
}

// firstFigure reads "calls=12,usec=..." or "keys=12,expires=...".
func firstFigure(figures string) int64 {
	first, _, _ := strings.Cut(figures, ",")
	_, digits, _ := strings.Cut(first, "=")
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

var (
	// monitoring has the commands with subcommands, whose own flags say nothing.
	monitoring = []string{"acl", "commandlog", "latency", "memory", "module", "object", "pubsub", "slowlog"}
	// toolCommands, as the last that a connection sent, mark it as a monitor's, a replica's or this program's.
	toolCommands = slices.Concat(monitoring, []string{"client", "cluster", "config", "info", "psync", "replconf"})
)

func isUpkeep(command *redis.CommandInfo) bool {
	return slices.Contains(command.ACLFlags, "@admin") || slices.Contains(command.Flags, "admin") ||
		slices.Contains(monitoring, command.Name)
}
