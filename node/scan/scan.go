// Package scan reads the keys of a live cluster without holding its decisions up.
//
// The node that scans asks each partition's owner for small pieces, as keyed commands, so forwarding finds the owner
// and no lock is held for long. It puts the pieces together in a private copy, in which a key that was sent twice is
// there once. If the partition changes hands meanwhile, its copy starts again.
package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

const (
	// SpanPartitions is how many partitions are read side by side.
	SpanPartitions = 16
	maxScans       = 4 // at once on one node, which bounds the memory of copies
	maxRestarts    = 8 // of one partition
	workSlice      = 2 * time.Millisecond
	pause          = 250 * time.Microsecond // after each slice
)

// Errors are replies.
var (
	errMoving  = errors.New("ERR unavailable: a partition keeps changing hands; try again")
	errTooMuch = errors.New("OOM some partitions are too large for this node to copy")
)

// A Scanner is safe for concurrent use.
type Scanner struct {
	node     command.Node
	clock    *clock.Clock
	maxBytes int64
	turns    chan struct{}
	piece    *command.Command
}

// New returns a scanner whose copies take up to maxBytes for each scan.
func New(node command.Node, clock *clock.Clock, maxBytes int64) *Scanner {
	return &Scanner{node, clock, maxBytes, make(chan struct{}, maxScans), pieceCommand(NewPager())}
}

// Command returns the row that answers scans.
func (s *Scanner) Command() *command.Command { return s.piece }

// Span returns the partitions from first on that are read side by side.
func Span(first int) (partitions []int) {
	for p := first; p < min(first+SpanPartitions, ring.Partitions); p++ {
		partitions = append(partitions, p)
	}
	return partitions
}

// A Copy is the keys of one partition that passed a filter. Its shard is locked, and is the visitor's to change.
type Copy struct {
	*ringbuf.Shard
	Partition int
	Lack      Lack // of its primary, as of the last piece

	restarts int
	pacer    *pacer
}

// Keys returns the copy's keys, which stay good while its records change.
func (c *Copy) Keys() (keys []ringbuf.Key) {
	c.Each(func(r *ringbuf.Record) {
		key := *r.Key()
		names := slices.Concat(key.User, key.Service)
		key.User, key.Service = names[:len(key.User)], names[len(key.User):]
		keys = append(keys, key)
	})
	return keys
}

// Each visits every record, at a pace. visit must not add or resize entries.
func (c *Copy) Each(visit func(*ringbuf.Record)) {
	const recordsPerLook = 256
	keepGoing := func(r *ringbuf.Record) bool {
		visit(r)
		return true
	}
	for cursor := new(ringbuf.Cursor); !c.Walk(cursor, recordsPerLook, keepGoing); {
		c.Pace()
	}
}

// Pace gives way to decisions if the scan has worked for a while.
func (c *Copy) Pace() { c.pacer.pace() }

type pacer struct{ since time.Time }

func (p *pacer) pace() {
	if time.Since(p.since) > workSlice {
		time.Sleep(pause)
		p.since = time.Now()
	}
}

// Each visits a copy of each partition, in no particular order. Its own errors are replies.
func (s *Scanner) Each(ctx context.Context, partitions []int, filter Filter, visit func(*Copy) error) error {
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return fmt.Errorf("ERR %w", ctx.Err())
	}
	table, err := ringbuf.New(SpanPartitions, s.maxBytes)
	if err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	defer table.Close()
	table.SetWallStep(s.clock.StepMs())
	r := run{Scanner: s, table: table, replay: table.NewReplay(), filter: filter.append(nil), pacer: pacer{time.Now()}}
	for span := range slices.Chunk(partitions, SpanPartitions) {
		if err := r.read(ctx, span, visit); err != nil {
			return err
		}
	}
	return nil
}

// A run is one scan.
type run struct {
	*Scanner
	table  *ringbuf.Table
	replay *ringbuf.Replay
	filter []byte
	pacer  pacer
}

func (r *run) read(ctx context.Context, partitions []int, visit func(*Copy) error) error {
	copies, places := make([]Copy, len(partitions)), make([]command.Place, len(partitions))
	for i, p := range partitions {
		copies[i], places[i].Partition = Copy{Shard: r.table.Shard(i), Partition: p, pacer: &r.pacer}, p
	}
	for i, reply := range command.Walk(r.node, 0, r.piece, places, r.filter) {
		if ctx.Err() != nil {
			return fmt.Errorf("ERR %w", ctx.Err())
		}
		if err := r.take(&copies[i], &places[i], reply, visit); err != nil {
			return err
		}
	}
	return nil
}

// take adds a piece to a copy, and visits the copy if that was its last.
func (r *run) take(c *Copy, at *command.Place, reply []byte, visit func(*Copy) error) error {
	p, err := readPiece(reply)
	if err != nil {
		return err
	}
	nowMs := r.clock.NowMs()
	if p.restarted {
		if c.restarts++; c.restarts > maxRestarts {
			return errMoving
		}
		c.Lock(nowMs)
		c.Clear()
		c.Unlock()
	}
	if !r.table.HasRoomFor(p.ops) {
		return errTooMuch
	}
	if err := r.replay.Add(c.Shard, p.ops, nowMs-p.nowMs); err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	r.replay.Run(nowMs)
	r.pacer.pace()
	if at.Cursor = slices.Clone(p.cursor); len(at.Cursor) > 0 {
		return nil
	}
	c.Lack = p.lack
	c.Lock(nowMs)
	defer c.Unlock()
	defer c.Clear()
	return visit(c)
}
