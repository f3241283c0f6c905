package interp

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
)

// Work is counted in steps, of which an instruction is one. Each step also allows StepBytes of allocation and stepTime of
// the processor. Time is there for the few instructions that can be slow, such as comparing long strings, so it is
// about ten times what a step needs. Time for which the machine did not run the script is not counted.
const (
	stepTime  = 500 * time.Nanosecond
	StepBytes = 80
	// MaxSteps is the most for a script that has earned none: about 25 ms, or 40 MB. A limiter's script takes about 100,
	// and one that makes a list of 100,000 hits before it stores them takes most of this.
	MaxSteps = 500_000
	// These are earned for each item that a command returns or adds to a collection: enough to go through them one by one.
	itemSteps = 32
	itemBytes = 1 << 10
	itemTime  = 6 * time.Microsecond
	// textPerItem is how many bytes of a string that the script is given earn as much as an item.
	textPerItem = 256
	// lapSteps is how often time and memory are read. A script that ends within one lap never pays for that, and is never stopped.
	lapSteps = 256
	// lapTextBytes shortens the laps of a script that has a long string, since one step can read or copy all of it.
	lapTextBytes = 16 << 20
	// maxLapSteps keeps one long turn at collecting garbage, or a pause of a virtual machine, from ending a script.
	maxLapSteps = MaxSteps / 4
	// Go counts the allocations of the whole process. Any above this rate were those of other threads.
	maxBytesPerNs = 8
)

var (
	errSpent = fmt.Errorf("the script passed its limit of %d steps and %d more for each item that it read or added, "+
		"which also count its time and memory",
		MaxSteps, itemSteps)
	errHoldSpent = errors.New("the script was stopped, as the scripts just before it on these keys ran too long")
)

// Clock is how long the processor has run the calling thread. Tests replace it, so as not to depend on its speed.
var Clock = threadTime

// A meter is the interpreter's context. gopher-lua calls Done before every instruction, which is its only hook.
type meter struct {
	context.Context
	limit          command.ScriptWork
	items, surplus int           // that have earned, and that came after those
	steps, bytes   int           // up to the last lap
	took           time.Duration // likewise
	lap            int           // steps since then
	lapEnd         int           // lapSteps, or fewer
	err            error

	timing    bool // the goroutine is tied to its thread, whose clock lapStart is from
	lapStart  time.Duration
	lapBytes  uint64
	allocated [1]metrics.Sample
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (m *meter) start(limit command.ScriptWork) {
	m.limit = command.ScriptWork{Steps: min(limit.Steps, MaxSteps), Items: max(limit.Items, 0)}
	m.items, m.surplus, m.steps, m.bytes, m.took, m.lap, m.err = 0, 0, 0, 0, 0, 0, nil
	m.lapEnd = lapSteps
}

// noteString is told of each string that may be longer than any so far.
func (m *meter) noteString(bytes int) {
	if bytes*m.lapEnd > lapTextBytes {
		m.lapEnd = lapTextBytes / bytes
	}
}

// receive allows the work of using a string that the script is given.
func (m *meter) receive(bytes int) {
	m.noteString(bytes)
	m.items = min(m.items+bytes/textPerItem, m.limit.Items)
}

// stopTiming leaves time and memory out of the count until the next lap.
func (m *meter) stopTiming() {
	if m.timing {
		m.timing = false
		runtime.UnlockOSThread()
	}
}

func (m *meter) Done() <-chan struct{} {
	if m.lap++; m.lap >= m.lapEnd && !m.endLap() {
		return closed
	}
	return nil
}

func (m *meter) Err() error { return m.err }

func (m *meter) allocatedBytes() uint64 {
	m.allocated[0].Name = "/gc/heap/allocs:bytes"
	metrics.Read(m.allocated[:])
	return m.allocated[0].Value.Uint64()
}

// measure returns the time and memory of the lap, and starts the next.
func (m *meter) measure() (took time.Duration, bytes int) {
	if !m.timing {
		runtime.LockOSThread()
	}
	allocated, now := m.allocatedBytes(), Clock()
	if m.timing {
		took = now - m.lapStart
		bytes = int(min(allocated-m.lapBytes, uint64(took)*maxBytesPerNs))
	}
	m.timing, m.lapStart, m.lapBytes = true, now, allocated
	return took, bytes
}

// unearned is the work so far that items have not paid for.
func (m *meter) unearned() int {
	overtime := m.took - time.Duration(m.items)*itemTime
	return max(m.steps-m.items*itemSteps, (m.bytes-m.items*itemBytes)/StepBytes, int(overtime/stepTime), m.surplus)
}

// endLap reports whether the script may go on. Once it has said no it always does, so pcall cannot catch that.
func (m *meter) endLap() bool {
	if m.err != nil {
		return false
	}
	took, bytes := m.measure()
	m.steps += m.lap
	m.took += min(took, maxLapSteps*stepTime)
	m.bytes += min(bytes, maxLapSteps*StepBytes+m.items*itemBytes/4)
	if m.unearned() <= m.limit.Steps {
		m.lap = 0
		return true
	}
	if m.err = errSpent; m.limit.Steps < MaxSteps {
		m.err = errHoldSpent
	}
	m.lap = lapSteps
	return false
}

// Charge counts work done outside the interpreter, and ends the script if that was too much.
func (vm *Machine) Charge(steps int) {
	if vm.meter.lap += steps; vm.meter.lap >= vm.meter.lapEnd && !vm.meter.endLap() {
		vm.RaiseError("%s", vm.meter.err)
	}
}

// Earn allows the work of going through items that the script is about to be given, or has stored.
// An item past those that can earn is a step, so a loop that reads long lists ends before it has built many.
func (vm *Machine) Earn(items int) {
	vm.limitList(items)
	earning := min(items, vm.meter.limit.Items-vm.meter.items)
	vm.meter.items += earning
	vm.meter.surplus += items - earning
	vm.Charge(items - earning)
}

// Receive is called before the script is given a string.
func (vm *Machine) Receive(bytes int) { vm.meter.receive(bytes) }

// Unmetered runs something that waits, and leaves its time and memory out of the count.
func (vm *Machine) Unmetered(wait func()) {
	vm.meter.stopTiming()
	wait()
}

// reserve is called before a string of that size is made.
func (vm *Machine) reserve(bytes int) {
	vm.LimitString(bytes)
	vm.Charge(bytes / StepBytes)
}

// LimitString ends a script that would make too long a string.
func (vm *Machine) LimitString(bytes int) {
	if bytes > MaxStringBytes {
		vm.RaiseError("a string can have at most %d bytes in a script", MaxStringBytes)
	}
	vm.meter.noteString(bytes)
}
