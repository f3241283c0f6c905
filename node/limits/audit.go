package limits

import (
	"bytes"
	"strings"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A reset is logged twice: the node that was asked knows who sent it, and the count's owner knows what it held.

func (b *Batch) logResetAsked(c *command.Call) {
	if c.Sender == nil {
		return
	}
	if log := b.tally.AuditLog(); log != nil {
		log.Info("reset asked", "user", tally.Name(c.Args[1]), "service", tally.Name(c.Args[2]),
			"options", tally.Name(bytes.Join(c.Args[3:], []byte(" "))), "client", c.Sender.Addr())
	}
}

func (r *runner) logReset(shard *ringbuf.Shard, key *ringbuf.Key) {
	record := shard.Open(key)
	var held []string
	for _, h := range limit.Holdings(&record) {
		held = append(held, h.String())
	}
	if limit.LongestLockoutMs(&record) > 0 {
		held = append(held, "a lockout")
	}
	if len(held) == 0 {
		return
	}
	if log := r.tally.AuditLog(); log != nil {
		whose := attr.WhoseKey(key)
		log.Info("counts reset", "policy", whose.PolicyName(), "subject", tally.Name(whose.Subject()),
			"service", tally.Name(whose.Service()), "old", strings.Join(held, ", "), "new", 0)
	}
}
