// Package link is the connection between two nodes: authenticated, encrypted, ordered frames with heartbeats.
//
// A frame is a 4-byte little-endian length, a kind byte and a payload. The first in each direction is a Hello.
package link

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/replication/rawio"
)

const (
	// MaxFrameBytes bounds a payload.
	MaxFrameBytes = 16 << 20
	// maxQueuedBytes is how much may wait for a slow peer before the link is closed.
	maxQueuedBytes  = 64 << 20
	keptBufferBytes = 2 << 20
	headerBytes     = 5

	kindHeartbeat = 0
	kindHello     = 1
	// FirstKind is the lowest kind that is the caller's to use.
	FirstKind = 2
)

var errBacklog = errors.New("the peer is not taking what is sent to it")

// Timing says how silence is noticed.
type Timing struct {
	Heartbeat time.Duration // the longest that a link is left silent
	Timeout   time.Duration // the silence after which Read fails
}

// A Link can be sent to from any goroutine, and read from one.
type Link struct {
	Greetings
	raw     net.Conn
	patient patientConn
	conn    *tls.Conn
	reader  *bufio.Reader
	frame   []byte
	wake    chan struct{}
	done    chan struct{}

	mu     sync.Mutex // guards the rest
	queue  []byte
	err    error
	source source
}

// Open makes a link of a connection, which it closes on failure. dialed says which end this is.
func Open(ctx context.Context, raw net.Conn, config *tls.Config, dialed bool, self Hello, timing Timing) (*Link, error) {
	l := &Link{raw: raw, wake: make(chan struct{}, 1), done: make(chan struct{})}
	l.patient = patientConn{Conn: rawio.Wrap(raw), timeout: timing.Timeout}
	if dialed {
		l.conn = tls.Client(&l.patient, config)
	} else {
		l.conn = tls.Server(&l.patient, config)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*timing.Timeout)
	defer cancel()
	if err := l.conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, explain(err)
	}
	l.reader = bufio.NewReaderSize(l.conn, 16<<10)
	if err := l.greet(self, timing.Timeout); err != nil {
		l.Close(err)
		return nil, explain(err)
	}
	go l.write(timing.Heartbeat)
	return l, nil
}

// A patientConn fails a read only after a stretch of silence, however long a frame takes to come.
type patientConn struct {
	net.Conn
	timeout time.Duration
}

func (c *patientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// SetTimeout replaces that of the link's Timing. It is for the goroutine that reads.
func (l *Link) SetTimeout(timeout time.Duration) { l.patient.timeout = timeout }

// Read returns the next frame, which is good until the next Read.
func (l *Link) Read() (kind byte, payload []byte, err error) {
	for kind == kindHeartbeat {
		header, err := l.reader.Peek(headerBytes)
		if err != nil {
			return 0, nil, err
		}
		size := int(binary.LittleEndian.Uint32(header))
		if kind = header[4]; size > MaxFrameBytes {
			return 0, nil, fmt.Errorf("malformed message: a frame of %d bytes", size)
		}
		if cap(l.frame) > keptBufferBytes {
			l.frame = nil
		}
		l.frame = slices.Grow(l.frame[:0], headerBytes+size)[:headerBytes+size]
		if _, err := io.ReadFull(l.reader, l.frame); err != nil {
			return 0, nil, err
		}
	}
	return kind, l.frame[headerBytes:], nil
}

// Close ends the link at once, dropping what is queued. The first reason given is kept.
func (l *Link) Close(reason error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err, l.queue = reason, nil
		close(l.done)
		_ = l.raw.Close()
	}
}

// Done is closed with the link.
func (l *Link) Done() <-chan struct{} { return l.done }

// Err is why the link closed, or nil.
func (l *Link) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}
