package client

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// maxPayers is the number of debts that are paid at once. They share pipelines with each other and with live calls.
	maxPayers = 64
	// retryPause is how long a debt waits after the queue has failed to pay it.
	retryPause = time.Second
	// What a queued debt takes, and each further pair, attribute and unit, beside the text of their values.
	debtBytes, pairBytes, entryBytes = 750, 200, 48
)

// A queue holds the debts that could not be paid. While it has any, a goroutine goes through them in rounds.
type queue struct {
	store *store
	local *local

	mu              sync.Mutex // guards the rest, and every ticket. Take a debt's lock first
	tickets         list.List  // of *ticket, oldest first
	latest          map[digest]*ticket
	bytes, maxBytes int64
	counts          Backlog
	emptied         chan struct{} // nil without that goroutine, which closes it
}

// A ticket is a debt's place in the queue.
type ticket struct {
	debt    *debt
	user    string // picks the node
	key     digest // of the call's id, or of a sum's shape
	calls   int64
	bytes   int64
	element *list.Element // nil while it is not queued
	behind  *ticket       // an earlier one with the same key, which goes first
	retryAt time.Time
	sealed  bool // a sum that takes no more calls, as the store may have seen it
	givenUp bool // by Close, which has counted it
}

func newQueue(store *store, local *local, maxBytes int64) *queue {
	return &queue{store: store, local: local, maxBytes: maxBytes, latest: map[digest]*ticket{}}
}

func newTicket(d *debt, key digest) *ticket {
	t := &ticket{debt: d, user: d.request.user, key: key, calls: 1, bytes: debtBytes - pairBytes}
	for _, p := range d.request.pairs() {
		t.bytes += int64(pairBytes + len(p.user) + len(p.service) + len(p.group) + len(p.account) + len(p.policy))
		t.bytes += int64(entryBytes * (len(p.with) + len(p.units)))
		for _, a := range p.with {
			t.bytes += int64(len(a.value))
		}
	}
	return t
}

// keep queues a debt, unless it is queued. The caller holds its lock.
func (q *queue) keep(d *debt) {
	if d.ticket == nil {
		d.ticket = newTicket(d, d.request.idKey())
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch t := d.ticket; {
	case t.givenUp:
	case t.element != nil:
		t.retryAt, t.sealed = time.Now().Add(retryPause), d.progress != unsent
	case q.bytes+t.bytes <= q.maxBytes:
		q.push(t)
	case d.hasNoNextTry():
		q.counts.Dropped += t.calls
	}
}

// hasNoNextTry is false for an open reservation, which comes back with its next renewal and at its end.
func (d *debt) hasNoNextTry() bool { return !d.renewed || d.ended.Load() }

// paid takes a debt out of the queue, if it was there, and counts how it went. The caller holds its lock.
func (q *queue) paid(d *debt, refusal error) {
	if d.ticket == nil && refusal == nil && !d.doubtful {
		return
	}
	if refusal != nil {
		q.store.report(fmt.Errorf("the store refused what is owed to it: %w", refusal))
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	calls, wasQueued := int64(1), false
	if t := d.ticket; t != nil {
		calls, wasQueued = t.calls, q.remove(t)
	}
	switch {
	case d.ticket != nil && d.ticket.givenUp:
	case refusal != nil && d.hasNoNextTry():
		q.counts.Dropped += calls
	case d.doubtful:
		q.counts.Doubtful += calls
	case refusal == nil && wasQueued:
		q.counts.CaughtUp += calls
	}
}

// cancel takes out a debt of which the store need hear nothing. The caller holds its lock.
func (q *queue) cancel(d *debt) {
	d.cleared = true
	q.mu.Lock()
	defer q.mu.Unlock()
	if d.ticket != nil {
		q.remove(d.ticket)
	}
}

// find returns the last queued debt with the request's id, or nil.
func (q *queue) find(r *request) *debt {
	key := r.idKey()
	q.mu.Lock()
	defer q.mu.Unlock()
	if t := q.latest[key]; t != nil {
		return t.debt
	}
	return nil
}

// push needs mu.
func (q *queue) push(t *ticket) {
	t.element, t.behind = q.tickets.PushBack(t), q.latest[t.key]
	q.latest[t.key] = t
	q.bytes += t.bytes
	q.counts.Owed += t.calls
	if q.emptied == nil {
		q.emptied = make(chan struct{})
		go q.run()
	}
}

// remove needs mu.
func (q *queue) remove(t *ticket) (wasQueued bool) {
	if t.element == nil {
		return false
	}
	q.tickets.Remove(t.element)
	if q.latest[t.key] == t {
		delete(q.latest, t.key)
	}
	t.element, t.behind = nil, nil
	q.bytes -= t.bytes
	q.counts.Owed -= t.calls
	return true
}

func (q *queue) run() {
	for more := true; more; more = q.goesOn() {
		time.Sleep(trialPause)
		q.payRound()
	}
}

func (q *queue) goesOn() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.tickets.Len() > 0 {
		return true
	}
	close(q.emptied)
	q.emptied = nil
	return false
}

// payRound tries each debt that is due. One whose node is away holds up no other.
func (q *queue) payRound() {
	var payers sync.WaitGroup
	turns := make(chan struct{}, maxPayers)
	for _, t := range q.due() {
		if q.store.isAway(t.user) {
			continue
		}
		turns <- struct{}{}
		payers.Go(func() {
			defer func() { <-turns }()
			t.debt.mu.Lock()
			defer t.debt.mu.Unlock()
			if q.seal(t) {
				_ = t.debt.pay(context.Background()) // which keeps or counts it
			}
		})
	}
	payers.Wait()
}

func (q *queue) due() (due []*ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	for e := q.tickets.Front(); e != nil; e = e.Next() {
		if t := e.Value.(*ticket); !now.Before(t.retryAt) && (t.behind == nil || t.behind.element == nil) {
			due = append(due, t)
		}
	}
	return due
}

// seal stops a sum from changing, and reports whether the ticket is still queued.
func (q *queue) seal(t *ticket) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.sealed = true
	return t.element != nil
}
