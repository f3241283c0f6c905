package script

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"time"
)

// Work is counted in steps. An instruction is one, and so is each stepTime or stepBytes where those come to more.
const (
	stepTime  = 100 * time.Nanosecond
	stepBytes = 128
	// maxSteps is the most for one script: about 20 ms, or 25 MB allocated. A limiter's script takes about 100.
	maxSteps = 200_000
	// lapSteps is how often time and memory are read. A script that ends within one lap never pays for that, and is never stopped.
	lapSteps = 256
	// maxLapSteps keeps a pause of the process, or another goroutine's allocations, from ending a script on their own.
	maxLapSteps = maxSteps / 4
	// maxHoldSteps is shared by the scripts that run under one hold of a shard's lock, which replication waits for.
	maxHoldSteps = 5 * maxSteps
)

var (
	errSpent     = fmt.Errorf("the script passed its limit of %d steps, which also count its time and memory", maxSteps)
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
	m.limit, m.steps, m.lap, m.err = min(limit, maxSteps), 0, 0, nil
}

func (m *meter) Done() <-chan struct{} {
	if m.lap++; m.lap >= lapSteps && !m.endLap() {
		return closed
	}
	return nil
}

func (m *meter) Err() error { return m.err }

// endLap reports whether the script may go on. Once it has said no it always does, so pcall cannot catch that.
func (m *meter) endLap() bool {
	if m.err != nil {
		return false
	}
	m.allocated[0].Name = "/gc/heap/allocs:bytes"
	metrics.Read(m.allocated[:])
	now, allocated := time.Now(), m.allocated[0].Value.Uint64()
	if m.steps > 0 {
		measured := max(int(now.Sub(m.lapStart)/stepTime), int((allocated-m.lapBytes)/stepBytes))
		m.lap = max(m.lap, min(measured, maxLapSteps))
	}
	if m.steps += m.lap; m.steps <= m.limit {
		m.lap, m.lapStart, m.lapBytes = 0, now, allocated
		return true
	}
	if m.err = errSpent; m.limit < maxSteps {
		m.err = errHoldSpent
	}
	m.lap = lapSteps
	return false
}

// charge counts work done outside the interpreter, and ends the script if that was too much.
func (r *runner) charge(steps int) {
	if r.meter.lap += steps; r.meter.lap >= lapSteps && !r.meter.endLap() {
		r.RaiseError("%s", r.meter.err)
	}
}

// reserve is called before a string of that size is made.
func (r *runner) reserve(bytes int) {
	r.limitString(bytes)
	r.charge(bytes / stepBytes)
}

func (r *runner) limitString(bytes int) {
	if bytes > maxStringBytes {
		r.RaiseError("a string can have at most %d bytes in a script", maxStringBytes)
	}
}
