package limits

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Ring is the live hits of a pair under one window, oldest first. Each is its age in milliseconds and its cost.
type Ring struct {
	WindowMs uint32     `json:"window_ms"`
	Hits     [][2]int64 `json:"hits"`
}

// inspectPair replies with a pair's rings, as JSON in a simple string.
var inspectPair = &command.Command{Name: "inspectpair", Arity: 3, Internal: true, Parse: parser(limit.Peek), Run: inspect}

func inspect(c *command.Call) error {
	rings := []Ring{}
	for _, window := range limit.Windows(c.Shard, &batchOf(c).pairsOf(c)[0].Key) {
		ring := Ring{WindowMs: window.WindowMs}
		for _, hit := range window.Hits {
			ring.Hits = append(ring.Hits, [2]int64{c.Shard.Now() - hit.TimeMs, hit.Weight})
		}
		rings = append(rings, ring)
	}
	text, _ := json.Marshal(rings) // numbers cannot fail
	c.Simple(string(text))
	return nil
}

// Inspect fetches a pair's rings from its owner, shortest window first, and records nothing. do runs a keyed command.
func Inspect(do func(*command.Command, ...[]byte) []byte, user, service []byte) (rings []Ring, err error) {
	reply := do(inspectPair, user, service)
	if reply[0] == '-' {
		return nil, errors.New(string(bytes.TrimSpace(reply[1:])))
	}
	err = json.Unmarshal(reply[1:], &rings)
	return rings, err
}
