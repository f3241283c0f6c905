//go:build linux

// Package load drives a RESP server with rate-limit calls and checks every reply.
//
// It must cost less per call than the server it measures, so one goroutine serves all connections
// from an epoll loop, stamps calls out of a template, and allocates nothing per call.
//
// A closed loop sends a pipeline on each connection and waits for all of it before the next. An open
// loop makes call i due at i/Rate whatever the server does, sends what is due each millisecond, and
// counts latency from the due time, so a stall shows in every call that it delayed.
//
// Every call sent is accounted for: Run returns only when each has had a reply of the right form,
// or with an error.
package load

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"
)

// patience bounds the wait for a connection or a reply.
const patience = 30 * time.Second

// Config says what to send and how.
type Config struct {
	Addr    string
	Cluster bool        // send each call to the owner that CLUSTER SLOTS names
	TLS     *tls.Config // nil for plain TCP

	Command Command
	Keys    uint64 // ids run from 0 to Keys-1
	Order   Order

	Conns    int // closed loop: connections, spread over the nodes
	Pipeline int // closed loop: calls in flight on each
	Rate     int // calls a second in an open loop, on one connection a node; 0 for a closed loop
}

// A Span ends a run at whichever of its set bounds comes first. With neither, the context ends it.
type Span struct {
	Duration time.Duration
	Calls    int64
}

// A Result counts the replies of one run.
type Result struct {
	Admitted, Denied int64
	Errors           int64 // error replies
	FirstError       string
	Resent           int64 // calls sent again to another node after their connection broke
	Elapsed          time.Duration

	latencyUs *hdrhistogram.Histogram
	numbers   [maxNumbers]int64 // room to parse a reply
}

// Decisions counts the calls that were admitted or denied.
func (r *Result) Decisions() int64 { return r.Admitted + r.Denied }

// Latency gives a percentile of the time from when a call was due until its reply; 100 is the longest.
func (r *Result) Latency(percentile float64) time.Duration {
	return time.Duration(r.latencyUs.ValueAtPercentile(percentile)) * time.Microsecond
}

// A Generator keeps its connections and its place in the keys from run to run. It serves one goroutine.
type Generator struct {
	config   Config
	template template
	draw     func() uint64
	routes   *routes // nil outside a cluster

	epoll  int
	ticker int // a timerfd, which runs only in an open loop
	events []unix.EpollEvent
	links  map[int32]*link  // by descriptor
	byAddr map[string]*link // the open loop's link to each node

	// The state of the current run.
	span     Span
	start    time.Time
	sent     int64
	inFlight int
	result   *Result
}

// Dial opens the connections, so that no run pays for handshakes.
func Dial(config Config) (*Generator, error) {
	if config.Keys < 1 || config.Rate < 1 && (config.Conns < 1 || config.Pipeline < 1) {
		return nil, errors.New("load needs keys, and either a rate or connections and a pipeline")
	}
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll: %w", err)
	}
	g := &Generator{
		config:   config,
		template: compile(config.Command),
		draw:     config.Order.ids(config.Keys),
		epoll:    epoll,
		events:   make([]unix.EpollEvent, 256),
		links:    map[int32]*link{},
		byAddr:   map[string]*link{},
	}
	if err := errors.Join(g.startTicker(), g.connectAll()); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Close ends the connections.
func (g *Generator) Close() {
	for _, l := range g.links {
		g.disconnect(l)
	}
	if g.routes != nil {
		g.routes.stop()
	}
	_ = unix.Close(g.ticker)
	_ = unix.Close(g.epoll)
}

// Run sends calls until the span or the context ends, then waits for their replies.
// After an error the generator is good only for Close.
func (g *Generator) Run(ctx context.Context, span Span) (*Result, error) {
	if span.Duration == 0 {
		span.Duration = math.MaxInt64
	}
	if span.Calls == 0 {
		span.Calls = math.MaxInt64
	}
	g.result = &Result{latencyUs: hdrhistogram.New(1, 2*patience.Microseconds(), 3)}
	g.span, g.start, g.sent = span, time.Now(), 0
	if err := g.loop(ctx); err != nil {
		return nil, err
	}
	g.result.Elapsed = g.now()
	return g.result, nil
}

func (g *Generator) now() time.Duration { return time.Since(g.start) }
