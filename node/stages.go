package node

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/limits"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// runStages decides the batch's calls of RATELIMIT and its kin ahead of the rest, if any of them crosses slots.
func (b *Batch) runStages() {
	b.staged = b.awaitPlans() && b.limits.NeedsStages()
	b.stagesTravelled = false
	if b.staged {
		b.limits.RunStages(b.beginStages(), &b.warmer)
	}
}

func (b *Batch) beginStages() *stageHost {
	h := &b.stageHost
	h.batch, h.nowMs = b, b.beginRound()
	return h
}

// isDecided reports whether a call has run in stages, so that only its reply is left to write.
func (b *Batch) isDecided(c *call) bool {
	return b.staged && c.Index >= 0 && b.limits.IsStaged(c.Index)
}

// A stageHost implements decide.Host.
type stageHost struct {
	batch   *Batch
	nowMs   int64
	replies []decide.Reply
	text    []byte
}

func (h *stageHost) Decides(slot int) bool { return h.batch.decides(ring.PartitionOf(slot), h.nowMs) }

func (h *stageHost) Lock(slot int) *ringbuf.Shard {
	if h.Decides(slot) && h.batch.lock(ring.PartitionOf(slot), h.nowMs) {
		return h.batch.env.Shard
	}
	return nil
}

func (h *stageHost) LateMs() int64 { return h.batch.env.LateMs }

func (h *stageHost) Send(slot int, order []byte, once bool) {
	r := &h.batch.outbox
	place := len(r.calls)
	r.add(place, ring.PartitionOf(slot), once, head{unit: int32(place)}, limits.StepCommand.Name, order)
}

func (h *stageHost) Await() []decide.Reply {
	b := h.batch
	b.unlock()
	sent := len(b.outbox.calls)
	if sent == 0 {
		return nil
	}
	h.replies, h.text = slices.Grow(h.replies[:0], sent)[:sent], h.text[:0]
	for len(b.outbox.calls) > 0 {
		b.forward(h.take)
	}
	b.outbox.reset()
	b.stagesTravelled = true
	b.noteSlowRun()
	h.nowMs = b.beginRound()
	return h.replies
}

func (h *stageHost) take(place int, reply []byte, err error) {
	if err != nil {
		h.replies[place] = decide.Reply{Err: err}
		return
	}
	start := len(h.text)
	h.text = append(h.text, reply...)
	h.replies[place] = limits.ReadStepReply(h.text[start:])
}
