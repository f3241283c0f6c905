package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A Metric is a kind of figure. Times are in seconds, sizes in bytes, and shares of 1.
type Metric int

// The metrics, in the order of their columns.
const (
	Throughput Metric = iota
	CPU
	Busy
	Keys
	BytesPerKey
	StartTime
	SettleTime
	StopTime
	ReloadTime
	P50
	P99
	P999
	Longest
	GrowthStall
	ExpiryStall
	Admitted
	PeakResident
	Resident
	Kept
	ReclaimTime
	Drift
	OnDisk
	NodeBusy
	NodeSockets
	NodeResident
	Freed
	Errors
	Resent
	LeftOut
)

var metrics = [...]struct {
	name   string
	format func(float64) string
}{
	Throughput:   {"Decisions/s", count},
	CPU:          {"CPU", nanoseconds},
	Busy:         {"Busy", percent},
	Keys:         {"Keys", count},
	BytesPerKey:  {"Bytes per key", count},
	StartTime:    {"Ready in", seconds},
	SettleTime:   {"Settled in", seconds},
	StopTime:     {"Stopped in", seconds},
	ReloadTime:   {"In force in", seconds},
	P50:          {"p50", milliseconds},
	P99:          {"p99", milliseconds},
	P999:         {"p99.9", milliseconds},
	Longest:      {"Longest", milliseconds},
	GrowthStall:  {"Stall growing", milliseconds},
	ExpiryStall:  {"Stall expiring", milliseconds},
	Admitted:     {"Admitted", percent},
	PeakResident: {"Peak memory", mebibytes},
	Resident:     {"Memory", mebibytes},
	Kept:         {"Growth kept", percent},
	ReclaimTime:  {"After", seconds},
	Drift:        {"Memory drift", times},
	OnDisk:       {"On disk", mebibytes},
	NodeBusy:     {"Busy per node", percent},
	NodeSockets:  {"Sockets per node", count},
	NodeResident: {"Memory per node", mebibytes},
	Freed:        {"Throttled users freed", count},
	Errors:       {"Errors", count},
	Resent:       {"Sent again", count},
	LeftOut:      {"Log left out", leftOut},
}

func (m Metric) String() string { return metrics[m].name }

func (m Metric) format(value float64) string { return metrics[m].format(value) }

func count(n float64) string        { return humanize.Comma(int64(n + 0.5)) }
func nanoseconds(s float64) string  { return count(s*1e9) + " ns" }
func milliseconds(s float64) string { return fmt.Sprintf("%.2f ms", s*1e3) }
func seconds(s float64) string      { return fmt.Sprintf("%.2f s", s) }
func percent(share float64) string  { return fmt.Sprintf("%.1f%%", share*100) }
func mebibytes(n float64) string    { return count(n/(1<<20)) + " MiB" }
func times(ratio float64) string    { return fmt.Sprintf("%.2fx", ratio) }

// LeftOutNames are the values of LeftOut, from the least, as a node names them.
var LeftOutNames = []string{"none", "short-windows", "latest-writes", "any-writes"}

func leftOut(index float64) string { return LeftOutNames[int(math.Ceil(index))] }

// A Sample is the figures of one run.
type Sample map[Metric]float64

func (s Sample) String() string {
	var parts []string
	for _, m := range s.metrics() {
		parts = append(parts, m.String()+" "+m.format(s[m]))
	}
	return strings.Join(parts, ", ")
}

func (s Sample) metrics() []Metric { return slices.Sorted(maps.Keys(s)) }
