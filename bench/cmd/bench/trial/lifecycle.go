//go:build linux

package trial

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/harness"
)

// Restart fills one server, and times a graceful stop, which saves the keys, and the start that loads them.
func Restart(ctx context.Context, t *Trial) (report.Sample, error) {
	if _, err := t.fill(ctx); err != nil {
		return nil, err
	}
	stop, err := timed(t.servers[0].Stop)
	if err != nil {
		return nil, err
	}
	size, err := bytesUnder(t.servers[0].Dir)
	if err != nil {
		return nil, err
	}
	start, err := timed(func() error { return t.startAgain(ctx) })
	if err != nil {
		return nil, err
	}
	return report.Sample{report.StopTime: stop, report.OnDisk: size, report.StartTime: start}, t.holdsAll(ctx)
}

func (t *Trial) startAgain(ctx context.Context) error {
	if t.cluster != nil {
		return t.cluster.Nodes[0].Start()
	}
	s, err := harness.StartRedis(t.Server.Program, t.servers[0].Options)
	if err != nil {
		return err
	}
	t.servers = append(t.servers, s)
	return s.WaitFor(func() error {
		_, err := t.keys(ctx) // refused while it loads
		return err
	})
}

func bytesUnder(dir string) (total float64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			total += float64(info.Size())
		}
		return err
	})
	return total, err
}

// HandOff fills a cluster and, under load, times a node's joining and another's graceful leaving.
func HandOff(ctx context.Context, t *Trial) (report.Sample, error) {
	if _, err := t.fill(ctx); err != nil {
		return nil, err
	}
	if _, err := t.drained(); err != nil {
		return nil, err
	}
	sample := report.Sample{}
	r, err := t.during(ctx, func(context.Context) (err error) {
		joining := time.Now()
		if _, err := t.addNode(); err != nil {
			return err
		}
		sample[report.StartTime] = time.Since(joining).Seconds()
		if err := t.settle(); err != nil {
			return err
		}
		sample[report.SettleTime] = time.Since(joining).Seconds()
		sample[report.StopTime], err = timed(t.servers[0].Stop)
		return errors.Join(err, t.settle())
	})
	if err != nil {
		return nil, err
	}
	sample[report.P99], sample[report.Longest] = r.Latency(99).Seconds(), longest(r)
	sample[report.Errors] = float64(r.Errors)
	return sample, t.holdsAll(ctx)
}

// Idle reports how long a cluster took to form, and what each node uses while nobody calls.
func Idle(ctx context.Context, t *Trial) (report.Sample, error) {
	formed := time.Since(t.started)
	warmupErr := sleep(ctx, t.warmup)
	before, beforeErr := t.usage()
	seconds, sleepErr := timed(func() error { return sleep(ctx, t.duration) })
	after, afterErr := t.usage()
	sockets, err := t.sockets()
	nodes := float64(len(t.servers))
	return report.Sample{
		report.SettleTime:   formed.Seconds(),
		report.NodeBusy:     (after.cpu - before.cpu).Seconds() / seconds / nodes,
		report.NodeSockets:  float64(sockets) / nodes,
		report.NodeResident: after.rss / nodes,
	}, errors.Join(warmupErr, beforeErr, sleepErr, afterErr, err, t.settle())
}

// Replace runs the load on a cluster, and half-way kills a node and starts an empty one in its zone.
// Drift compares the most memory in use in the last quarter with that in the second.
func Replace(ctx context.Context, t *Trial) (report.Sample, error) {
	start, err := t.usage()
	if err != nil {
		return nil, err
	}
	var quarters [4]usage
	var killedCPU time.Duration
	r, err := t.during(ctx, func(ctx context.Context) (err error) {
		began := time.Now()
		for i := range quarters {
			if i == len(quarters)/2 {
				if killedCPU, err = t.replaceFirst(); err != nil {
					return err
				}
			}
			if quarters[i], err = t.watch(ctx, began.Add(t.duration*time.Duration(i+1)/4)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	sample := speedOf(r, quarters[3].cpu+killedCPU-start.cpu)
	sample[report.Resident], sample[report.Drift] = quarters[3].rss, quarters[3].rss/quarters[1].rss
	sample[report.Errors], sample[report.Resent] = float64(r.Errors), float64(r.Resent)
	return sample, t.settle()
}

// replaceFirst returns the CPU time that the killed node had used.
func (t *Trial) replaceFirst() (time.Duration, error) {
	cpu, cpuErr := t.servers[0].CPUTime()
	t.servers[0].Kill()
	_, err := t.addNode()
	return cpu, errors.Join(cpuErr, err)
}

// watch returns the usage at the deadline, with the most resident memory seen on the way.
func (t *Trial) watch(ctx context.Context, deadline time.Time) (usage, error) {
	for most := 0.0; ; {
		sleepErr := sleep(ctx, min(time.Until(deadline), time.Second))
		u, err := t.usage()
		most = max(most, u.rss)
		if err := errors.Join(sleepErr, err); err != nil || time.Now().After(deadline) {
			u.rss = most
			return u, err
		}
	}
}
