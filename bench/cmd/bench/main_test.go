//go:build linux

package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/suite"
	"github.com/ringlimit/ringlimit/bench/harness"
)

func miniature(suites ...string) flags {
	return flags{Suites: suites, Warmup: time.Millisecond, Duration: 20 * time.Millisecond, Rounds: 1, Scale: 0.001}
}

// Every row must give figures and a verdict. What they are depends on the machine.
func TestEverySuiteRunsInMiniature(t *testing.T) {
	harness.Need(t, "redis-server")
	for _, s := range suite.All() {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			if s.Name == "gateway" {
				harness.Need(t, "traefik")
			}
			f := miniature(s.Name)
			f.Servers = regexp.MustCompile("ringlimit|Redis") // Valkey takes the same paths as Redis
			var out, progress strings.Builder
			if err := run(t.Context(), f, &out, &progress); err != nil {
				t.Fatalf("%v\n%s", err, &progress)
			}
			for _, row := range s.Rows {
				if !strings.Contains(out.String(), "| "+row.Name+" ") {
					t.Errorf("no row %q", row.Name)
				}
			}
			if !strings.HasSuffix(out.String(), " 0 not run.\n") || strings.Contains(out.String(), "NaN") {
				t.Errorf("figures are missing:\n%s", &out)
			}
		})
	}
}

func TestChartOfOneRow(t *testing.T) {
	f := miniature()
	f.Rows, f.Servers = regexp.MustCompile("hot key"), regexp.MustCompile("ringlimit")
	f.Chart = filepath.Join(t.TempDir(), "chart.svg")
	harness.Check(t, run(t.Context(), f, io.Discard, io.Discard))
	svg, err := os.ReadFile(f.Chart)
	harness.Check(t, err)
	if !strings.Contains(string(svg), ">one hot key<") || strings.Contains(string(svg), "Redis") {
		t.Errorf("the chart is not of the chosen row and server:\n%s", svg)
	}
}

func TestProfileOfOneRow(t *testing.T) {
	f := miniature()
	f.Rows, f.Servers, f.Profiles = regexp.MustCompile("hot key"), regexp.MustCompile("ringlimit"), t.TempDir()
	harness.Check(t, run(t.Context(), f, io.Discard, io.Discard))
	if out := harness.Shell(t, nil, "go tool pprof -raw %q/*.prof", f.Profiles); !strings.Contains(out, "cpu/nanoseconds") {
		t.Errorf("the folder has no CPU profile:\n%s", out)
	}
}

func TestAChoiceOfNothingIsAnError(t *testing.T) {
	for want, f := range map[string]flags{
		`no suite is called "sped"`: {Suites: []string{"sped"}},
		"no row matches":            {Rows: regexp.MustCompile("^$")},
	} {
		if err := run(t.Context(), f, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
