package interp

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"time"
)

// Work is counted in steps. An instruction is one, and so is each stepTime or StepBytes where those come to more.
const (
	stepTime  = 100 * time.Nanosecond
	StepBytes = 128
	// MaxSteps is the most for one script: about 20 ms, or 25 MB allocated. A limiter's script takes about 100.
	MaxSteps = 200_000
	// lapSteps is how often time and memory are read. A script that ends within one lap never pays for that, and is never stopped.
	lapSteps = 256
	// maxLapSteps keeps a pause of the process, or another goroutine's allocations, from ending a script on their own.
	maxLapSteps = MaxSteps / 4
)

var (
	errSpent     = fmt.Errorf("the script passed its limit of %d steps, which also count its time and memory", MaxSteps)
	errHoldSpent = errors.New("the script was stopped, as the scripts just before it on these keys ran too long")
)

// A meter is the interpreter's context. gopher-lua calls Done before every instruction, which is its only hook.
type meter struct {
	context.Context
	limit, steps int // steps is up to the last lap
	lap          int // steps since then
	lapStart     time.Time
	lapBytes     uint64
	allocated    [1]metrics.Sample
	err          error
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (m *meter) start(limit int) {
	m.limit, m.steps, m.lap, m.err = min(limit, MaxSteps), 0, 0, nil
}

func (m *meter) Done() <-chan struct{} {
	if m.lap++; m.lap >= lapSteps && !m.endLap() {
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

// endLap reports whether the script may go on. Once it has said no it always does, so pcall cannot catch that.
func (m *meter) endLap() bool {
	if m.err != nil {
		return false
	}
	now, allocated := time.Now(), m.allocatedBytes()
	if m.steps > 0 {
		measured := max(int(now.Sub(m.lapStart)/stepTime), int((allocated-m.lapBytes)/StepBytes))
		m.lap = max(m.lap, min(measured, maxLapSteps))
	}
	if m.steps += m.lap; m.steps <= m.limit {
		m.lap, m.lapStart, m.lapBytes = 0, now, allocated
		return true
	}
	if m.err = errSpent; m.limit < MaxSteps {
		m.err = errHoldSpent
	}
	m.lap = lapSteps
	return false
}

// Charge counts work done outside the interpreter, and ends the script if that was too much.
func (vm *Machine) Charge(steps int) {
	if vm.meter.lap += steps; vm.meter.lap >= lapSteps && !vm.meter.endLap() {
		vm.RaiseError("%s", vm.meter.err)
	}
}

// Unmetered runs something that waits, and leaves its time and memory out of the count.
func (vm *Machine) Unmetered(wait func()) {
	wait()
	vm.meter.lapStart, vm.meter.lapBytes = time.Now(), vm.meter.allocatedBytes()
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
}
