package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/node/support"
	"github.com/ringlimit/ringlimit/node/tally"
)

type usageCommand struct {
	Policy   string  `required:"" env:"-" placeholder:"NAME" help:"The policy whose counts to export."`
	Previous bool    `env:"-" help:"Export the period that has ended, not the one that is running."`
	Calls    bool    `env:"-" help:"Where a period counts both calls and their costs, export the calls."`
	Over     *uint32 `env:"-" placeholder:"PERCENT" help:"Export only the counts that have used this much of a limit, with the limit."`
	JSON     bool    `name:"json" env:"-" help:"Print a line of JSON for each count, not CSV."`
	partialFlag
	connectFlags
}

type usageRow struct {
	Subject tally.Name   `json:"subject"`
	Service tally.Name   `json:"service"`
	Start   string       `json:"period_start,omitempty"` // a total has no period
	End     string       `json:"period_end,omitempty"`
	Used    int64        `json:"used"`
	More    []tally.Name `json:"-"` // one for each further column
}

const usageBufferBytes = 64 << 10

var errUsageReply = errors.New("RATELIMIT.USAGE gave a reply of an unknown form, or the policy changed meanwhile")

// Run prints each part as it arrives, so a failure leaves the output incomplete.
func (f *usageCommand) Run(in *invocation) error {
	client, err := f.connect(in)
	if err != nil {
		return err
	}
	defer client.Close()
	out, times := bufio.NewWriterSize(in.stdout, usageBufferBytes), timeTexts{}
	columns, err := client.Do(in.ctx, f.args("COLUMNS")...).StringSlice()
	if err != nil {
		return err
	}
	write := f.writer(out, columns)
	printRows := func(rows []any) error {
		for _, reply := range rows {
			r := rowOf(reply)
			if len(r) != 5+len(columns) {
				return errUsageReply
			}
			row := usageRow{Subject: r.name(0), Service: r.name(1), Used: r.number(4)}
			if r.number(3) >= 0 {
				row.Start, row.End = times.of(r.number(2)), times.of(r.number(3))
			}
			for i := range columns {
				row.More = append(row.More, r.name(5+i))
			}
			write(row)
		}
		return out.Flush() // which also reports an earlier write's error
	}
	var printing sync.WaitGroup // one part, while the node works on the next
	var printErr error
	var gaps scan.Gaps
	err = scanCluster(in, func(at support.Cursor) (support.Cursor, error) {
		reply, err := f.ask(in, client.WithTimeout(longTimeout), at)
		if printing.Wait(); err != nil || printErr != nil {
			return 0, err
		}
		printing.Go(func() { printErr = printRows(rowOf(reply[1])) })
		gaps.Add(textsOf(reply[2])...)
		return support.Cursor(reply.number(0)), nil
	})
	printing.Wait()
	return cmp.Or(printErr, err, f.report(in, gaps))
}

func (f *usageCommand) args(cursor string) []any {
	args := []any{"RATELIMIT.USAGE", f.Policy, cursor, "PARTIAL"}
	if f.Previous {
		args = append(args, "PREVIOUS")
	}
	if f.Calls {
		args = append(args, "CALLS")
	}
	if f.Over != nil {
		args = append(args, "OVER", *f.Over)
	}
	return args
}

// ask returns the next cursor, rows and gaps.
func (f *usageCommand) ask(in *invocation, client *redis.Client, at support.Cursor) (replyRow, error) {
	reply, err := client.Do(in.ctx, f.args(strconv.FormatInt(int64(at), 10))...).Slice()
	if err == nil && len(reply) != 3 {
		err = errUsageReply
	}
	return reply, err
}

// writer starts the output, and returns what adds a row. out is buffered, and keeps the first error.
func (f *usageCommand) writer(out io.Writer, columns []string) func(usageRow) {
	if f.JSON {
		lines := json.NewEncoder(out)
		return func(row usageRow) { _ = lines.Encode(withColumns(row, columns)) }
	}
	table := csv.NewWriter(out)
	_ = table.Write(append([]string{"subject", "service", "period_start", "period_end", "used"}, columns...))
	return func(row usageRow) {
		cells := []string{asText(row.Subject), asText(row.Service), row.Start, row.End, strconv.FormatInt(row.Used, 10)}
		for _, value := range row.More {
			cells = append(cells, asText(value))
		}
		_ = table.Write(cells)
	}
}

// A usageLine has a row's further columns in an object of their own, as an attribute can have any name.
type usageLine struct {
	usageRow
	With map[string]tally.Name `json:"with,omitempty"`
}

func withColumns(row usageRow, columns []string) usageLine {
	line := usageLine{row, make(map[string]tally.Name, len(columns))}
	for i, name := range columns {
		line.With[name] = row.More[i]
	}
	return line
}

// notText matches what a spreadsheet would take for a formula, a number, a date or a truth value, and the mark itself.
var notText = regexp.MustCompile(`(?i)^(?:[\s=+\-@'＝＋－＠]|[\d\s.,:/%$€£()e+-]+$|(?:true|false)$|` +
	`[\d\s./-]*(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\s./-]*\d[\d\s,./-]*$|\d+[\s./-]*[a-z]{3}$)`)

// asText puts an apostrophe before a name that a spreadsheet would change or run.
func asText(name tally.Name) string {
	text := name.String()
	isNumber := text != "" && strings.TrimLeft(text, "0123456789") == "" // the usual id, which spares the slow match
	if isNumber || text != "" && notText.MatchString(text) {
		return "'" + text
	}
	return text
}

// timeTexts spares formatting the same few times for every row.
type timeTexts map[int64]string

func (t timeTexts) of(ms int64) string {
	if t[ms] == "" {
		t[ms] = time.UnixMilli(ms).UTC().Format(time.RFC3339)
	}
	return t[ms]
}
