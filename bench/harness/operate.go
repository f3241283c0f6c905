package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// An Output is what a finished subcommand printed, and its exit status.
type Output struct {
	Stdout, Stderr string
	Status         int
}

// Operate runs a subcommand of the node's own program against it. Any status but 0 is also an error.
func (n *Node) Operate(args ...string) (Output, error) {
	program, err := n.program()
	if err != nil {
		return Output{}, err
	}
	var stdout, stderr strings.Builder
	cmd := exec.Command(program, slices.Concat(args, []string{"--addr", n.Addr()}, flagIfSet("--password", n.Password))...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err = cmd.Run(); err != nil {
		err = fmt.Errorf("%v at %s: %w: %s", args, n.Addr(), err, &stderr)
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}, err
}

// A UsageRow is one count of an export.
type UsageRow struct {
	Subject, Service string
	Start            time.Time `json:"period_start"`
	End              time.Time `json:"period_end"`
	Used             int64
}

// Usage exports a policy's calendar counts. An export that fails has the rows that it printed.
func (n *Node) Usage(policy string, flags ...string) (rows []UsageRow, err error) {
	out, err := n.Operate(append([]string{"usage", "--json", "--policy", policy}, flags...)...)
	for line := range strings.Lines(out.Stdout) {
		var row UsageRow
		err = errors.Join(err, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows, err
}
