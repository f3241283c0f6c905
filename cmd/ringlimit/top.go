package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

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
	client, err := f.connect(in)
	if err != nil {
		return err
	}
	defer client.Close()
	args := []any{"RATELIMIT.TOP", "COUNT", f.Count, "DETAIL"}
	if f.Service != "" {
		args = append(args, "SERVICE", f.Service)
	}
	if f.Shadow {
		args = append(args, "SHADOW")
	}
	reply, err := client.Do(in.ctx, args...).Slice()
	if err != nil {
		return err
	}
	rows := make([]tally.Throttled, len(reply))
	for i := range reply {
		if rows[i], err = decodeThrottled(rowOf(reply[i])); err != nil {
			return err
		}
	}
	if f.JSON {
		return json.NewEncoder(in.stdout).Encode(rows)
	}
	if f.Shadow && len(rows) == 0 {
		_, err := fmt.Fprintln(in.stdout, "No shadow rule would have denied anybody in the last minute.")
		return err
	}
	return printTop(in.stdout, rows)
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

func printTop(out io.Writer, rows []tally.Throttled) error {
	if len(rows) == 0 {
		_, err := fmt.Fprintln(out, "Nobody was throttled in the last minute.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "USER\tSERVICE\tDENIED\tLIMIT\tRETRY\tLAST")
	for _, row := range rows {
		retry := "never"
		if row.RetryMs >= 0 {
			retry = formatWait(row.RetryMs)
		}
		rule := row.LimitText
		if row.Policy != rules.DefaultPolicy {
			rule = row.Policy + ": " + rule
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%ds ago\n", row.User, row.Service, row.Denied, rule, retry, row.SecondsAgo)
	}
	return table.Flush()
}
