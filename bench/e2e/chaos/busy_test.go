package chaos

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const watchInterval = 100 * time.Millisecond

// A machineWatch learns from the kernel when the machine kept this test's processes waiting for a processor.
// A node that is stuck on a lock, asleep or suspended is not waiting for one.
type machineWatch struct {
	mu    sync.Mutex // guards waits
	waits []wait
}

// A wait is how long one thread was ready to run and did not, as learned at some time.
type wait struct {
	thread     string
	at, length time.Duration
}

// watchMachine watches until the test ends, on the clock that now reads.
func watchMachine(t *testing.T, now func() time.Duration) *machineWatch {
	w := new(machineWatch)
	go func() {
		for before := runDelays(); t.Context().Err() == nil; {
			due := now() + watchInterval
			time.Sleep(watchInterval)
			// A virtual machine that is paused as a whole shows only in how late we wake.
			late, delays := now()-due, runDelays()
			w.mu.Lock()
			w.waits = append(w.waits, wait{"the test", now(), late})
			for thread, delay := range delays {
				w.waits = append(w.waits, wait{thread, now(), delay - before[thread]})
			}
			w.mu.Unlock()
			before = delays
		}
	}()
	return w
}

// runDelays returns how long each thread of each child process has waited for a processor. It is empty but on Linux.
func runDelays() map[string]time.Duration {
	delays := map[string]time.Duration{}
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list) // threads and processes come and go
		for child := range strings.FieldsSeq(string(children)) {
			threads, _ := filepath.Glob("/proc/" + child + "/task/*/schedstat")
			for _, thread := range threads {
				var running, waiting time.Duration
				stat, _ := os.ReadFile(thread)
				if _, err := fmt.Sscanf(string(stat), "%d %d", &running, &waiting); err == nil {
					delays[thread] = waiting
				}
			}
		}
	}
	return delays
}

// longestWait is the most that any one thread waited during a span. The kernel counts a wait when it ends.
func (w *machineWatch) longestWait(during span) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	totals := map[string]time.Duration{"": 0}
	for _, wait := range w.waits {
		if wait.at >= during.from && wait.at <= during.to+2*watchInterval {
			totals[wait.thread] += wait.length
		}
	}
	return slices.Max(slices.Collect(maps.Values(totals)))
}
