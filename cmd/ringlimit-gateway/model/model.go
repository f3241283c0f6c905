// Package model meters calls to the model APIs of OpenAI, Anthropic and Gemini, and to servers that imitate them.
//
// A Meter reads a request into a Call, which knows its model and the most that it should cost. The Call then carries the
// request upstream and watches the response go by, and tells what it did cost.
//
// The path decides how a request is read, and the names of its fields how usage is, so one server may speak all three.
// A route's API decides only the shape of errors. The package knows nothing of the store.
package model

import (
	"errors"

	"golang.org/x/sync/semaphore"
)

const (
	// MaxBodyBytes bounds a request, an event of a stream, and a string in a response.
	MaxBodyBytes = 32 << 20
	// freeBytes of a buffer are not counted, so that ordinary calls go on when the memory is full.
	freeBytes = 64 << 10
)

var errNoRoom = errors.New("no memory is left for it")

// Usage is a call's tokens. No token is in two of them.
type Usage struct{ Input, Cached, Output int64 }

// Total is the sum.
func (u Usage) Total() int64 { return u.Input + u.Cached + u.Output }

// A Meter bounds the memory of all its calls. Requests and responses have half each, so that uploads cannot hide usage.
type Meter struct {
	requests, responses *semaphore.Weighted
	maxBytes            int // of one buffer
}

// NewMeter makes a Meter with that many bytes.
func NewMeter(memory int64) *Meter {
	half := memory / 2
	return &Meter{
		requests: semaphore.NewWeighted(half), responses: semaphore.NewWeighted(half),
		maxBytes: int(min(half, MaxBodyBytes)),
	}
}

// A claim is one buffer's part of a Meter's memory.
type claim struct {
	memory *semaphore.Weighted
	bytes  int64
}

// cover reports whether there is room for the buffer to have that size.
func (c *claim) cover(size int) bool {
	if more := int64(size) - freeBytes - c.bytes; more > 0 {
		if !c.memory.TryAcquire(more) {
			return false
		}
		c.bytes += more
	}
	return true
}

// grow gives buffer a capacity of at least need, and at most limit.
func (c *claim) grow(buffer []byte, need, limit int) (_ []byte, ok bool) {
	if need <= cap(buffer) {
		return buffer, true
	}
	size := min(max(need, 2*cap(buffer)), limit)
	if size < need || !c.cover(size) {
		return buffer, false
	}
	return append(make([]byte, 0, size), buffer...), true
}

func (c *claim) release() {
	if c.bytes > 0 {
		c.memory.Release(c.bytes)
		c.bytes = 0
	}
}
