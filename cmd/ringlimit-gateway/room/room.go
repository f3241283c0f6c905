// Package room bounds the memory of the bodies that the gateway holds.
//
// Memory is claimed as the bytes come, so announcing a large body holds none. The start of each buffer is free, so
// ordinary requests go on while a few large ones fill the room.
package room

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"
)

// The errors of ReadAll, beside those of the body.
var (
	ErrTooLarge = errors.New("a request's body is too large")
	ErrFull     = errors.New("the gateway holds too many large requests")
)

// A Room is memory that buffers share. It is safe for concurrent use.
type Room struct {
	shared              *semaphore.Weighted
	freeBytes, maxBytes int // of one buffer
}

// New makes a room of sharedBytes, for buffers of up to maxBytes whose first freeBytes are not counted.
func New(sharedBytes int64, freeBytes, maxBytes int) *Room {
	return &Room{semaphore.NewWeighted(sharedBytes), freeBytes, maxBytes}
}

// MaxBytes is the bound on one buffer.
func (r *Room) MaxBytes() int { return r.maxBytes }

// A Claim is one buffer's part of a Room. Its holder must call Release, even after an error.
type Claim struct {
	*Room
	bytes int64
}

// Claim returns an empty one.
func (r *Room) Claim() Claim { return Claim{Room: r} }

// Cover reports whether there is room for the buffer to have that size.
func (c *Claim) Cover(size int) bool {
	if more := int64(size-c.freeBytes-1) - c.bytes; more > 0 { // ReadAll needs one byte to see the end
		if !c.shared.TryAcquire(more) {
			return false
		}
		c.bytes += more
	}
	return true
}

// Grow gives buffer a capacity of at least need, and at most limit.
func (c *Claim) Grow(buffer []byte, need, limit int) (_ []byte, ok bool) {
	if need <= cap(buffer) {
		return buffer, true
	}
	size := min(max(need, 2*cap(buffer)), limit)
	if size < need || !c.Cover(size) {
		return buffer, false
	}
	return append(make([]byte, 0, size), buffer...), true
}

// Release gives the memory back. The claim can then serve another buffer.
func (c *Claim) Release() {
	if c.bytes > 0 {
		c.shared.Release(c.bytes)
		c.bytes = 0
	}
}

// ReadAll reads a body of some length, which is -1 if it is not known. With an error it returns what it has read.
func (c *Claim) ReadAll(body io.Reader, length int64) (held []byte, _ error) {
	limit := c.maxBytes + 1 // the last byte is room to see the end
	if length > int64(c.maxBytes) {
		return nil, c.tooLarge()
	} else if length > 0 {
		limit = int(length) + 1
	}
	for {
		var ok bool
		if held, ok = c.Grow(held, max(len(held)+1, min(limit, c.freeBytes+1)), limit); !ok {
			return held, ErrFull
		}
		n, err := body.Read(held[len(held):cap(held)])
		held = held[:len(held)+n]
		switch {
		case len(held) == limit:
			return held, c.tooLarge()
		case errors.Is(err, io.EOF):
			return held, nil
		case err != nil:
			return held, err
		}
	}
}

func (r *Room) tooLarge() error {
	return fmt.Errorf("%w: it has at most %d bytes on this route", ErrTooLarge, r.maxBytes)
}
