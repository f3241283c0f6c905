package custody

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// keptWriters bounds a version over years of restarts. A copy that many writers old is needlessly merged.
	keptWriters = 32
	maxWriters  = 1024
)

// A Version is a partition's version vector: for each writer, the number of the last
// batch of its writes that this copy has. Batch numbers carry on from writer to writer,
// and a merge ends with a batch, so whoever has a copy's latest batch has all its writes.
// A Version is never changed in place by anyone but its partition; others get clones.
type Version []mark

// A writer is one boot, until it drops its copy. After that it has forgotten its own writes, so it must not be taken
// to have them.
type writer uint64

func writerOf(boot Boot, drops uint64) writer { return writer(uint64(boot) + drops) }

type mark struct {
	writer writer
	batch  uint64
}

// latest ranks copies: one that has seen all of another's writes never ranks below it.
func (v Version) latest() (batch uint64) {
	for _, m := range v {
		batch = max(batch, m.batch)
	}
	return batch
}

// appendLatest adds to dst the marks of the latest batch, which stand for all before them.
func (v Version) appendLatest(dst Version) Version {
	latest := v.latest()
	for _, m := range v {
		if m.batch == latest {
			dst = append(dst, m)
		}
	}
	return dst
}

func (v Version) find(w writer) int {
	return slices.IndexFunc(v, func(m mark) bool { return m.writer == w })
}

// covers reports whether v has seen every write of other. It asks only for the latest, as v may have forgotten earlier writers.
func (v Version) covers(other Version) bool {
	latest := other.latest()
	return !slices.ContainsFunc(other, func(m mark) bool {
		if m.batch < latest {
			return false
		}
		i := v.find(m.writer)
		return i < 0 || v[i].batch < latest
	})
}

func (v *Version) advance(w writer, batch uint64) {
	if v.find(w) < 0 {
		*v = v.newest(keptWriters - 1)
	}
	v.join(Version{{w, batch}})
}

// newest leaves out the marks of the oldest batches, if there are too many.
func (v Version) newest(marks int) Version {
	if len(v) <= marks {
		return v
	}
	newestFirst := func(a, b mark) int { return cmp.Or(cmp.Compare(b.batch, a.batch), cmp.Compare(a.writer, b.writer)) }
	return slices.SortedFunc(slices.Values(v), newestFirst)[:marks]
}

// join keeps the latest marks of both, however old those of other are: without them it would be merged again and again.
func (v *Version) join(other Version) {
	if len(*v)+len(other) >= maxWriters {
		*v, other = v.newest(keptWriters), other.newest(keptWriters)
	}
	for _, m := range other {
		if i := v.find(m.writer); i >= 0 {
			(*v)[i].batch = max((*v)[i].batch, m.batch)
		} else {
			*v = append(*v, m)
		}
	}
}

// Append encodes v.
func (v Version) Append(dst []byte) []byte {
	dst = wire.Append(dst, uint64(len(v)))
	for _, m := range v {
		dst = wire.Append(dst, uint64(m.writer), m.batch)
	}
	return dst
}

// ReadVersion decodes what Append wrote.
func ReadVersion(r *wire.Reader) (v Version) {
	for n := r.Below(maxWriters); n > 0 && r.Err() == nil; n-- {
		v = append(v, mark{writer(r.Uint()), r.Uint()})
	}
	return v
}
