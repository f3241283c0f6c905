package ringbuf

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// Some counts are shared with tables that decide on their own, as those of other regions do. Only parts are shared:
// they are sent whole, and merged as any other copy's would be.

// maxChangeBytes bounds the list of a shard's changed parts, and maxChangeOpBytes their export.
const (
	maxChangeBytes   = 512 << 10
	maxChangeOpBytes = 4 << 20
	// maxWarmedParts is how many of a list's records are fetched into the cache together, before any is opened.
	maxWarmedParts = 1024
)

// A Scope says which keys are shared. It is never changed.
type Scope struct {
	Counted  bool     // all of that kind
	Policies []string // those of kind Policy whose Service is one of these, or starts with one that ends in a colon
	// Counts has a digest of the counts that each policy's rules use, by its name. Tables that share must agree on them.
	Counts map[string]uint64
}

func (c *Scope) has(key *Key) bool {
	if key.Kind != Policy {
		return key.Kind == Counted && c.Counted
	}
	return slices.ContainsFunc(c.Policies, func(prefix string) bool {
		service := key.Service
		if strings.HasSuffix(prefix, ":") {
			service = service[:min(len(service), len(prefix))]
		}
		return string(service) == prefix
	})
}

// sharing is what a shard with a scope keeps.
type sharing struct {
	scope   *Scope
	changes []byte // for each part: origin, kind, type, id, user, service
	lost    bool   // changes was full
	muted   bool
	// Most lists are short, and their hashes are all in few, which spares them the cache misses of a map.
	fewCount uint8
	few      [11]uint64
	more     map[uint64]struct{}
}

// mark notes the hash of a part, and reports whether it is new.
func (sh *sharing) mark(hash uint64) bool {
	if slices.Contains(sh.few[:sh.fewCount], hash) {
		return false
	}
	if int(sh.fewCount) < len(sh.few) {
		sh.few[sh.fewCount] = hash
		sh.fewCount++
		return true
	}
	_, listed := sh.more[hash]
	if !listed && !sh.lost {
		sh.more[hash] = struct{}{}
	}
	return !listed
}

// Share makes the shard list the parts that change in a scope. nil ends that.
func (s *Shard) Share(scope *Scope) {
	s.sharing, s.shares = nil, scope != nil
	if scope != nil {
		s.sharing = &sharing{scope: scope, more: map[uint64]struct{}{}}
	}
}

func (r *Record) inScope() bool { return r.shard.shares && r.shard.sharing.scope.has(r.key) }

// isShared leaves out a count that only callers' own limits have charged.
func (r *Record) isShared(e *Entry) bool {
	t := &types[e.Type()]
	return t.Parted && t.ByRule(*r, e)
}

// listChange lists a part once, however often it changes.
func (r *Record) listChange(e *Entry) {
	sh := r.shard.sharing
	if sh.muted || !types[e.Type()].Parted || !sh.scope.has(r.key) {
		return
	}
	origin := r.Dot(e).Origin
	name := uint64(e.id)<<16 | uint64(e.Type())<<8 | uint64(r.key.Kind)
	hash := r.key.hash ^ bits.RotateLeft64(origin, 7) ^ name // the first is seeded, so no client can cause a collision
	if !sh.mark(hash) {
		return
	}
	if len(sh.changes) >= maxChangeBytes {
		sh.lost = true
		return
	}
	sh.changes = wire.Append(sh.changes, origin, uint64(r.key.Kind), uint64(e.Type()), uint64(e.id))
	sh.changes = wire.AppendBytes(wire.AppendBytes(sh.changes, r.key.User), r.key.Service)
}

// A putWriter appends whole entries to a list of ops.
type putWriter struct {
	list   []byte
	writer op.Writer
	op     op.Op
}

func (w *putWriter) add(r *Record, e *Entry) { r.eachPut(e, &w.op, w.write) }

