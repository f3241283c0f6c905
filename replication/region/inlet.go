package region

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A frame from an inlet is pieces of news, each its kind and a byte string of fields. A reader skips kinds that it does
// not know, and fields after those that it knows.
const (
	newsAck     = iota // how many more frames have been merged
	newsTenure         // a partition, and this node's tenure of it
	newsScope          // which keys are global here; a count, and so many policies, each with the digest of its counts
	newsMembers        // a count, and so many addresses of this cluster's other nodes
)

const (
	maxMembers  = 4096
	maxPolicies = 256
	// maxFrameBytes bounds a frame of counts once it is unpacked.
	maxFrameBytes = 16 << 20
)

// errOverrun ends a link, so that the region shows as behind, and all is sent again.
var errOverrun = errors.New("this node is far over --maxmemory, with counts that never go")

// An Inlet is a link on which this node receives counts. It holds what the other end has been told.
type Inlet struct {
	region  *region
	send    func(frame []byte)
	heardAt time.Duration
	whole   []uint64 // by partition, the tenure here to which the other end has sent all that it has
	tenures []uint64
	scope   string
	counts  map[string]uint64
	members []string
}

// OpenInlet starts on a link from a node of a peer region. send must copy the frame and not wait or call back.
func (m *Machine) OpenInlet(region string, send func(frame []byte)) *Inlet {
	in := &Inlet{region: m.region(region), send: send}
	in.tenures, in.whole = make([]uint64, len(m.tenures)), make([]uint64, len(m.tenures))
	m.inlets = append(m.inlets, in)
	m.announce(in)
	return in
}

// CloseInlet forgets a link.
func (m *Machine) CloseInlet(in *Inlet) {
	m.inlets = slices.DeleteFunc(m.inlets, func(other *Inlet) bool { return other == in })
}

func (m *Machine) announce(in *Inlet) {
	var news []byte
	if in.scope != m.scopeText || !maps.Equal(in.counts, m.scope.Counts) {
		in.scope, in.counts = m.scopeText, m.scope.Counts
		fields := wire.Append(wire.AppendBytes(nil, in.scope), uint64(len(in.counts)))
		for policy, digest := range in.counts {
			fields = wire.Append(wire.AppendBytes(fields, policy), digest)
		}
		news = appendNews(news, newsScope, fields)
	}
	if !slices.Equal(in.members, m.members) {
		fields := wire.Append(nil, uint64(len(m.members)))
		for _, addr := range m.members {
			fields = wire.AppendBytes(fields, addr)
		}
		in.members, news = m.members, appendNews(news, newsMembers, fields)
	}
	for i, tenure := range m.tenures {
		if in.tenures[i] != tenure {
			in.tenures[i], news = tenure, appendNews(news, newsTenure, wire.Append(nil, uint64(i), tenure))
		}
	}
	if len(news) > 0 {
		in.send(news)
	}
}

func appendNews(dst []byte, kind uint64, fields []byte) []byte {
	return wire.AppendBytes(wire.Append(dst, kind), fields)
}

// ReceiveCounts merges a frame from the other end of an inlet. After an error the caller closes the link.
func (m *Machine) ReceiveCounts(now time.Duration, in *Inlet, frame []byte) (err error) {
	if size, err := s2.DecodedLen(frame); err != nil || size > maxFrameBytes {
		return wire.ErrMalformed
	}
	if m.packed, err = s2.Decode(m.packed[:cap(m.packed)], frame); err != nil {
		return wire.ErrMalformed
	}
	fields := wire.NewReader(m.packed)
	// Taking the frame to be new, and rounding up, makes a hit expire late rather than early.
	shiftMs := now.Milliseconds() - fields.UpTo(ringbuf.Never) + 1
	for fields.More() && err == nil {
		head, ops := wire.NewReader(fields.Bytes()), fields.Bytes()
		partition, ofWhole := head.Below(len(m.tenures)), head.Bool()
		in.whole[partition] = head.Uint()
		// A whole partition may hold parts that their own region has lost, and that no third region has had.
		err = cmp.Or(head.Err(), m.merge(now, partition, ops, shiftMs, ofWhole && len(m.regions) > 1))
	}
	in.heardAt = now
	in.send(appendNews(nil, newsAck, []byte{1}))
	return cmp.Or(err, fields.Err())
}

// isBehind reports whether some partition that this node decides may lack what a region counted over maxSilence ago.
func (m *Machine) isBehind(now time.Duration, r *region) bool {
	for i, tenure := range m.tenures {
		fed := func(in *Inlet) bool { return in.region == r && in.whole[i] == tenure && now < in.heardAt+maxSilence }
		if tenure != 0 && !slices.ContainsFunc(m.inlets, fed) {
			return true
		}
	}
	return false
}

// merge drops the parts of a partition that this node no longer decides. They are sent again to the next tenure.
func (m *Machine) merge(now time.Duration, partition int, ops []byte, shiftMs int64, passOn bool) error {
	m.Table.MakeRoom(now.Milliseconds())
	if m.Table.Overrun() {
		return errOverrun
	}
	shard := m.Table.Shard(partition)
	shard.Lock(now.Milliseconds())
	defer shard.Unlock()
	if m.Tenure(partition) == 0 {
		return nil
	}
	return shard.MergeShared(ops, shiftMs, passOn, &m.warmer)
}
