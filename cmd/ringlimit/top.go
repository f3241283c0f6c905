package main

import (
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/tally"
)

type topCommand struct {
	connectFlags
	Count   int    `short:"n" default:"20" env:"-" help:"How many to show."`
	Service string `env:"-" help:"Show only this service."`
	Shadow  bool   `env:"-" help:"Show whom shadow rules would have denied."`
	jsonFlag
}

// Run prints who was denied most in the last minute.
func (f *topCommand) Run(in *invocation) error {
	args := []any{"RATELIMIT.TOP", "COUNT", f.Count, "DETAIL"}
	if f.Service != "" {
		args = append(args, "SERVICE", f.Service)
	}
	if f.Shadow {
		args = append(args, "SHADOW")
	}
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		reply, err := client.Do(in.ctx, args...).Slice()
		rows := make(throttled, len(reply))
		for i := 0; i < len(reply) && err == nil; i++ {
			rows[i], err = decodeThrottled(rowOf(reply[i]))
		}
		if f.Shadow && len(rows) == 0 && !f.JSON {
			return "No shadow rule would have denied anybody in the last minute.\n", err
		}
		return f.format(rows), err
	})
}

func decodeThrottled(r replyRow) (tally.Throttled, error) {
	if len(r) < 9 {
		return tally.Throttled{}, fmt.Errorf("RATELIMIT.TOP gave a row of %d fields", len(r))
	}
	return tally.Throttled{
		User: r.name(0), Service: r.name(1), Denied: uint64(r.number(2)),
		Limit: r.number(3), WindowMs: r.number(4), RetryMs: r.number(5), SecondsAgo: int(r.number(6)),
		Policy: string(r.name(7)), LimitText: string(r.name(8)),
	}, nil
}

type throttled []tally.Throttled

func (rows throttled) String() string {
	if len(rows) == 0 {
		return "Nobody was throttled in the last minute.\n"
	}
	table := [][]string{{"USER", "SERVICE", "DENIED", "LIMIT", "RETRY", "LAST"}}
	for _, row := range rows {
		retry := "never"
		if row.RetryMs >= 0 {
			retry = formatWait(row.RetryMs)
		}
		rule := row.LimitText
		if row.Policy != rules.DefaultPolicy {
			rule = row.Policy + ": " + rule
		}
		last := fmt.Sprint(row.SecondsAgo, "s ago")
		table = append(table, []string{row.User.String(), row.Service.String(), fmt.Sprint(row.Denied), rule, retry, last})
	}
	return formatTable(table)
}
