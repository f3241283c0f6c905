//go:build linux

package trial

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/harness"
)

// A requester sends one request for a user, and fails unless it passes.
type requester func(user uint64) error

// measureFront adds the CPU of a program in front of the store to the store's.
func (t *Trial) measureFront(ctx context.Context, front *harness.Process, requesters []requester) (report.Sample, error) {
	cpu := func() (time.Duration, error) {
		store, storeErr := t.usage()
		own, err := front.CPUTime()
		return store.cpu + own, errors.Join(storeErr, err)
	}
	if _, err := t.request(ctx, requesters, t.warmup); err != nil {
		return nil, err
	}
	before, beforeErr := cpu()
	start := time.Now()
	took, err := t.request(ctx, requesters, t.duration)
	elapsed := time.Since(start).Seconds()
	after, afterErr := cpu()
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return nil, err
	}
	slices.Sort(took)
	used, requests := (after - before).Seconds(), float64(len(took))
	return report.Sample{
		report.Throughput: requests / elapsed, report.CPU: used / requests, report.Busy: used / elapsed,
		report.P50: took[len(took)/2].Seconds(), report.P99: took[len(took)*99/100].Seconds(),
	}, nil
}

// request runs each requester in a closed loop, at least once, and returns how long each request took.
func (t *Trial) request(ctx context.Context, requesters []requester, span time.Duration) ([]time.Duration, error) {
	took, errs := make([][]time.Duration, len(requesters)), make([]error, len(requesters))
	end := time.Now().Add(span)
	var all sync.WaitGroup
	for i, send := range requesters {
		all.Go(func() {
			for more := true; more; more = errs[i] == nil && time.Now().Before(end) {
				start := time.Now()
				errs[i] = cmp.Or(send(rand.Uint64N(t.Load.Keys)), ctx.Err())
				took[i] = append(took[i], time.Since(start))
			}
		})
	}
	all.Wait()
	return slices.Concat(took...), cmp.Or(errs...)
}
