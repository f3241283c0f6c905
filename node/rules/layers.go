package rules

import (
	"iter"
	"slices"
	"sync/atomic"
)

// A change rebuilds the shards that it touches, and a backend writes members, profiles and customers' rules to all of
// them. So that this does not cost the size of the table each time, a large shard takes those as a layer on top:
//
//	shard   ████████████████████████████████   all kinds of record
//	layers  ████                               all but overrides; each layer hides what lies under it
//	        █
//
// A layer that is not much smaller than the one under it is merged into that, so a record is copied only a few times
// for each of the few layers. A layer also keeps unstamped deletions, which the shard's own records do not.
//
// Layers earn their place in BenchmarkWrite: one more rule takes 24 µs with them. Without, it takes 200 µs among
// 100,000 rules and 1.8 ms among a million.
const (
	layerRatio      = 8
	minLayeredBytes = 4 << 10
)

// layered leaves overrides in the shard's own records, where their ends are looked for.
func (s shape) layered() bool { return s.kind() != Override }

// erased reports whether a record stands for there being none.
func (r record) erased() bool { return r.deleted() && r.stamp() == Stamp{} }

func (s *shard) takesLayer(incoming []record) bool {
	bytes := 0
	for _, l := range s.layers {
		bytes += len(l.data)
	}
	for _, r := range incoming {
		if bytes += len(r); !r.shape().layered() {
			return false
		}
	}
	return len(s.data) >= max(minLayeredBytes, bytes*layerRatio)
}

// addLayer is merge for a shard that takesLayer. It leaves what the shard shares with older tables as they need it.
func (s *shard) addLayer(incoming []record, took func(record)) {
	var before, layer Batch
	for r := range distinct(incoming) {
		before = append(before, s.held(r)...)
	}
	after, changed := merge(before, incoming, took)
	if !changed {
		return
	}
	for old, r := range pairs(before, after) {
		if r == nil {
			layer.addDeletion(old)
			continue
		}
		layer = append(layer, r...)
		if !r.deleted() {
			subject := nameOf(r.subject()).hash
			atomic.OrUint64(s.filterWord(subject), filterBits(subject)) // an older table only looks in vain
		}
	}
	kept := len(s.layers)
	for ; kept > 0 && len(s.layers[kept-1].data) < layerRatio*len(layer); kept-- {
		layer = overlay(s.layers[kept-1].data, layer, true)
	}
	s.layers = append(slices.Clip(s.layers[:kept]), indexShard(layer))
}

func overlay(under, over Batch, keepErased bool) Batch {
	out := make(Batch, 0, len(under)+len(over))
	for old, r := range pairs(under, over) {
		if r == nil {
			r = old
		}
		if keepErased || !r.erased() {
			out = append(out, r...)
		}
	}
	return out
}

func joinLayers(layers []shard) (joined Batch) {
	for _, l := range slices.Backward(layers) {
		joined = overlay(l.data, joined, true)
	}
	return joined
}

// whole returns all the shard's records, sorted. The caller must not change them.
func (s *shard) whole() Batch {
	if len(s.layers) == 0 {
		return s.data
	}
	return overlay(s.data, joinLayers(s.layers), false)
}

// live yields the live records of some kinds, from the shard's own and then layer by layer.
func (s *shard) live(wanted []Kind, yield func(hit, record) bool) (more bool) {
	for level := range len(s.layers) + 1 {
		h := hit{shard: s}
		if level > 0 {
			h.shard = &s.layers[level-1]
		}
		for r := range h.shard.data.records() {
			if !r.deleted() && slices.Contains(wanted, r.kind()) && !hides(s.layers[level:], r) && !yield(h, r) {
				return false
			}
			h.at += uint32(len(r))
		}
	}
	return true
}

func hides(layers []shard, r record) bool {
	if len(layers) == 0 {
		return false
	}
	policy, subject, service := r.names()
	return findInLayers(layers, probe{r.shape(), &policy, &subject, &service}).found()
}

func findInLayers(layers []shard, key probe) (h hit) {
	for i := len(layers) - 1; i >= 0 && !h.found() && key.shape.layered(); i-- {
		h = layers[i].find(key)
	}
	return h
}

// pairsWith is pairs for two versions of a shard. It may leave out the keys in which they agree.
func (s *shard) pairsWith(other *shard) iter.Seq2[record, record] {
	if !s.sharesData(other) {
		return pairs(s.whole(), other.whole())
	}
	mine, theirs := s.layers, other.layers
	for len(mine) > 0 && len(theirs) > 0 && mine[0].sharesData(&theirs[0]) {
		mine, theirs = mine[1:], theirs[1:]
	}
	return func(yield func(record, record) bool) {
		for r := range joinLayers(slices.Concat(mine, theirs)).records() {
			if !yield(s.held(r), other.held(r)) {
				return
			}
		}
	}
}

func (s *shard) sharesData(other *shard) bool {
	return len(s.data) > 0 && len(other.data) > 0 && &s.data[0] == &other.data[0]
}
