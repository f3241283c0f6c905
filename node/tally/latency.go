package tally

import (
	"math/rand/v2"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// timeEvery is how many batches there are to each that is timed.
const timeEvery = 16

func newLatency() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "ringlimit_decision_seconds",
		Help:    "Time to decide the calls that a client sent together, forwarding included. One batch in 16 is timed.",
		Buckets: []float64{2.5e-6, 5e-6, 10e-6, 25e-6, 50e-6, 100e-6, 250e-6, 500e-6, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5},
	})
}

// StartTiming returns the time for a batch that is to be timed, and otherwise zero.
func StartTiming() time.Time {
	if rand.Uint32()%timeEvery != 0 {
		return time.Time{}
	}
	return time.Now()
}

// EndTiming takes what StartTiming returned.
func (t *Tally) EndTiming(start time.Time) {
	if !start.IsZero() {
		t.Latency.Observe(time.Since(start).Seconds())
	}
}
