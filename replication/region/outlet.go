package region

import (
	"slices"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// frameBytes is where a frame is sent without waiting for the end of the tick.
	frameBytes = 256 << 10
	// windowBytes is how much may be unacknowledged before whole partitions wait. At 100 ms it moves 40 MB a second.
	windowBytes = 4 << 20
	// maxUnackedBytes is how much may be unacknowledged before changes are dropped, and their partitions sent whole later.
	maxUnackedBytes = 16 << 20
	// A tick walks up to piecesPerTick pieces of whole partitions for each outlet, each under one hold of a lock.
	pieceRecords  = 1024
	piecesPerTick = 128
	// An outlet sends a frame at least every beatInterval. One that has sent none for maxSilence may be holding counts back.
	beatInterval = 250 * time.Millisecond
	maxSilence   = 4 * beatInterval
)

// An Outlet is a link on which this node sends counts.
//
// Its frames are compressed with S2. Each is the sender's clock in milliseconds and then sections. A section is
// two byte strings: its head, and ops. The head is a partition; whether the ops are of the whole partition; the
// receiver's tenure if it now has all of the partition, or else 0; and whatever a later release adds.
type Outlet struct {
	region   *region
	send     func(frame []byte)
	scope    string            // the other end's, once it has said
	counts   map[string]uint64 // of that scope
	feeds    []feed
	frame    []byte
	sentAt   time.Duration
	unacked  []sentFrame
	bytes    int           // of unacked
	syncedAt time.Duration // the other end has all that was due to it then
}

// A feed is one partition on an outlet.
type feed struct {
	theirs, mine uint64 // the tenures that it is good for
	behind       bool   // the whole partition is due, from cursor on
	cursor       ringbuf.Cursor
}

type sentFrame struct {
	bytes  int
	covers time.Duration // once it has arrived, so has all that was due then
}

// OpenOutlet starts on a link to a node of a peer region. send must copy the frame and not wait or call back.
func (m *Machine) OpenOutlet(region string, send func(frame []byte)) *Outlet {
	r := m.region(region)
	out := &Outlet{region: r, send: send, feeds: make([]feed, len(m.tenures)), syncedAt: r.syncedAt}
	r.outlets = append(r.outlets, out)
	return out
}

// CloseOutlet forgets a link, and all that was due on it.
func (m *Machine) CloseOutlet(out *Outlet) {
	out.region.outlets = slices.DeleteFunc(out.region.outlets, func(other *Outlet) bool { return other == out })
}

// ReceiveNews acts on a frame from the other end of an outlet. After an error the caller closes the link.
func (m *Machine) ReceiveNews(out *Outlet, frame []byte) error {
	news := wire.NewReader(frame)
	for news.More() {
		kind, fields := news.Uint(), wire.NewReader(news.Bytes())
		out.readNews(kind, &fields)
		if fields.Err() != nil {
			return fields.Err()
		}
	}
	return news.Err()
}

func (out *Outlet) readNews(kind uint64, fields *wire.Reader) {
	switch kind {
	case newsAck:
		out.acknowledged(fields.Below(len(out.unacked) + 1))
	case newsTenure:
		partition := fields.Below(len(out.feeds))
		out.feeds[partition] = feed{theirs: fields.Uint()}
	case newsScope:
		out.scope, out.counts = string(fields.Bytes()), map[string]uint64{}
		for range fields.Below(maxPolicies) {
			policy := string(fields.Bytes())
			out.counts[policy] = fields.Uint()
		}
	case newsMembers:
		var members []string
		for n := fields.Below(maxMembers); n > 0 && fields.Err() == nil; n-- {
			members = append(members, string(fields.Bytes()))
		}
		out.region.members = members
	}
}

func (out *Outlet) acknowledged(frames int) {
	for _, f := range out.unacked[:frames] {
		out.bytes, out.syncedAt = out.bytes-f.bytes, max(out.syncedAt, f.covers)
	}
	out.unacked = slices.Delete(out.unacked, 0, frames)
}

func (m *Machine) sendChanges(now time.Duration, partition int) {
	shard, whole := m.Table.Shard(partition), false
	shard.Lock(now.Milliseconds())
	m.ops, whole = shard.ExportChanges(m.ops, &m.warmer)
	shard.Unlock()
	for _, r := range m.regions {
		for _, out := range r.outlets {
			switch f := &out.feeds[partition]; {
			case f.theirs == 0:
			case f.mine != m.tenures[partition] || !whole || len(m.ops) > 0 && out.bytes > maxUnackedBytes:
				*f = feed{theirs: f.theirs, mine: m.tenures[partition], behind: true}
			case len(m.ops) > 0:
				m.addSection(now, out, partition, false)
			}
		}
	}
}

// catchUp sends whole partitions as far as the window allows, and ends the outlet's tick.
func (m *Machine) catchUp(now time.Duration, out *Outlet) {
	pieces, behind := piecesPerTick, false
	for i := range out.feeds {
		f, shard := &out.feeds[i], m.Table.Shard(i)
		f.behind = f.behind && m.tenures[i] != 0
		for f.behind && pieces > 0 && out.bytes < windowBytes {
			var done bool
			shard.Lock(now.Milliseconds())
			m.ops, done = shard.ExportShared(m.ops, &f.cursor, pieceRecords)
			shard.Unlock()
			f.behind, pieces = !done, pieces-1
			if len(m.ops) > 0 || done {
				m.addSection(now, out, i, true)
			}
		}
		behind = behind || f.behind
	}
	if now >= out.sentAt+beatInterval && !behind {
		out.startFrame(now)
	}
	m.sendFrame(out)
	switch last := len(out.unacked) - 1; {
	case behind:
	case last < 0:
		out.syncedAt = now
	default:
		out.unacked[last].covers = now
	}
}

func (m *Machine) addSection(now time.Duration, out *Outlet, partition int, ofWhole bool) {
	var whole uint64
	if f := &out.feeds[partition]; !f.behind {
		whole = f.theirs
	}
	m.head = wire.Append(wire.AppendBool(wire.Append(m.head[:0], uint64(partition)), ofWhole), whole)
	out.startFrame(now)
	out.frame = wire.AppendBytes(wire.AppendBytes(out.frame, m.head), m.ops)
	if len(out.frame) >= frameBytes {
		m.sendFrame(out)
	}
}

func (out *Outlet) startFrame(now time.Duration) {
	if len(out.frame) == 0 {
		out.frame, out.sentAt = wire.Append(out.frame, uint64(now.Milliseconds())), now
	}
}

func (m *Machine) sendFrame(out *Outlet) {
	if len(out.frame) == 0 {
		return
	}
	m.packed = s2.Encode(m.packed[:cap(m.packed)], out.frame)
	out.send(m.packed)
	out.unacked = append(out.unacked, sentFrame{bytes: len(m.packed)})
	out.bytes += len(m.packed)
	out.region.sent += uint64(len(m.packed))
	out.frame = out.frame[:0]
}
