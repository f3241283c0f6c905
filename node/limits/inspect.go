package limits

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Ring is the live hits of a pair under one window, oldest first. Each is its age in milliseconds and its cost.
type Ring struct {
	WindowMs uint32     `json:"window_ms"`
	Hits     [][2]int64 `json:"hits"`
}

// inspectPair replies with a pair's rings, as JSON in a simple string.
var inspectPair = &command.Command{Name: "inspectpair", Arity: 3, Internal: true, Parse: parseInspect, Run: inspect}

func parseInspect(c *command.Call) error {
	user, service := c.Args[1], c.Args[2]
	c.Slot = ring.Slot(user)
	c.Key.Set(c.Table, ringbuf.Counted, user, service)
	return cmp.Or(command.CheckName("user", user), command.CheckName("service", service))
}

func inspect(c *command.Call) error {
	rings := []Ring{}
	for _, window := range limit.Windows(c.Shard, &c.Key) {
		live := Ring{WindowMs: window.WindowMs}
		for _, hit := range window.Hits {
			live.Hits = append(live.Hits, [2]int64{c.Shard.Now() - hit.TimeMs, hit.Weight})
		}
		rings = append(rings, live)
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
