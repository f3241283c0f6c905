package node

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Ring is the live hits of a pair under one window, oldest first. Each is its age in milliseconds and its cost.
type Ring struct {
	WindowMs uint32     `json:"window_ms"`
	Hits     [][2]int64 `json:"hits"`
}

// inspectPair replies with a pair's rings, as JSON in a simple string.
var inspectPair = &Command{
	Spec:  Spec{Name: "inspectpair", Arity: 3},
	parse: func(b *Batch, c *call) error { return b.parsePairs(c, limit.Peek) },
	run: func(_ *Batch, c *call, s *ringbuf.Shard, out []byte) []byte {
		rings := []Ring{}
		for _, window := range limit.Windows(s, &c.pairs[0].Key) {
			ring := Ring{WindowMs: window.WindowMs}
			for _, hit := range window.Hits {
				ring.Hits = append(ring.Hits, [2]int64{s.Now() - hit.TimeMs, hit.Weight})
			}
			rings = append(rings, ring)
		}
		text, _ := json.Marshal(rings) // numbers cannot fail
		return redcon.AppendString(out, string(text))
	},
}

// Inspect fetches a pair's rings from its owner, shortest window first, and records nothing.
func (n *Node) Inspect(user, service []byte) (rings []Ring, err error) {
	b := n.NewBatch()
	b.Add(inspectPair, [][]byte{nil, user, service})
	reply := b.RunTransaction()[0] // a transaction is forwarded even where clients are redirected
	if reply[0] == '-' {
		return nil, errors.New(string(bytes.TrimSpace(reply[1:])))
	}
	err = json.Unmarshal(reply[1:], &rings)
	return rings, err
}
