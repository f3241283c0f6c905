//go:build linux

package trial

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// usage is what the running servers have used, all together.
type usage struct {
	cpu          time.Duration
	rss, peakRSS float64 // bytes
}

func (d *deployment) usage() (usage, error) {
	var u usage
	for _, s := range d.running() {
		cpu, cpuErr := s.CPUTime()
		proc, procErr := procfs.NewProc(s.PID())
		status, statusErr := proc.NewStatus()
		if err := errors.Join(cpuErr, procErr, statusErr); err != nil {
			return u, err
		}
		u.cpu += cpu
		u.rss += float64(status.VmRSS)
		u.peakRSS += float64(status.VmHWM)
	}
	return u, nil
}

// drained is usage once the copies have caught up, so that work put off is still paid for.
func (d *deployment) drained() (usage, error) {
	if len(d.servers) == 1 {
		return d.usage()
	}
	if err := d.settle(); err != nil {
		return usage{}, err
	}
	const pause = 30 * time.Millisecond
	var after usage
	err := harness.Eventually(func() error {
		before, err := d.usage()
		if err != nil {
			return err
		}
		time.Sleep(pause)
		if after, err = d.usage(); err == nil && after.cpu-before.cpu > pause/4 {
			return errors.New("the servers are still busy with no load")
		}
		return err
	})
	return after, err
}

func (d *deployment) running() []*harness.Server {
	var running []*harness.Server
	for _, s := range d.servers {
		if !s.Exited() {
			running = append(running, s)
		}
	}
	return running
}

// sockets counts open sockets, listeners included.
func (d *deployment) sockets() (int, error) {
	count := 0
	for _, s := range d.running() {
		proc, err := procfs.NewProc(s.PID())
		if err != nil {
			return 0, err
		}
		targets, err := proc.FileDescriptorTargets()
		if err != nil {
			return 0, err
		}
		count += strings.Count(strings.Join(targets, " "), "socket:[")
	}
	return count, nil
}

func (d *deployment) keys(ctx context.Context) (int64, error) {
	var total int64
	for _, s := range d.running() {
		client := s.Client()
		n, err := client.DBSize(ctx).Result()
		if err := errors.Join(err, client.Close()); err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}

// holdsAll fails unless every key of the fill is there.
func (t *Trial) holdsAll(ctx context.Context) error {
	n, err := t.keys(ctx)
	if err == nil && n != int64(t.Load.Keys) {
		return fmt.Errorf("the servers hold %d keys, not %d", n, t.Load.Keys)
	}
	return err
}
