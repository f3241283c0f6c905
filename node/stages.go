package node

import (
	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/limits"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/replication/forward"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// runStages decides the batch's calls of RATELIMIT and its kin ahead of the rest, if any of them crosses slots.
func (b *Batch) runStages(transaction bool) {
	b.awaitPlans()
	b.staged = b.limits.NeedsStages()
	if !b.staged {
		b.stagesTravelled = false
		return
	}
	h := b.beginStages()
	if transaction {
		b.limits.StageAsTransaction(h)
	}
	b.limits.RunStages(h, &b.warmer)
}

func (b *Batch) beginStages() *stageHost {
	if b.stageHost == nil {
		b.stageHost = &stageHost{batch: b}
	}
	h := b.stageHost
	b.stagesTravelled = false
	h.begin()
	return h
}

// isDecided reports whether a call has run in stages, so that only its reply is left to write.
func (b *Batch) isDecided(c *call) bool {
	return b.staged && c.Index >= 0 && b.limits.IsStaged(c.Index)
}

// KeepsOrder is for each command that a transaction has just added. It takes back a call whose stages would run ahead
// of an earlier script that can reach the same counts, and is then false: the batch must run first.
func (b *Batch) KeepsOrder(row *command.Command) bool {
	last := len(b.calls) - 1
	switch c := &b.calls[last]; {
	case c.err != nil:
	case row.RunsOthers && b.scriptSlots == nil:
		b.scriptSlots = map[int]bool{c.Slot: true}
	case row.RunsOthers:
		b.scriptSlots[c.Slot] = true
	case row.Counts && len(b.scriptSlots) > 0 && b.limits.DropIfStagedIn(b.beginStages(), b.scriptSlots):
		b.calls, b.order = b.calls[:last], b.order[:last]
		return false
	}
	return true
}

// A stageHost implements decide.Host.
type stageHost struct {
	batch *Batch
	nowMs int64
	// failed has the partitions that no node answered for. Later stages do not wait for them again.
	failed partitionSet

	forwarder *forward.Forwarder
	calls     []forward.Call // of this stage
	requests  []byte
	round     []forward.Call // those of them that one Forward takes
	places    []int          // where each of those is in calls
	replies   []decide.Reply
	text      []byte
}

func (h *stageHost) begin() {
	h.nowMs = h.batch.beginRound()
	h.calls, h.requests = h.calls[:0], h.requests[:0]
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
	start := len(h.requests)
	h.requests = appendRequest(h.requests, &command.Env{}, int32(len(h.calls)), limits.StepCommand.Name, order)
	h.calls = append(h.calls, forward.Call{Partition: ring.PartitionOf(slot), Once: once, Request: h.requests[start:]})
}

func (h *stageHost) Await() []decide.Reply {
	h.batch.unlock()
	h.replies, h.text = h.replies[:0], h.text[:0]
	if len(h.calls) == 0 {
		return nil
	}
	for range h.calls {
		h.replies = append(h.replies, decide.Reply{})
	}
	for h.planRound() {
		h.forwardRound()
	}
	h.batch.stagesTravelled = true
	h.batch.noteSlowRun()
	h.begin()
	return h.replies
}

// planRound chooses the next calls that have no reply, and reports whether there are any.
func (h *stageHost) planRound() bool {
	h.round, h.places = h.round[:0], h.places[:0]
	loading := h.batch.node.Cluster.Loading()
	for i := 0; i < len(h.calls) && len(h.round) < forward.MaxCalls; i++ {
		switch {
		case h.replies[i].Result != nil || h.replies[i].Err != nil:
		case loading:
			h.fail(i, command.ErrLoading)
		case h.failed.has(h.calls[i].Partition):
			h.fail(i, errNoOwner)
		default:
			h.round, h.places = append(h.round, h.calls[i]), append(h.places, i)
		}
	}
	return len(h.round) > 0
}

func (h *stageHost) forwardRound() {
	if h.forwarder == nil {
		h.forwarder = h.batch.node.Cluster.NewForwarder()
	}
	h.forwarder.Forward(h.round, h.batch.sentAt)
	for j, i := range h.places {
		switch sent := &h.round[j]; sent.Outcome {
		case forward.Answered:
			start := len(h.text)
			h.text = append(h.text, sent.Reply...)
			h.replies[i] = limits.ReadStepReply(h.text[start:])
		case forward.Deferred:
		default:
			h.failed.add(sent.Partition)
			h.fail(i, failureOf(sent))
		}
	}
}

func (h *stageHost) fail(i int, err error) { h.replies[i].Err = err }
