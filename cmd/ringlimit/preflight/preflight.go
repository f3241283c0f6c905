// Package preflight looks at a Redis that ringlimit is to replace, and names what would not work. It only reads.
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

	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// scanKeys is how many keys are asked for at once.
const scanKeys = 500

// A Survey is what has been seen of one or more servers.
type Survey struct {
	Servers int
	Calls   map[string]int64 // by command, scripts' calls included
	// Upkeep has the commands that serve operators, replicas or a connection, and so are no part of a limiter.
	Upkeep    map[string]bool
	Databases map[string]int64 // keys, by name
	Sampled   int
	Types     map[string]int // of the sampled keys
	Long      int            // sampled strings that are too long
	Lasting   int            // sampled keys with no deadline
}

// Take surveys the server, and every other master if it is part of a cluster. It samples up to sampleKeys of each.
func Take(ctx context.Context, options *redis.Options, sampleKeys int) (*Survey, error) {
	s := &Survey{Calls: map[string]int64{}, Upkeep: map[string]bool{}, Databases: map[string]int64{}, Types: map[string]int{}}
	addrs, err := masters(ctx, *options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", options.Addr, err)
	}
	for _, addr := range addrs {
		one := *options
		one.Addr = addr
		if err := s.add(ctx, &one, sampleKeys); err != nil {
			return nil, fmt.Errorf("%s: %w", addr, err)
		}
	}
	return s, nil
}

func masters(ctx context.Context, options redis.Options) (addrs []string, err error) {
	client := redis.NewClient(&options)
	defer client.Close()
	info, err := client.InfoMap(ctx, "cluster").Result()
	if err != nil || info["Cluster"]["cluster_enabled"] != "1" {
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

func (s *Survey) add(ctx context.Context, options *redis.Options, sampleKeys int) error {
	client := redis.NewClient(options)
	defer client.Close()
	info, err := client.InfoMap(ctx, "all").Result()
	if err != nil {
		return err
	}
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
	for name, figures := range info["Keyspace"] {
		s.Databases[name] += firstFigure(figures)
	}
	// A server that hides COMMAND only gets more of its commands reported.
	for name, command := range client.Command(ctx).Val() {
		s.Upkeep[name] = isUpkeep(command)
	}
	return s.sample(ctx, client, sampleKeys)
}

// firstFigure reads "calls=12,usec=..." or "keys=12,expires=...".
func firstFigure(figures string) int64 {
	first, _, _ := strings.Cut(figures, ",")
	_, digits, _ := strings.Cut(first, "=")
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

// ownCommands are the ones that sample sends and ringlimit lacks. Each run would otherwise report the run before it.
var ownCommands = []string{"scan", "strlen"}

// monitoring has the commands with subcommands, whose own flags say nothing.
var monitoring = []string{"acl", "commandlog", "latency", "memory", "module", "object", "slowlog"}

func isUpkeep(command *redis.CommandInfo) bool {
	return slices.Contains(command.ACLFlags, "@admin") || slices.Contains(command.Flags, "admin") ||
		slices.Contains(monitoring, command.Name) || slices.Contains(ownCommands, command.Name)
}

func (s *Survey) sample(ctx context.Context, client *redis.Client, most int) error {
	for cursor := uint64(0); most > 0; {
		keys, next, err := client.Scan(ctx, cursor, "", scanKeys).Result()
		if err != nil {
			return err
		}
		if err := s.inspect(ctx, client, keys[:min(len(keys), most)]); err != nil || next == 0 {
			return err
		}
		cursor, most = next, most-len(keys)
	}
	return nil
}

func (s *Survey) inspect(ctx context.Context, client *redis.Client, keys []string) error {
	type answers struct {
		kind   *redis.StatusCmd
		length *redis.IntCmd // an error for other types
		left   *redis.DurationCmd
	}
	pipe, all := client.Pipeline(), make([]answers, len(keys))
	for i, key := range keys {
		all[i] = answers{pipe.Type(ctx, key), pipe.StrLen(ctx, key), pipe.TTL(ctx, key)}
	}
	_, _ = pipe.Exec(ctx) // each answer has its own error
	for _, a := range all {
		kind, err := a.kind.Result()
		if err != nil {
			return err
		}
		if kind == "none" { // it has just expired
			continue
		}
		s.Sampled++
		s.Types[kind]++
		if a.length.Val() > value.MaxBytes {
			s.Long++
		}
		if a.left.Val() == -1 {
			s.Lasting++
		}
	}
	return nil
}

// Judge returns what would fail on a node that has these commands, and what is only worth knowing.
func (s *Survey) Judge(has func(command string) bool) (problems, notes []string) {
	var upkeep []string
	for _, name := range slices.Sorted(maps.Keys(s.Calls)) {
		switch {
		case has(name) || s.Calls[name] == 0:
		case s.Upkeep[name]:
			upkeep = append(upkeep, strings.ToUpper(name))
		default:
			problems = append(problems, fmt.Sprintf("%s (calls: %d) is not a ringlimit command", strings.ToUpper(name), s.Calls[name]))
		}
	}
	if len(upkeep) > 0 {
		notes = append(notes, "ringlimit also lacks these, which tools send, this one included: "+strings.Join(upkeep, ", "))
	}
	if s.Calls["eval"]+s.Calls["evalsha"]+s.Calls["eval_ro"]+s.Calls["evalsha_ro"] > 0 {
		notes = append(notes, "scripts are in use: each must keep to one hash slot and to the Lua in docs/redis-commands.md, which cannot be checked from here")
	}
	if s.Lasting > 0 {
		notes = append(notes, fmt.Sprintf("%d of %d sampled keys never expire: at --maxmemory they would push out counts that do", s.Lasting, s.Sampled))
	}
	return append(problems, s.keyProblems()...), notes
}

func (s *Survey) keyProblems() (problems []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Databases)) {
		if name != "db0" {
			problems = append(problems, fmt.Sprintf("%s is in use (keys: %d); ringlimit has only database 0", name, s.Databases[name]))
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(s.Types)) {
		if kind != "string" {
			problems = append(problems, fmt.Sprintf("%d of %d sampled keys are of type %s; ringlimit has only strings", s.Types[kind], s.Sampled, kind))
		}
	}
	if s.Long > 0 {
		problems = append(problems, fmt.Sprintf("%d of %d sampled keys hold over %d bytes", s.Long, s.Sampled, value.MaxBytes))
	}
	return problems
}
