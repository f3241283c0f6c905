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
	askDigests = 'd' // -> digest:8 for each shard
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
			_, digest := table.Shard(i)
			reply = le.AppendUint64(reply, digest)
		}
		return reply, nil
	case len(request) == 7 && request[0] == askShard && le.Uint16(request[1:]) < rules.Shards:
		data, digest := table.Shard(int(le.Uint16(request[1:])))
		reply := le.AppendUint32(le.AppendUint64(nil, digest), uint32(len(data)))
		rest := data.Shifted(-r.NowMs())[min(int(le.Uint32(request[3:])), len(data)):]
		return append(reply, rest[:min(len(rest), MaxMessageBytes)]...), nil
	}
	return nil, errMalformed
}

// Pull fetches the shards in which a peer differs, and merges them as one change, so that a write of many entries
// arrives whole.
func (r *Replica) Pull(ctx context.Context, ask Ask) error {
	var seen [rules.Shards]uint64
	table := r.Table()
	for i := range seen {
		_, seen[i] = table.Shard(i)
	}
	var fetched rules.Batch // with overrides on our clock, since a long pull takes time
	for round, settled := 0, false; round < maxRounds && !settled; round++ {
		digests, err := ask(ctx, []byte{askDigests})
		if err != nil {
			return err
		}
		if len(digests) != 8*rules.Shards {
			return errMalformed
		}
		settled = true
		for i := range seen {
			if digest := le.Uint64(digests[8*i:]); digest == seen[i] || digest == 0 {
				continue
			}
			var shard rules.Batch
			if shard, seen[i], err = fetchShard(ctx, ask, i); err != nil {
				return err
			}
			fetched, settled = rules.Append(fetched, shard.Shifted(r.NowMs())), false
		}
	}
	r.merge(fetched)
	return nil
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
