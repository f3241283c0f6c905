package monitoring

import (
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/bench/load"
)

func TestAMillionServicesLeaveMetricsAndMemoryBounded(t *testing.T) {
	const services = 1_000_000
	n := harness.NodeFor(t, harness.Options{})
	call(t, n, 3, "RATELIMIT", "alice", "search")
	before, err := n.RSS()
	harness.Check(t, err)

	// A denied call makes no key, so whatever grows is the monitoring.
	g, err := load.Dial(load.Config{Addr: n.Addr(), Keys: services, Order: load.InTurn, Conns: 4, Pipeline: 256, Command: load.Command{
		Args: []string{"RATELIMIT", load.ID, "service" + load.ID, "LIMIT", "0", "1s"}, KeyArg: 1,
		Check: func(reply []int64) (bool, bool) { return false, len(reply) == 6 && reply[0] == 0 },
	}})
	harness.Check(t, err)
	defer g.Close()
	result, err := g.Run(t.Context(), load.Span{Calls: services})
	harness.Check(t, err)

	awaitMetric(t, n, `ringlimit_decisions_total{result="allowed",service="search"} 3`)
	_, metrics := get(t, n.URL("/metrics"))
	after, err := n.RSS()
	harness.Check(t, err)
	series, denied := 0, 0.0
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "ringlimit_") {
			series++
		}
		if strings.HasPrefix(line, `ringlimit_decisions_total{result="denied"`) {
			count, _ := strconv.ParseFloat(strings.Fields(line)[1], 64)
			denied += count
		}
	}
	t.Logf("%d series in %d kB; resident memory went from %d to %d MB", series, len(metrics)>>10, before>>20, after>>20)
	// A made-up service that loses its name takes its one call along.
	if series > 900 || after > before+32<<20 || denied > float64(result.Denied) || denied < services-256 {
		t.Errorf("%d series count %.0f of %d denials", series, denied, result.Denied)
	}
}
