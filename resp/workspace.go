package resp

import (
	"slices"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/command"
)

const (
	// The read buffer starts small, grows while clients keep it full, and goes beyond keptInputBytes only for one command.
	firstInputBytes = 1 << 10
	keptInputBytes  = 64 << 10
	// maxParkedBytes is the most of an incomplete command that is copied aside. A longer one keeps its read buffer.
	maxParkedBytes = 4 << 10
	// sipBytes is how much is read at a time while memory is short. So little is not charged for.
	sipBytes = 2 << 10
)

// A workspace is the memory that a connection needs only while it has commands to run. Connections take turns with
// a few, which therefore stay in the processor's cache, and an idle connection holds none.
type workspace struct {
	batch  *node.Batch
	in     []byte   // bytes read and not yet run
	words  [][]byte // the arguments of the batch's calls
	out    []byte
	joined []*transaction // those whose commands are in the batch
}

func (c *conn) takeWorkspace() {
	w, ok := c.server.workspaces.Get().(*workspace)
	if !ok {
		w = &workspace{batch: c.server.Node.NewBatch(), in: make([]byte, 0, firstInputBytes)}
	}
	c.attach(w.batch)
	c.workspace = w
	if len(c.parked) > maxParkedBytes {
		w.in, c.parked = c.parked, nil
	} else if len(c.parked) > 0 {
		w.in = append(slices.Grow(w.in, len(c.parked)+firstInputBytes), c.parked...)
	}
}

// returnWorkspace needs the batch run and the replies written.
func (c *conn) returnWorkspace() {
	defer c.account.Measure()
	if len(c.in) > maxParkedBytes {
		c.parked, c.workspace = c.in, nil // the rest of the workspace points into that buffer, so it is not passed on
		return
	}
	c.parked, c.in = append(c.parked[:0], c.in...), c.in[:0]
	if cap(c.words) <= 2*keptWords { // one that huge commands have grown is not passed on
		c.server.workspaces.Put(c.workspace)
	}
	c.workspace = nil
}

// readRoom is where the next read goes. A short one makes a small batch, which holds little while it waits.
func (c *conn) readRoom() []byte {
	end := cap(c.in)
	if !c.authenticated() || c.account.Crowded() {
		end = min(end, 2*len(c.in)+sipBytes)
	}
	return c.in[len(c.in):end]
}

// shrinkBatch lets go of the buffers that a run has grown. Nobody is charged for them, and while memory is short,
// many connections hold a workspace as they wait.
func (c *conn) shrinkBatch(wasLarge bool) {
	if wasLarge || c.account.Crowded() {
		c.batch = c.newBatch()
	}
}

// pace waits for the budget without a workspace, and reports whether the client is still there.
func (c *conn) pace() bool {
	c.returnWorkspace()
	defer c.takeWorkspace()
	return c.account.Pace() == nil
}

// HeldBytes implements budget.Holder. The socket adds its backlog by itself, as another goroutine drains that.
func (c *conn) HeldBytes() int {
	bytes := c.transaction.heldBytes()
	if c.workspace == nil {
		return bytes + inputBytes(c.parked)
	}
	for _, t := range c.joined {
		bytes += t.heldBytes()
	}
	bytes += c.batch.HeldBytes()
	if c.waitingBytes == 0 && len(c.in) <= maxParkedBytes {
		return bytes + inputBytes(c.in)
	}
	return bytes + costOfInput(cap(c.in)) + cap(c.words)*wordOverheadBytes + max(cap(c.out), c.waitingBytes)
}

// inputBytes spares a client that sends little: the buffer that it borrows may be far larger than it needs.
func inputBytes(in []byte) int {
	switch {
	case len(in) <= sipBytes:
		return 0
	case len(in) <= maxParkedBytes:
		return len(in)
	}
	return costOfInput(cap(in))
}

// costOfInput counts a long command three times, as it is copied on its way to its node, its replicas and the log.
func costOfInput(bufferBytes int) int {
	if bufferBytes > keptInputBytes {
		return 3 * bufferBytes
	}
	return bufferBytes
}

// grown doubles a read buffer, but stops where the longest command fits.
func grown(size int) int {
	if 2*size > command.MaxBytes/2 {
		return command.MaxBytes + firstInputBytes
	}
	return 2 * size
}

// noteWaiting makes the whole workspace count until the input has been answered, as the client may keep it for long.
func (c *conn) noteWaiting() {
	c.waitingBytes = max(c.waitingBytes, c.sendingBytes)
	c.account.Measure()
}

// keep moves an incomplete command to the start of the read buffer, and sizes that for what comes next.
func (c *conn) keep(rest []byte) {
	size := cap(c.in)
	switch {
	case len(rest) == size || len(c.in) == size && size < keptInputBytes:
		size = grown(size)
	case size > keptInputBytes && len(rest) < keptInputBytes:
		size = keptInputBytes
	case len(rest) == len(c.in):
		return
	}
	if size != cap(c.in) {
		// The words and the batch still point into the old buffer, and would keep it alive.
		c.in, c.words, c.batch = make([]byte, 0, size), nil, c.newBatch()
	}
	c.in = append(c.in[:0], rest...)
}

func (c *conn) newBatch() *node.Batch {
	batch := c.server.Node.NewBatch()
	c.attach(batch)
	return batch
}

func (c *conn) attach(batch *node.Batch) {
	batch.Select(c.db, c.resp3)
	batch.SetNoMoved(c.socket == nil)
	batch.SetAccount(c.account)
	batch.SetSender(c, c.credential)
}
