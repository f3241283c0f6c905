package rules

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/bench/load"
)

func dial(b *testing.B, n *harness.Node, config load.Config) *load.Generator {
	config.Addr = n.Addr()
	config.Command = load.Command{
		Args: []string{"RATELIMIT", load.ID, "service" + load.Service}, KeyArg: 1,
		Check: func(reply []int64) (bool, bool) { return len(reply) == 6 && reply[0] == 1, len(reply) == 6 },
	}
	g, err := load.Dial(config)
	harness.Check(b, err)
	b.Cleanup(g.Close)
	return g
}

// cpuPerCall runs a million calls, and returns the node's processor time for each.
func cpuPerCall(b *testing.B, n *harness.Node, g *load.Generator) float64 {
	before, err := n.CPUTime()
	harness.Check(b, err)
	result, err := g.Run(b.Context(), load.Span{Calls: 1_000_000})
	harness.Check(b, err)
	after, err := n.CPUTime()
	harness.Check(b, err)
	if result.Errors > 0 {
		b.Fatal(result.FirstError)
	}
	return float64(after-before) / float64(result.Decisions())
}

// BenchmarkDecisions compares a node that has rules for 100 services and 100,000 users with one that has none, in
// alternate rounds. Every rule has the default's limit, so the nodes do the same work otherwise.
func BenchmarkDecisions(b *testing.B) {
	for _, keys := range []uint64{1_000_000, 100_000} {
		b.Run(fmt.Sprint(keys, "users"), func(b *testing.B) {
			o := harness.Options{CPUs: "0", Args: []string{"--snapshot-interval", "0"}}
			plain, ruled := harness.NodeFor(b, o), harness.NodeFor(b, o)
			mustRunRules(b, "apply", writeFile(b, manyRules(100_000, 100)), "--addr", ruled.Addr())
			config := load.Config{Keys: keys, Conns: 50, Pipeline: 64}
			toPlain, toRuled := dial(b, plain, config), dial(b, ruled, config)
			var without, with, speeds []float64
			for b.Loop() {
				without, with = append(without, cpuPerCall(b, plain, toPlain)), append(with, cpuPerCall(b, ruled, toRuled))
				speeds = append(speeds, without[len(speeds)]/with[len(speeds)])
			}
			b.ReportMetric(median(without), "ns/call-without")
			b.ReportMetric(median(with), "ns/call-with")
			b.ReportMetric(median(speeds), "relative-speed")
		})
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkReload changes every rule of a large set under a steady load. It reports the time until the change is in
// force, the slowest calls meanwhile, and the node's memory afterwards.
func BenchmarkReload(b *testing.B) {
	for name, newSource := range sources {
		for _, users := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprint(name, "/", users), func(b *testing.B) {
				source := newSource(b)
				n := harness.NodeFor(b, from(source))
				g := dial(b, n, load.Config{Keys: 10_000, Rate: 10_000})
				for limit := 1; b.Loop(); limit++ {
					path := writeFile(b, manyRules(users, limit))
					ctx, stop := context.WithCancel(b.Context())
					results := make(chan *load.Result)
					go func() {
						result, err := g.Run(ctx, load.Span{})
						if err != nil {
							b.Error(err)
						}
						results <- result
					}()
					began := time.Now()
					if name == "file" {
						harness.Check(b, os.Rename(path, source))
					} else {
						mustRunRules(b, "apply", path, "--addr", n.Addr())
					}
					await(b, n.ClientFor(b), "RATELIMIT.PEEK u service00", fmt.Sprintf("[1 %d ", limit))
					b.ReportMetric(time.Since(began).Seconds(), "s-to-force")
					stop()
					reportCalls(b, n, <-results)
				}
			})
		}
	}
}

func reportCalls(b *testing.B, n *harness.Node, result *load.Result) {
	if b.Failed() || result.Errors > 0 {
		b.Fatal("calls failed", result)
	}
	rss, err := n.RSS()
	harness.Check(b, err)
	b.ReportMetric(result.Latency(99).Seconds()*1000, "ms-p99")
	b.ReportMetric(result.Latency(100).Seconds()*1000, "ms-slowest")
	b.ReportMetric(float64(rss>>20), "MB")
}
