//go:build linux

package trial

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/load"
)

// Speed warms the servers up, then measures the load for the set duration.
func Speed(ctx context.Context, t *Trial) (report.Sample, error) {
	if t.Hits > 0 {
		if _, err := t.fill(ctx); err != nil {
			return nil, err
		}
	}
	g, err := load.Dial(t.Load)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	if _, err := clean(g.Run(ctx, load.Span{Duration: t.warmup})); err != nil {
		return nil, err
	}
	before, err := t.drained()
	if err != nil {
		return nil, err
	}
	awaitProfile := t.profile()
	r, err := clean(g.Run(ctx, load.Span{Duration: t.duration}))
	if err := errors.Join(err, awaitProfile()); err != nil {
		return nil, err
	}
	after, err := t.drained()
	if t.Hits > 0 && err == nil {
		err = t.holdsAll(ctx)
	}
	if err := errors.Join(err, t.withinQuota(r)); err != nil {
		return nil, err
	}
	sample := speedOf(r, after.cpu-before.cpu)
	sample[report.Resident] = after.rss
	return sample, nil
}

// withinQuota catches a server that is quick because it does not limit. A run touches at most two more
// fixed windows than fit inside it.
func (t *Trial) withinQuota(r *load.Result) error {
	if t.Quota.WindowMs == 0 {
		return nil
	}
	windows := r.Elapsed.Milliseconds()/int64(t.Quota.WindowMs) + 2
	if most := int64(t.Load.Keys) * t.Quota.Max * windows; r.Admitted > most {
		return fmt.Errorf("admitted %d calls, where the limit allows at most %d", r.Admitted, most)
	}
	return nil
}

func speedOf(r *load.Result, cpu time.Duration) report.Sample {
	decisions := float64(r.Decisions())
	return report.Sample{
		report.Throughput: decisions / r.Elapsed.Seconds(),
		report.CPU:        cpu.Seconds() / decisions,
		report.Busy:       cpu.Seconds() / r.Elapsed.Seconds(),
		report.P50:        r.Latency(50).Seconds(),
		report.P99:        r.Latency(99).Seconds(),
		report.P999:       r.Latency(99.9).Seconds(),
		report.Longest:    longest(r),
		report.Admitted:   float64(r.Admitted) / decisions,
	}
}

func longest(r *load.Result) float64 { return r.Latency(100).Seconds() }
