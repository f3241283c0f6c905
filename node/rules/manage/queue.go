package manage

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/live"
)

// A queue makes small edits durable in groups. A write costs a new table, a flush of the disk or a commit, and a message
// to each peer, nearly whatever its size. So the edits that arrive during one write all go into the next, in order.
// The first of their clients to get the turn does the work for all.
type queue struct {
	ctx    context.Context
	update updater
	turn   chan struct{} // held during a write

	mu   sync.Mutex // guards open and its edits
	open *editGroup // that new edits join
}

type editGroup struct {
	edits []*edit
	done  chan struct{} // closed once each has its outcome
}

// An editPlan is a rules.Plan that sees the edits before it. It may be called again.
type editPlan func(current *rules.Draft) (rules.Batch, error)

type edit struct {
	plan  editPlan
	group *editGroup
	diff  rules.Difference
	err   error
}

func newQueue(ctx context.Context, update updater) *queue {
	return &queue{ctx: ctx, update: update, turn: make(chan struct{}, 1), open: newEditGroup()}
}

func newEditGroup() *editGroup { return &editGroup{done: make(chan struct{})} }

// add does not wait. The caller must go on to await the edit.
func (q *queue) add(plan editPlan) *edit {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := &edit{plan: plan, group: q.open}
	q.open.edits = append(q.open.edits, e)
	return e
}

// await returns once an edit is durable, or has failed.
func (q *queue) await(e *edit) error {
	select {
	case <-e.group.done:
	case q.turn <- struct{}{}:
		if q.closeGroup(e.group) {
			q.commit(e.group.edits)
			close(e.group.done)
		}
		<-q.turn
	}
	return e.err
}

// closeGroup reports whether a group was still open. Any other has been written, as the caller has the turn.
func (q *queue) closeGroup(g *editGroup) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open != g {
		return false
	}
	q.open = newEditGroup()
	return true
}

// commit writes edits as one change. One that is refused fails alone.
func (q *queue) commit(edits []*edit) {
	err := q.update(q.ctx, func(current *rules.Table) (rules.Batch, error) {
		draft := current.Draft()
		for _, e := range edits {
			var change rules.Batch
			if change, e.err = e.plan(draft); e.err == nil {
				e.diff = draft.Describe(change, live.MaxAuditEdits)
				draft.Add(change)
			}
		}
		if err := draft.Check(); err != nil {
			return nil, fmt.Errorf("%w: %w", rules.ErrRefused, err)
		}
		return draft.Change(), nil
	})
	if errors.Is(err, rules.ErrRefused) && len(edits) > 1 {
		q.commit(edits[:len(edits)/2])
		q.commit(edits[len(edits)/2:])
		return
	}
	for _, e := range edits {
		if e.err == nil {
			e.err = err
		}
	}
}