// addPart adds only one origin's part.
func (w *putWriter) addPart(r *Record, e *Entry, origin uint64) {
	r.eachPut(e, &w.op, func() {
		if w.op.Dot.Origin == origin {
			w.write()
		}
	})
}

func (w *putWriter) write() { w.list = w.writer.Append(w.list, &w.op) }

// ExportChanges returns, in buffer's memory, puts for the shared parts that have changed since the last call.
// If there were too many, whole is false, and only ExportShared makes up for them.
func (s *Shard) ExportChanges(buffer []byte, warmer *Warmer) (ops []byte, whole bool) {
	sh := s.sharing
	if sh == nil || len(sh.changes) == 0 {
		return buffer[:0], true
	}
	w := putWriter{list: buffer[:0]}
	var key Key
	var r Record
	fields := wire.NewReader(sh.changes)
	for ahead, n := fields, 0; ahead.More() && n < maxWarmedParts; n++ {
		s.readChange(&ahead, &key)
		warmer.Add(s, &key)
	}
	warmer.Run()
	for fields.More() && len(w.list) < maxChangeOpBytes {
		t, id, origin := s.readChange(&fields, &key)
		r = s.Open(&key)
		if e := r.Part(t, id, origin); e != nil && r.isShared(e) {
			w.addPart(&r, e, origin)
		}
	}
	whole = !sh.lost && !fields.More()
	if len(sh.changes) > 4*keptJournalBytes {
		s.Share(sh.scope)
	} else {
		if int(sh.fewCount) == len(sh.few) {
			clear(sh.more)
		}
		sh.changes, sh.fewCount = sh.changes[:0], 0
	}
	return w.list, whole
}

func (s *Shard) readChange(fields *wire.Reader, key *Key) (t op.Type, id uint32, origin uint64) {
	origin, kind, t, id := fields.Uint(), Kind(fields.Uint()), op.Type(fields.Uint()), uint32(fields.Uint())
	key.Set(s.table, kind, fields.Bytes(), fields.Bytes())
	return t, id, origin
}

// ExportShared returns, in buffer's memory, puts for the shared parts of up to maxRecords records after c.
func (s *Shard) ExportShared(buffer []byte, c *Cursor, maxRecords int) (ops []byte, done bool) {
	w := putWriter{list: buffer[:0]}
	done = s.sharing == nil || s.Walk(c, maxRecords, func(r *Record) bool {
		if r.inScope() {
			for e := range r.Entries() {
				if r.isShared(e) {
					w.add(r, e)
				}
			}
		}
		return len(w.list) < maxChangeOpBytes/16
	})
	return w.list, done
}

// MergeShared merges the parts that another table has shared, if they are in this shard's scope too. shiftMs turns their
// times into ours. What that changes is journaled, and with passOn it is listed as a change too.
func (s *Shard) MergeShared(ops []byte, shiftMs int64, passOn bool, warmer *Warmer) error {
	if s.sharing == nil {
		return nil
	}
	s.sharing.muted = !passOn
	defer func() { s.sharing.muted = false }()
	var o op.Op
	var key Key
	var r Record
	for ahead, n := op.NewReader(ops), 0; n < maxWarmedParts && ahead.Next(&o) == nil; n++ {
		key.Set(s.table, Kind(o.Kind), o.User, o.Service)
		warmer.Add(s, &key)
	}
	warmer.Run()
	for list := op.NewReader(ops); list.More(); {
		if !readOp(&list, &o) || o.Action != op.Put || !types[o.Type].Parted {
			return op.ErrMalformed
		}
		key.Set(s.table, Kind(o.Kind), o.User, o.Service)
		o.DeadlineMs = min(o.DeadlineMs+shiftMs, Never-1)
		if o.DeadlineMs > s.now && s.sharing.scope.has(&key) {
			r = s.Open(&key)
			r.followAlias(&o)
			r.merge(&o, nil)
		}
	}
	return nil
}
