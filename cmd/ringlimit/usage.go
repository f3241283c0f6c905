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
	Policy   string `required:"" env:"-" placeholder:"NAME" help:"The policy whose counts to export."`
	Previous bool   `env:"-" help:"Export the period that has ended, not the one that is running."`
	Calls    bool   `env:"-" help:"Where a period counts both calls and their costs, export the calls."`
	JSON     bool   `name:"json" env:"-" help:"Print a line of JSON for each count, not CSV."`
	partialFlag
	connectFlags
}

type usageRow struct {
	Subject tally.Name `json:"subject"`
	Service tally.Name `json:"service"`
	Start   string     `json:"period_start"`
	End     string     `json:"period_end"`
	Used    int64      `json:"used"`
}

const usageBufferBytes = 64 << 10

var errUsageReply = errors.New("RATELIMIT.USAGE gave a reply of an unknown form")

// Run prints each part as it arrives, so a failure leaves the output incomplete.
func (f *usageCommand) Run(in *invocation) error {
	client, err := f.connect(in)
	if err != nil {
		return err
	}
	defer client.Close()
	out, times := bufio.NewWriterSize(in.stdout, usageBufferBytes), timeTexts{}
	write := f.writer(out)
	printRows := func(rows []any) error {
		for _, reply := range rows {
			r := rowOf(reply)
			if len(r) < 5 {
				return errUsageReply
			}
			write(usageRow{r.name(0), r.name(1), times.of(r.number(2)), times.of(r.number(3)), r.number(4)})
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

// ask returns the next cursor, rows and gaps.
func (f *usageCommand) ask(in *invocation, client *redis.Client, at support.Cursor) (replyRow, error) {
	args := []any{"RATELIMIT.USAGE", f.Policy, int64(at), "PARTIAL"}
	if f.Previous {
		args = append(args, "PREVIOUS")
	}
	if f.Calls {
		args = append(args, "CALLS")
	}
	reply, err := client.Do(in.ctx, args...).Slice()
	if err == nil && len(reply) != 3 {
		err = errUsageReply
	}
	return reply, err
}

// writer starts the output, and returns what adds a row. out is buffered, and keeps the first error.
func (f *usageCommand) writer(out io.Writer) func(usageRow) {
	if f.JSON {
		lines := json.NewEncoder(out)
		return func(row usageRow) { _ = lines.Encode(row) }
	}
	table := csv.NewWriter(out)
	_ = table.Write([]string{"subject", "service", "period_start", "period_end", "used"})
	return func(row usageRow) {
		_ = table.Write([]string{asText(row.Subject), asText(row.Service), row.Start, row.End, strconv.FormatInt(row.Used, 10)})
	}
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
