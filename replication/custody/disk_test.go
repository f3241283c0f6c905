package custody

import (
	"bytes"
	"slices"
	"sync"
	"time"
)

// A simDisk is a node's Log, over all its boots.
type simDisk struct {
	files   []simFile // one for each boot or snapshot
	origins []byte    // left by a graceful stop, for one start
	full    bool
	saving  bool  // the last file begins with a snapshot, which is under way
	unsaved []int // the last file's length at each recent step: a crash goes back to one of these
}

type simFile struct {
	records *bytes.Buffer
	skew    time.Duration // of the clock that wrote it
}

// fileBuffers passes memory from one schedule to the next. Growing it anew took a fifth of their time.
var fileBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (d *simDisk) removeOldest(files int) {
	for _, file := range d.files[:files] {
		file.records.Reset()
		fileBuffers.Put(file.records)
	}
	d.files = d.files[files:]
}

func (d *simDisk) last() *simFile { return &d.files[len(d.files)-1] }
func (d *simDisk) HasRoom() bool  { return !d.full }

func (d *simDisk) Add(head, ops []byte) {
	d.last().records.Write(head)
	d.last().records.Write(ops)
}

func (d *simDisk) open(skew time.Duration) {
	d.files, d.unsaved, d.saving = append(d.files, simFile{fileBuffers.Get().(*bytes.Buffer), skew}), nil, false
}

func (w *world) load(n *simNode) {
	for _, file := range n.disk.files {
		w.check(n.m.Load(w.clock(n), file.records.Bytes(), (n.skew-file.skew).Milliseconds()+1))
	}
	n.m.EndLoad()
	n.m.CarryOn(n.disk.origins)
	n.disk.full, n.disk.origins = false, nil
	n.disk.open(n.skew)
}

// save begins a snapshot, which a node that holds nothing does not: those who took its partitions may crash.
func (w *world) save(n *simNode) {
	if n.m.Holds() {
		n.m.SaveAll()
		n.disk.open(n.skew)
		n.disk.saving = true
	}
}

// write is a step of the disk. It is slow at exports, so that crashes find them under way.
func (w *world) write(n *simNode) {
	d := &n.disk
	n.m.SaveSome(w.clock(n))
	if d.saving && !n.m.Saving() {
		d.removeOldest(len(d.files) - 1)
		d.unsaved, d.saving = nil, false
	}
	if len(d.unsaved) == int(lossWindow/simStep)-1 {
		d.unsaved = slices.Delete(d.unsaved, 0, 1)
	}
	d.unsaved = append(d.unsaved, d.last().records.Len())
}

func (w *world) loseLastWrites(d *simDisk) {
	if len(d.unsaved) > 0 {
		d.last().records.Truncate(d.unsaved[w.rng.IntN(len(d.unsaved))])
	}
}
