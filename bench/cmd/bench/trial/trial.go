//go:build linux

// Package trial takes the benchmark's measurements.
//
// A Row is one question, put to several entries by one method. Every sample comes from servers
// started for it alone, and the entries take turns within each round, so that a slow minute of the
// machine falls on all of them. A sample with a wrong reply is a failure, never a figure.
package trial

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/load"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Row is measured once for each entry and round.
type Row struct {
	Name     string
	Method   Method
	Warmup   time.Duration // if the default is too short
	Duration time.Duration // of the measured load, if the default is too short
	Rounds   int           // if the default is too many
	Entries  []Entry       // the subject of the targets first
	Targets  []report.Target
	Headline bool // shown in the chart
}

// An Entry is a server and the calls that it gets.
type Entry struct {
	Name   string
	Server Server
	Load   load.Config // without an address
	Script string      // loaded into every node first
	Quota  limit.Limit // calls that one key may be admitted; zero for no bound
	Hits   int         // calls that every key gets before anything is timed

	Needs       string // a program that must be on PATH, besides the server
	Descriptors int    // in each of Envoy's calls
}

// A Method takes one sample from running servers.
type Method func(context.Context, *Trial) (report.Sample, error)

// Settings apply to every row.
type Settings struct {
	Warmup     time.Duration // 0 for the row's own
	Duration   time.Duration // 0 for the row's own
	Rounds     int           // 0 for the row's own
	Scale      float64       // shrinks keys, rates, connections and clusters; 1 is full size
	Binary     string        // the build of ringlimit
	ServerCPUs string
	LoadCPUs   string
	Profiles   string // a folder for CPU profiles of ringlimit, or empty
	Progress   func(row, entry string, sample report.Sample, err error)
}

// What a row gets unless it or the settings say otherwise.
const (
	defaultWarmup   = time.Second
	defaultDuration = 3 * time.Second
	defaultRounds   = 3
)

// A Trial is one entry's servers, started for one sample.
type Trial struct {
	Entry
	*deployment
	warmup, duration time.Duration
	scale            float64
	serverCPUs       string
	profiles         string
}

// Run measures a row. If ctx ends, it returns the samples that were complete.
func Run(ctx context.Context, row Row, s Settings) report.Row {
	result := report.Row{Name: row.Name, Targets: row.Targets, Headline: row.Headline}
	for _, e := range row.Entries {
		line := report.Line{Name: e.Name}
		for _, program := range []string{e.Server.Program, e.Needs} {
			if _, err := exec.LookPath(program); err != nil && program != Ringlimit && program != "" {
				line.Skipped = program + " is not on PATH"
			}
		}
		result.Lines = append(result.Lines, line)
	}
	for round := range cmp.Or(s.Rounds, row.Rounds, defaultRounds) {
		for turn := range row.Entries {
			i := (round + turn) % len(row.Entries)
			line := &result.Lines[i]
			if line.Skipped != "" || line.Err != nil {
				continue
			}
			sample, err := take(ctx, row, row.Entries[i].scaled(s.Scale), s)
			if ctx.Err() != nil {
				return result
			}
			s.Progress(row.Name, line.Name, sample, err)
			if line.Err = err; err == nil {
				line.Samples = append(line.Samples, sample)
			}
		}
	}
	return result
}

func take(ctx context.Context, row Row, e Entry, s Settings) (report.Sample, error) {
	d, err := deploy(e.Server, s)
	if err != nil {
		return nil, err
	}
	defer d.close()
	if err := d.loadScript(ctx, e.Script); err != nil {
		return nil, err
	}
	e.Load.Addr, e.Load.TLS = d.servers[0].Addr(), d.servers[0].ClientTLS()
	warmup, duration := cmp.Or(s.Warmup, row.Warmup, defaultWarmup), cmp.Or(s.Duration, row.Duration, defaultDuration)
	t := &Trial{
		Entry: e, deployment: d, warmup: warmup, duration: duration,
		scale: s.Scale, serverCPUs: s.ServerCPUs, profiles: s.Profiles,
	}
	sample, err := row.Method(ctx, t)
	if _, underLoad := sample[report.Throughput]; underLoad && d.cluster != nil && e.Server.logs() {
		sample[report.LeftOut] = d.leftOut()
	}
	return sample, err
}

// scaled shrinks what is large, and leaves alone what is small already.
func (e Entry) scaled(scale float64) Entry {
	shrink := func(n, least int) int { return max(min(n, least), int(float64(n)*scale)) }
	e.Load.Keys = uint64(shrink(int(e.Load.Keys), 1000))
	e.Load.Rate = shrink(e.Load.Rate, 1000)
	e.Load.Conns = shrink(e.Load.Conns, 4)
	e.Server.Nodes = shrink(e.Server.Nodes, 3)
	e.Server.Overrides = shrink(e.Server.Overrides, 100)
	return e
}

// run sends one load on connections of its own. Any error reply fails it.
func run(ctx context.Context, config load.Config, span load.Span) (*load.Result, error) {
	g, err := load.Dial(config)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	return clean(g.Run(ctx, span))
}

func clean(r *load.Result, err error) (*load.Result, error) {
	if err == nil && r.Errors > 0 {
		return nil, fmt.Errorf("%d error replies, the first: %s", r.Errors, r.FirstError)
	}
	return r, err
}

// fill calls every key Hits times, in turn, through one connection.
func (t *Trial) fill(ctx context.Context) (*load.Result, error) {
	config := t.Load
	config.Order, config.Cluster, config.Rate, config.Conns, config.Pipeline = load.InTurn, false, 0, 1, 256
	r, err := run(ctx, config, load.Span{Calls: int64(config.Keys) * int64(t.Hits)})
	if err == nil && r.Denied > 0 {
		return nil, fmt.Errorf("%d calls within the limit were denied", r.Denied)
	}
	return r, err
}

// during runs the entry's load for as long as event takes. Error replies are left for the caller to count.
func (t *Trial) during(ctx context.Context, event func(context.Context) error) (*load.Result, error) {
	g, err := load.Dial(t.Load)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	ctx, stop := context.WithCancel(ctx)
	outcome := make(chan error)
	go func() {
		err := event(ctx)
		stop()
		outcome <- err
	}()
	r, err := g.Run(ctx, load.Span{})
	stop()
	return r, cmp.Or(err, <-outcome)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func timed(step func() error) (seconds float64, err error) {
	start := time.Now()
	err = step()
	return time.Since(start).Seconds(), err
}
