package model

import (
	"errors"
	"io"
	"iter"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/room"
)

// A document scans a JSON body: one message, or an array of them as Gemini streams without alt=sse. It holds only the
// string that it is in. The walker pulls its input, so it runs as a coroutine that each piece resumes.
type document struct {
	tally *tally
	claim room.Claim

	piece  []byte // that the walker has yet to take
	taken  int64
	wait   func(struct{}) bool
	resume func() (struct{}, bool)
	stop   func()
}

func newDocument(t *tally, m *Meter) *document {
	d := &document{tally: t, claim: m.responses.Claim()}
	d.resume, d.stop = iter.Pull(d.walk)
	return d
}

func (d *document) walk(wait func(struct{}) bool) {
	t := d.tally
	d.wait = wait
	t.reset(d)
	for t.err == nil && !t.wasted {
		if kind := t.peek(); kind == '[' || kind == ']' {
			t.bracket()
		} else {
			t.readMessage()
		}
	}
	t.blind = t.err != nil && !errors.Is(t.err, io.EOF) && !errors.Is(t.err, io.ErrUnexpectedEOF)
	t.walker = walker{}
	d.claim.Release()
}

// Read is the walker's. Its buffer is p, and what it has taken and not yet used.
func (d *document) Read(p []byte) (int, error) {
	unused := int(d.taken - d.tally.InputOffset())
	if unused > d.claim.MaxBytes() || !d.claim.Cover(unused+len(p)) {
		return 0, room.ErrFull
	}
	for len(d.piece) == 0 {
		if !d.wait(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, d.piece)
	d.piece = d.piece[n:]
	d.taken += int64(n)
	return n, nil
}

func (d *document) scan(p []byte) []byte {
	d.piece = p
	d.resume()
	return p
}

func (d *document) end() []byte {
	d.stop()
	return nil
}
