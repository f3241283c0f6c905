package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/redis/go-redis/v9"
	"golang.org/x/term"

	"github.com/ringlimit/ringlimit/node/support"
	"github.com/ringlimit/ringlimit/node/tally"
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

// scanCluster calls step with each cursor in turn, and shows the progress if standard error is a terminal.
func scanCluster(in *invocation, step func(support.Cursor) (next support.Cursor, err error)) error {
	const clearLine = "\r\x1b[K"
	file, _ := in.stderr.(*os.File)
	watched := file != nil && term.IsTerminal(int(file.Fd()))
	at, err := step(0)
	for err == nil && at != 0 {
		if watched {
			fmt.Fprintf(file, "reading the cluster: %d%%\r", at.Percent())
		}
		at, err = step(at)
	}
	if watched {
		fmt.Fprint(file, clearLine)
	}
	return err
}
