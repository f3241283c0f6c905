package disk

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringlimit/ringlimit/replication/disk/section"
)

const (
	// chunkBytes is the size of a full section.
	chunkBytes = 256 << 10
	// maxQueuedBytes is how much may wait for a slow disk before batches are left out.
	maxQueuedBytes = 64 << 20
	// keptChunks bounds the buffers that are kept for reuse.
	keptChunks = 32
)

// A queue holds records until the disk takes them, so that no decision waits for it. It is a custody.Log.
type queue struct {
	filled  chan struct{} // signals that there is something to write
	bytes   atomic.Int64  // added, and neither written nor dropped yet
	refused atomic.Uint64 // batches for which there was no room
	closed  atomic.Bool   // after a failure, until the next snapshot begins

	mu     sync.Mutex // guards the rest
	chunks [][]byte   // sections, each with room for its prefix
	free   [][]byte
	// queuedDone and takenDone are closed once chunks, and those that are being written, are written or dropped.
	queuedDone, takenDone chan struct{}
	// The oldest record in chunks was added at addedAt, and the oldest that is being written at takenAt.
	addedAt, takenAt time.Time
}

func (q *queue) HasRoom() bool {
	if q.closed.Load() || q.bytes.Load() > maxQueuedBytes {
		q.refused.Add(1)
		return false
	}
	return true
}

func (q *queue) Add(head, ops []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed.Load() {
		return
	}
	if len(q.chunks) == 0 {
		q.addedAt, q.queuedDone = time.Now(), make(chan struct{})
		signal(q.filled)
	}
	size := len(head) + len(ops)
	if len(q.chunks) == 0 || len(q.chunks[len(q.chunks)-1])+size > chunkBytes {
		q.chunks = append(q.chunks, q.newChunk())
	}
	last := &q.chunks[len(q.chunks)-1]
	*last = append(append(*last, head...), ops...)
	q.bytes.Add(int64(size))
}

const chunkHeadBytes = section.PrefixBytes + 1

func (q *queue) newChunk() (chunk []byte) {
	if n := len(q.free); n > 0 {
		chunk, q.free = q.free[n-1], q.free[:n-1]
	} else {
		chunk = make([]byte, 0, chunkBytes)
	}
	return append(chunk[:section.PrefixBytes], kindRecords)
}

// take returns what has queued. The caller gives each chunk to release, and then calls done.
func (q *queue) take() (chunks [][]byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	chunks, q.chunks = q.chunks, nil
	q.takenAt, q.addedAt = q.addedAt, time.Time{}
	q.takenDone, q.queuedDone = q.queuedDone, nil
	return chunks
}

func (q *queue) release(chunk []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.bytes.Add(int64(chunkHeadBytes - len(chunk)))
	if len(q.free) < keptChunks && cap(chunk) == chunkBytes {
		q.free = append(q.free, chunk)
	}
}

func (q *queue) done() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.takenDone != nil {
		close(q.takenDone)
	}
	q.takenAt, q.takenDone = time.Time{}, nil
}

// emptied is closed once every record so far has been written or dropped. It is nil if they have been.
func (q *queue) emptied() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	return cmp.Or(q.queuedDone, q.takenDone)
}

// close drops what has queued, and all that is added until closed is cleared.
func (q *queue) close() {
	q.closed.Store(true)
	for _, chunk := range q.take() {
		q.release(chunk)
	}
	q.done()
}

// lag is how long the oldest record has waited.
func (q *queue) lag() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, since := range []time.Time{q.takenAt, q.addedAt} {
		if !since.IsZero() {
			return time.Since(since)
		}
	}
	return 0
}

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
