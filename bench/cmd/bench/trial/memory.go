//go:build linux

package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/load"
)

// Footprint divides the growth of resident memory during the fill by the keys.
func Footprint(ctx context.Context, t *Trial) (report.Sample, error) {
	before, err := t.usage()
	if err != nil {
		return nil, err
	}
	r, err := t.fill(ctx)
	if err != nil {
		return nil, err
	}
	if r.Elapsed > t.window() {
		return nil, fmt.Errorf("the fill took %v, so its first hits have expired", r.Elapsed)
	}
	if err := t.purge(ctx); err != nil {
		return nil, err
	}
	after, err := t.usage()
	return report.Sample{
		report.Keys:        float64(t.Load.Keys),
		report.BytesPerKey: (after.rss - before.rss) / float64(t.Load.Keys),
	}, errors.Join(err, t.holdsAll(ctx))
}

// purge has a peer return the pages that its growing values left behind, as it would in time.
func (t *Trial) purge(ctx context.Context) error {
	if t.Server.Program == Ringlimit {
		return nil
	}
	client := t.servers[0].Client()
	defer client.Close()
	return client.Do(ctx, "MEMORY", "PURGE").Err()
}

func (t *Trial) window() time.Duration { return time.Duration(t.Quota.WindowMs) * time.Millisecond }

const (
	probeRate = 2000 // calls a second, so that a stall of a millisecond delays one
	probeKeys = 500
	// Memory counts as returned once this share of the growth is left.
	returnedShare = 0.1
	// reclaimWindows is how many windows after the last key has expired the wait for that ends.
	reclaimWindows = 3
)

// GrowAndExpire fills the server, then probes it lightly while every key expires. The longest wait for a
// reply in each phase is the longest stall.
func GrowAndExpire(ctx context.Context, t *Trial) (report.Sample, error) {
	empty, err := t.usage()
	if err != nil {
		return nil, err
	}
	growth, err := t.fill(ctx)
	if err != nil {
		return nil, err
	}
	keys, keysErr := t.keys(ctx)
	full, err := t.usage()
	if err := errors.Join(err, keysErr); err != nil {
		return nil, err
	}
	last := full
	kept := func() float64 { return (last.rss - empty.rss) / max(last.peakRSS-empty.rss, 1) }
	t.Load.Rate, t.Load.Keys = probeRate, probeKeys
	expiry, err := clean(t.during(ctx, func(ctx context.Context) (err error) {
		deadline := time.Now().Add(time.Duration((1 + reclaimWindows) * t.scale * float64(t.window())))
		for err == nil && kept() > returnedShare && time.Now().Before(deadline) {
			if err = sleep(ctx, t.window()/100); err == nil {
				last, err = t.usage()
			}
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	return report.Sample{
		report.Keys:         float64(keys),
		report.PeakResident: last.peakRSS,
		report.Resident:     last.rss,
		report.Kept:         kept(),
		report.GrowthStall:  longest(growth),
		report.ExpiryStall:  longest(expiry),
		report.ReclaimTime:  expiry.Elapsed.Seconds(),
	}, nil
}

// Flood throttles one user, fills the server with new ones, and asks for the first again.
func Flood(ctx context.Context, t *Trial) (report.Sample, error) {
	victim := t.Load
	victim.Keys, victim.Conns, victim.Pipeline = 1, 1, 1
	victim.Command.Args = slices.Clone(victim.Command.Args)
	victim.Command.Args[victim.Command.KeyArg] = "throttled"
	r, err := run(ctx, victim, load.Span{Calls: t.Quota.Max + 1})
	if err != nil {
		return nil, err
	}
	if r.Denied != 1 {
		return nil, fmt.Errorf("one call over the limit gave %d denials", r.Denied)
	}
	if _, err := t.fill(ctx); err != nil {
		return nil, err
	}
	if r, err = run(ctx, victim, load.Span{Calls: 1}); err != nil {
		return nil, err
	}
	keys, keysErr := t.keys(ctx)
	u, err := t.usage()
	return report.Sample{
		report.Keys:         float64(keys),
		report.PeakResident: u.peakRSS,
		report.Freed:        float64(r.Admitted),
	}, errors.Join(err, keysErr)
}
