package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

type jsonFlag struct {
	JSON bool `name:"json" env:"-" help:"Print JSON."`
}

// format gives an answer as people read it, or as JSON.
func (f jsonFlag) format(answer fmt.Stringer) string {
	if !f.JSON {
		return answer.String()
	}
	text, _ := json.Marshal(answer) // no answer's type can fail
	return string(text) + "\n"
}

func askJSON[T any](in *invocation, client *redis.Client, args ...any) (answer T, err error) {
	text, err := client.Do(in.ctx, args...).Text()
	if err == nil {
		err = json.Unmarshal([]byte(text), &answer)
	}
	return answer, err
}

// A replyRow is an array within a reply. A field of another type than expected reads as zero.
type replyRow []any

func (r replyRow) name(i int) tally.Name {
	text, _ := r[i].(string)
	return tally.Name(text)
}

func (r replyRow) number(i int) int64 {
	n, _ := r[i].(int64)
	return n
}

func rowOf(reply any) replyRow {
	fields, _ := reply.([]any)
	return fields
}

func formatTable(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // a Builder cannot fail
	return text.String()
}

func orAny(name tally.Name) string { return cmp.Or(name.String(), "(any)") }

// formatWait rounds a wait that is longer than any window, as a calendar year's can be, up to days.
func formatWait(ms int64) string {
	const dayMs = 24 * 60 * 60 * 1000
	if ms > limit.MaxWindowMs {
		return fmt.Sprint((ms+dayMs-1)/dayMs, "d")
	}
	return limit.FormatWindow(uint32(max(ms, 1)))
}
