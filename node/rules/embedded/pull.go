package embedded

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/ringlimit/ringlimit/node/rules"
)

// MaxMessageBytes bounds the entries in one message between nodes.
const MaxMessageBytes = 1 << 20

// maxRounds bounds how often a pull goes back for shards that changed while it was fetching others.
const maxRounds = 4

// The requests of a pull.
const (
	askDigests = 'd' // -> digest:8 for each shard, and then the table's marks
	askShard   = 's' // shard:2 offset:4 -> digest:8 size:4 bytes from offset
)

const shardHeaderBytes = 12

var (
	le           = binary.LittleEndian
	errMalformed = errors.New("malformed rule sync message")
)

// Ask sends a request to the Answer of one peer's replica.
type Ask func(ctx context.Context, request []byte) ([]byte, error)

// Answer serves a request of a peer's Pull.
func (r *Replica) Answer(request []byte) ([]byte, error) {
	table := r.Table()
	switch {
	case len(request) == 1 && request[0] == askDigests:
		reply := make([]byte, 0, 8*rules.Shards)
		for i := range rules.Shards {
			reply = le.AppendUint64(reply, table.ShardDigest(i))
		}
		return append(reply, table.Marks()...), nil
	case len(request) == 7 && request[0] == askShard && le.Uint16(request[1:]) < rules.Shards:
		i := int(le.Uint16(request[1:]))
		data, digest := table.Shard(i), table.ShardDigest(i)
		reply := le.AppendUint32(le.AppendUint64(nil, digest), uint32(len(data)))
		rest := data.Shifted(-r.NowMs())[min(int(le.Uint32(request[3:])), len(data)):]
		return append(reply, rest[:min(len(rest), MaxMessageBytes)]...), nil
	}
	return nil, errMalformed
}

// Pull fetches the shards in which a peer differs, and merges them as one change, so that a write of many entries
// arrives whole. With takeEnds, it also puts off the end of each override that has longer to go there.
func (r *Replica) Pull(ctx context.Context, ask Ask, takeEnds bool) error {
	p := pull{ask: ask, nowMs: r.NowMs, shards: map[int]rules.Batch{}}
	table := r.Table()
	for i := range p.digests {
		if !takeEnds || !table.HasOverridesIn(i) { // a digest leaves ends out
			p.digests[i] = table.ShardDigest(i)
		}
	}
	for range maxRounds {
		settled, err := p.round(ctx)
		if err != nil {
			return err
		}
		if settled {
			break
		}
	}
	r.merge(func(current *rules.Table) rules.Batch {
		change := current.CatchUp(p.shards, p.marks)
		if takeEnds {
			change = rules.Append(change, current.LaterEnds(p.shards))
		}
		return change
	})
	return nil
}

type pull struct {
	ask     Ask
	nowMs   func() int64
	digests [rules.Shards]uint64 // of the shards that we have: our own, or as fetched
	shards  map[int]rules.Batch  // with overrides on our clock, since a long pull takes time
	marks   rules.Batch
}

// round fetches the shards that we lack, and reports whether there were none.
func (p *pull) round(ctx context.Context) (settled bool, err error) {
	reply, err := p.ask(ctx, []byte{askDigests})
	if err != nil {
		return false, err
	}
	if len(reply) < 8*rules.Shards {
		return false, errMalformed
	}
	if p.marks, err = rules.ParseBatch(reply[8*rules.Shards:]); err != nil {
		return false, err
	}
	settled = true
	for i := range p.digests {
		if le.Uint64(reply[8*i:]) == p.digests[i] {
			continue
		}
		if p.shards[i], p.digests[i], err = fetchShard(ctx, p.ask, i); err != nil {
			return false, err
		}
		p.shards[i].Shift(p.nowMs())
		settled = false
	}
	return settled, nil
}

// fetchShard reads a shard piece by piece, and starts again if it changes meanwhile.
func fetchShard(ctx context.Context, ask Ask, i int) (shard rules.Batch, digest uint64, err error) {
	var data []byte
	for {
		reply, err := ask(ctx, le.AppendUint32(le.AppendUint16([]byte{askShard}, uint16(i)), uint32(len(data))))
		if err != nil {
			return nil, 0, err
		}
		if len(reply) < shardHeaderBytes {
			return nil, 0, errMalformed
		}
		if len(data) > 0 && le.Uint64(reply) != digest {
			data = nil
			continue
		}
		data, digest = rules.Append(data, reply[shardHeaderBytes:]), le.Uint64(reply)
		if len(data) >= int(le.Uint32(reply[8:])) || len(reply) == shardHeaderBytes {
			shard, err = rules.ParseBatch(data)
			return shard, digest, err
		}
	}
}
