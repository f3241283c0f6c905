package scan

import (
	"math/rand/v2"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A Pager makes and reads the cursors with which a partition is fetched from this node, a piece at a time.
// It is a random number, which tells its own cursors from those of other nodes and runs.
type Pager uint64

// NewPager returns one that knows no cursor yet.
func NewPager() Pager { return Pager(rand.Uint64()) }

// Resume returns where to go on in a shard. An empty cursor is the start. So is one that is no longer good, because
// the partition has moved or its keys were replaced, and then restarted is true.
func (p Pager) Resume(shard *ringbuf.Shard, cursor []byte) (at ringbuf.Cursor, restarted bool) {
	continues := false
	if fields := wire.NewReader(cursor); Pager(fields.Uint()) == p {
		at, continues = shard.ReadCursor(&fields)
	}
	return at, len(cursor) > 0 && !continues
}

// Cursor returns the cursor for the next piece, which is empty after the last.
func (p Pager) Cursor(shard *ringbuf.Shard, at ringbuf.Cursor, done bool) []byte {
	if done {
		return nil
	}
	return shard.AppendCursor(wire.Append(nil, uint64(p)), at)
}
