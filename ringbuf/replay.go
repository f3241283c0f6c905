package ringbuf

import (
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

// replayGroup is how many ops are fetched into the cache together.
const replayGroup = 64

// A Replay applies ops from another table to this one. It gathers them first, so that their cache misses overlap.
// It journals nothing.
type Replay struct {
	table  *Table
	queue  []queued
	warmer Warmer
	record Record
}

type queued struct {
	op    op.Op
	key   Key
	shard *Shard
}

// NewReplay returns an empty Replay. It is for one goroutine at a time.
func (t *Table) NewReplay() *Replay { return &Replay{table: t} }

// Add checks a list of ops and queues all of it, or none, for a shard. shiftMs turns the writer's times into ours.
// The bytes must stay unchanged until Run.
func (p *Replay) Add(shard *Shard, ops []byte, shiftMs int64) error {
	before := len(p.queue)
	for list := op.NewReader(ops); list.More(); {
		p.queue = slices.Grow(p.queue, 1)[:len(p.queue)+1]
		q := &p.queue[len(p.queue)-1]
		o := &q.op
		if !readOp(&list, o) {
			p.queue = p.queue[:before]
			return op.ErrMalformed
		}
		q.shard = shard
		q.key.Set(p.table, Kind(o.Kind), o.User, o.Service)
		if o.DeadlineMs != Never {
			o.DeadlineMs = min(max(o.DeadlineMs+shiftMs, 0), Never-1)
		}
	}
	return nil
}

// readOp reads the next op in today's form, and reports whether a table could have written it.
func readOp(list *op.Reader, o *op.Op) bool {
	if list.Next(o) != nil {
		return false
	}
	if upgrade := types[o.Type].Upgrade; upgrade != nil {
		upgrade(o)
	}
	return valid(o)
}

func valid(o *op.Op) bool {
	t := &types[o.Type]
	switch {
	case o.Action == op.History || o.Action == op.Flush:
		var h History
		return h.read(o.Body) == nil
	case o.Action == op.Evicted:
		_, err := readGap(o.Body)
		return err == nil
	case o.Kind >= kinds || t.Valid == nil:
		return false
	case o.Action == op.Delete || o.Action == op.Raise:
		return true
	case o.Mark && !t.Parted:
		return o.Action == op.Put
	}
	return t.Valid(o)
}

// Run applies what is queued. The caller holds no shard's lock.
func (p *Replay) Run(nowMs int64) {
	for group := range slices.Chunk(p.queue, replayGroup) {
		p.table.MakeRoom(nowMs)
		for i := range group {
			p.warmer.Add(group[i].shard, &group[i].key)
		}
		p.warmer.Run()
		for i := 0; i < len(group); {
			s := group[i].shard
			s.Lock(nowMs)
			for ; i < len(group) && group[i].shard == s; i++ {
				p.apply(&group[i])
			}
			s.Unlock()
		}
	}
	p.queue = p.queue[:0]
}

func (p *Replay) apply(q *queued) {
	s, o := q.shard, &q.op
	if o.Fresh {
		s.history.see(o.Dot)
	}
	switch o.Action {
	case op.Flush:
		s.dropRecords()
		fallthrough
	case op.History:
		_ = s.history.read(o.Body) // Add has checked it
	case op.Evicted:
		evicted, _ := readGap(o.Body)
		s.widenGap(evicted)
	default:
		p.record = s.Open(&q.key)
		p.record.apply(o)
	}
}

func (r *Record) apply(o *op.Op) {
	switch {
	case o.Action == op.Raise:
		if e := r.Part(o.Type, o.ID, o.Dot.Origin); e != nil {
			e.SetWorth(Worth(o.Worth))
		}
	case o.Action == op.Delete || o.DeadlineMs <= r.Now() && (o.Mark || !types[o.Type].Revives):
		if e := r.Part(o.Type, o.ID, o.Dot.Origin); e != nil {
			r.removePart(e, o.Dot.Origin)
		}
	case o.Mark && !types[o.Type].Parted:
		if e := r.Part(o.Type, o.ID, o.Dot.Origin); e != nil {
			r.removeIfLarge(e)
		}
		r.Accept(o, 0, 0)
	default:
		types[o.Type].Apply(r, o)
	}
}
