//go:build linux

// Command bench measures ringlimit beside Redis and Valkey, and prints the medians in Markdown.
// docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/suite"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/harness"
)

type flags struct {
	Suites     []string       `arg:"" optional:"" help:"Suites to run, or all. By default speed and memory, or all when --rows is given."`
	Rows       *regexp.Regexp `help:"Run only the rows whose name matches." placeholder:"REGEXP"`
	Servers    *regexp.Regexp `help:"Run only the servers whose name matches, such as 'ringlimit|INCREX'." placeholder:"REGEXP"`
	List       bool           `help:"List the chosen rows and run nothing."`
	Duration   time.Duration  `help:"Length of each measured run. By default 3s, or what the row needs."`
	Warmup     time.Duration  `help:"Load before each measured run (default: the row's own, mostly 1s)."`
	Rounds     uint           `help:"Runs of each server. By default 3, or 1 for the slow rows."`
	Scale      float64        `help:"Shrink keys, rates, connections and clusters by this factor, to try a row out." default:"1"`
	Ringlimit  string         `help:"Measure this binary instead of building one." type:"existingfile" placeholder:"FILE"`
	Baseline   string         `help:"Also measure this other build of ringlimit, in turn with the first." type:"existingfile" placeholder:"FILE"`
	ServerCPUs string         `help:"Cores for the servers, as a taskset list." default:"0" name:"server-cpus"`
	LoadCPUs   string         `help:"Cores for the load." default:"1" name:"load-cpus"`
	Chart      string         `help:"Write an SVG chart of the headline rows." type:"path" placeholder:"FILE"`
	Profiles   string         `help:"Save a CPU profile of ringlimit from each speed sample in this folder." type:"existingdir" placeholder:"DIR"`
}

func (f *flags) Validate() error {
	if f.Scale <= 0 || f.Scale > 1 || f.Duration < 0 || f.Warmup < 0 {
		return errors.New("--scale must be above 0 and at most 1, and no duration may be negative")
	}
	return nil
}

func main() {
	var f flags
	parsed := kong.Parse(&f, kong.Description("Measure ringlimit beside Redis and Valkey."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, f, os.Stdout, os.Stderr)
	stop()
	parsed.FatalIfErrorf(err)
}

// run fails if a measurement does. A missed target is a result, and no failure.
func run(ctx context.Context, f flags, out, progress io.Writer) error {
	suites, err := choose(f)
	if err != nil {
		return err
	}
	if f.List {
		list(out, suites)
		return nil
	}
	if f.Ringlimit == "" {
		if f.Ringlimit, err = harness.Binary(trial.Ringlimit); err != nil {
			return err
		}
	}
	if err := pinLoad(f.LoadCPUs); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s\n\n", describe(f))
	failures := 0
	settings := trial.Settings{
		Warmup: f.Warmup, Duration: f.Duration, Rounds: int(f.Rounds), Scale: f.Scale,
		Binary: f.Ringlimit, ServerCPUs: f.ServerCPUs, LoadCPUs: f.LoadCPUs, Profiles: f.Profiles,
		Progress: func(row, entry string, sample report.Sample, err error) {
			outcome := sample.String()
			if err != nil {
				outcome = "failed: " + err.Error()
				failures++
			}
			fmt.Fprintf(progress, "%s | %s | %s\n", row, entry, outcome)
		},
	}
	rows := measure(ctx, suites, settings, out)
	fmt.Fprintln(out, report.Summary(rows))
	if failures > 0 {
		err = fmt.Errorf("%d measurements failed", failures)
	}
	return errors.Join(err, context.Cause(ctx), writeChart(f.Chart, rows))
}

// measure prints each suite as it ends, or as far as it got.
func measure(ctx context.Context, suites []suite.Suite, settings trial.Settings, out io.Writer) []report.Row {
	var rows []report.Row
	for _, s := range suites {
		first := len(rows)
		for _, row := range s.Rows {
			if ctx.Err() == nil {
				rows = append(rows, trial.Run(ctx, row, settings))
			}
		}
		if len(rows) > first {
			fmt.Fprintf(out, "### %s\n\n%s", s.Name, report.Tables(rows[first:]))
		}
	}
	return rows
}

func choose(f flags) ([]suite.Suite, error) {
	wanted := f.Suites
	if len(wanted) == 0 && f.Rows == nil && !f.List {
		wanted = []string{"speed", "memory"}
	}
	var chosen []suite.Suite
	names := []string{"all"}
	for _, s := range suite.All() {
		names = append(names, s.Name)
		s.Rows = filter(s.Rows, f)
		if len(s.Rows) > 0 && (len(wanted) == 0 || slices.Contains(wanted, s.Name) || slices.Contains(wanted, "all")) {
			chosen = append(chosen, s)
		}
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("no suite is called %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	if chosen == nil {
		return nil, errors.New("no row matches; --list shows the rows and their servers")
	}
	return chosen, nil
}

func filter(rows []trial.Row, f flags) []trial.Row {
	excludes := func(pattern *regexp.Regexp, name string) bool { return pattern != nil && !pattern.MatchString(name) }
	var kept []trial.Row
	for _, row := range rows {
		row.Entries = slices.DeleteFunc(row.Entries, func(e trial.Entry) bool { return excludes(f.Servers, e.Name) })
		if len(row.Entries) > 0 && !excludes(f.Rows, row.Name) {
			if baseline := row.Entries[0]; f.Baseline != "" && baseline.Server.Program == trial.Ringlimit {
				baseline.Name, baseline.Server.Binary = "baseline", f.Baseline
				row.Entries = slices.Insert(row.Entries, 1, baseline)
			}
			kept = append(kept, row)
		}
	}
	return kept
}

func list(out io.Writer, suites []suite.Suite) {
	for _, s := range suites {
		for _, row := range s.Rows {
			var names []string
			for _, e := range row.Entries {
				names = append(names, e.Name)
			}
			fmt.Fprintf(out, "%-10s %-40s %s\n", s.Name, row.Name, strings.Join(names, "; "))
		}
	}
}

func writeChart(path string, rows []report.Row) error {
	if path == "" {
		return nil
	}
	var svg strings.Builder
	if err := report.Chart(&svg, rows); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
