//go:build linux

package trial

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/load"
)

// ServiceShape names the 100 services of the rules file.
const ServiceShape = "svc" + load.Service

// writeRules writes the server's Rules. With Overrides, it adds 100 calls in 10 s for each service and the first users.
// Any other call then gets defaultLimit, so a call that misses its rule fails the check of its reply.
func (s Server) writeRules(path string, defaultLimit int) error {
	text := bytes.NewBufferString(s.Rules)
	if s.Overrides == 0 {
		return os.WriteFile(path, text.Bytes(), 0o600)
	}
	fmt.Fprintf(text, "rules:\n  - limits: [%d/10s]\n", defaultLimit)
	for id := range uint64(100) {
		fmt.Fprintf(text, "  - {service: %s, limits: [100/10s]}\n", load.Expand(ServiceShape, id))
	}
	for id := range uint64(s.Overrides) {
		fmt.Fprintf(text, "  - {user: %s, limits: [100/10s]}\n", load.Expand(load.ID, id))
	}
	return os.WriteFile(path, text.Bytes(), 0o600)
}

// Reload replaces the rules file under load, and times how long the change takes to apply.
func Reload(ctx context.Context, t *Trial) (report.Sample, error) {
	const newLimit = 2
	sample := report.Sample{report.StartTime: time.Since(t.started).Seconds()}
	next := t.rulesFile() + ".next"
	if err := t.Server.writeRules(next, newLimit); err != nil {
		return nil, err
	}
	r, err := clean(t.during(ctx, func(ctx context.Context) (err error) {
		if err := os.Rename(next, t.rulesFile()); err != nil {
			return err
		}
		sample[report.ReloadTime], err = timed(func() error { return t.waitDefaultLimit(ctx, newLimit) })
		return err
	}))
	if err != nil {
		return nil, err
	}
	u, err := t.usage()
	sample[report.Longest], sample[report.PeakResident] = longest(r), u.peakRSS
	return sample, err
}

func (t *Trial) waitDefaultLimit(ctx context.Context, want int64) error {
	client := t.servers[0].Client()
	defer client.Close()
	return t.servers[0].WaitFor(func() error {
		reply, err := client.Do(ctx, "RATELIMIT.PEEK", "anyone", "other").Int64Slice()
		if err == nil && reply[1] != want {
			return fmt.Errorf("the default limit is still %d", reply[1])
		}
		return err
	})
}
