// Package model meters calls to the model APIs of OpenAI, Anthropic and Gemini, and to servers that imitate them.
//
// A Meter reads a request into a Call, which knows its model and the most that it should cost. The Call then carries the
// request upstream and watches the response go by, and tells what it did cost.
//
// The path decides how a request is read, and the names of its fields how usage is, so one server may speak all three.
// A route's API decides only the shape of errors. The package knows nothing of the store.
package model

import (
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/room"
)

const (
	// MaxBodyBytes bounds a request, an event of a stream, and a string in a response.
	MaxBodyBytes = 32 << 20
	// freeBytes of a buffer are not counted, so that ordinary calls go on when the memory is full.
	freeBytes = 64 << 10
)

// Usage is a call's tokens. No token is in two of them.
type Usage struct{ Input, Cached, Output int64 }

// Total is the sum.
func (u Usage) Total() int64 { return u.Input + u.Cached + u.Output }

// A Meter bounds the memory of all its calls. Requests and responses have half each, so that uploads cannot hide usage.
type Meter struct{ requests, responses *room.Room }

// NewMeter makes a Meter with that many bytes.
func NewMeter(memory int64) *Meter {
	half := memory / 2
	maxBytes := int(min(half, MaxBodyBytes))
	return &Meter{requests: room.New(half, freeBytes, maxBytes), responses: room.New(half, freeBytes, maxBytes)}
}
