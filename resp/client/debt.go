package client

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// ancientMs is an age at which no count holds a hit. A repeat of that age renews its call's receipt. If the receipt has
// lapsed, even while the repeat lay in a frozen node, it takes the call's places again and charges nothing.
const ancientMs = limit.MaxAgeMs

// A debt is a call with an id, and what the store has yet to hear of it: that it was made, that it goes on, or how it
// ended. Paying one is safe to repeat, so one that fails waits in the queue.
//
//	progress  id      while the call is open          once it has ended
//	unsent    -       record it                       record it, and settle
//	unsure    live    record it, which may repeat it  the same, and settle
//	recorded  live    renew it                        settle
//	either    lapsed  take its places again           free its places, and record what it cost above its charge
//
// A lapsed id can neither show whether the call was charged nor give anything back. Where that matters, the call is
// counted as doubtful, and is never charged again.
type debt struct {
	client *Client
	ended  atomic.Bool // set under mu

	// mu guards the rest. It is held during a payment, so that no renewal follows the settlement.
	mu       sync.Mutex
	request  *request
	at       time.Time // when the call was made
	renewed  bool      // by a Reservation
	progress progress
	receipt  receipt
	ending   ending
	doubtful bool
	cleared  bool    // nothing more will be sent
	ticket   *ticket // nil if it has never been queued
}

type progress uint8

const (
	unsent progress = iota
	unsure          // it was sent, and got no answer
	recorded
)

// A receipt is what the client knows of how long the store keeps an id.
type receipt struct {
	opened, until time.Time
	lapsed        bool // there may have been a moment without it, so a receipt that is there now may hold no charge
}

type ending struct {
	final      outcome
	at         time.Time
	mayHaveRun bool // a settlement at that cost got no answer
}

// open starts the debt of a call that was made at that time, and decided by source.
func (d *debt) open(c *Client, first *call, at time.Time, source Source) *debt {
	d.client, d.request, d.at = c, &first.request, at
	d.receipt = receipt{opened: at, until: at.Add(first.hold())}
	switch {
	case source == FromStore:
		d.progress = recorded
	case first.mayHaveRun:
		d.progress = unsure
	}
	return d
}

// finish notes how the call ended, unless it has already. The caller holds mu.
func (d *debt) finish(final outcome) {
	if d.ended.Swap(true) {
		return
	}
	d.ending = ending{final: final, at: time.Now()}
	if d.progress != recorded || d.hasLapsed() { // otherwise the settlement is sent now, and the local counts follow it
		d.client.giveBackHere(&call{op: opSettle, request: *d.request, settled: final})
	}
}

// pay tells the store what is due, and leaves the debt in the queue if that fails. The caller holds mu.
func (d *debt) pay(ctx context.Context) error {
	if d.cleared {
		return nil
	}
	err := d.tell(ctx)
	if err != nil && mayPassLater(err) {
		d.client.owed.keep(d)
		return err
	}
	d.cleared = d.ended.Load()
	d.client.owed.paid(d, err)
	return err
}

func (d *debt) tell(ctx context.Context) error {
	open := !d.ended.Load()
	if open && d.renewed {
		return d.record(ctx)
	}
	if d.progress != recorded && !d.hasLapsed() {
		if err := d.record(ctx); err != nil {
			return err
		}
	}
	if open { // and its caller's to settle
		d.doubtful = d.progress == unsure
		return nil
	}
	return d.settle(ctx)
}

// hasLapsed leaves a command an eighth of the hold to get there.
func (d *debt) hasLapsed() bool {
	if d.progress != unsent && time.Until(d.receipt.until) < d.request.hold()/8 {
		d.receipt.lapsed = true
	}
	return d.receipt.lapsed
}

// record leaves the store with an open receipt. A call that is to be undone needs one too: it stops the first copy of
// the call from being charged if that arrives late.
func (d *debt) record(ctx context.Context) error {
	sent := time.Now()
	ageMs := sent.Sub(d.at).Milliseconds()
	if d.hasLapsed() || d.progress == recorded || d.ended.Load() && d.ending.final.is(undone) {
		ageMs = ancientMs
	}
	repeat := d.repeat(ageMs)
	err := d.client.store.send(ctx, repeat)
	if d.progress == unsent && (err == nil || repeat.mayHaveRun) {
		d.progress, d.receipt = unsure, receipt{opened: sent, until: sent.Add(d.request.hold())}
	}
	// OOM is an answer too: the slots before the full one have renewed their receipts.
	if (err == nil || isFull(err)) && !d.hasLapsed() {
		d.receipt.until = sent.Add(min(d.request.hold(), MaxHold-sent.Sub(d.receipt.opened)))
		if err == nil {
			d.progress = recorded
		}
	}
	return err
}

// repeat is the call again, as one that has been made whatever the limits say.
func (d *debt) repeat(ageMs int64) *call {
	c := &call{op: opAllow, owed: true, request: d.request.clone()}
	c.delayMs = 0
	for _, p := range c.pairs() {
		p.force, p.ageMs = true, min(max(p.ageMs+ageMs, 1), ancientMs)
	}
	return c
}

func (d *debt) settle(ctx context.Context) error {
	lapsed, end := d.hasLapsed(), &d.ending
	short, over := d.request.compare(end.final)
	owesRest := short && !end.mayHaveRun
	settlement := &call{op: opSettle, owed: true, request: *d.request, settled: end.final}
	if lapsed && owesRest {
		settlement.settled = asCharged
	}
	if err := d.client.giveBack(ctx, settlement); err != nil {
		end.mayHaveRun = end.mayHaveRun || settlement.mayHaveRun && settlement.settled.is(end.final)
		return err
	}
	if settlement.found && !lapsed {
		return nil
	}
	d.doubtful = d.doubtful || d.progress == unsure || over || short && !owesRest
	if !owesRest {
		return nil
	}
	d.becomeRest()
	return d.tell(ctx)
}

// becomeRest turns the debt into one for what the call cost above its charge. That is no call of its own.
func (d *debt) becomeRest() {
	rest := d.request.withOwnID()
	for _, p := range rest.pairs() {
		*p = p.ending(d.ending.final).less(p)
		p.ageMs = 0
	}
	d.request, d.at, d.progress, d.receipt = rest, d.ending.at, unsent, receipt{}
	d.ending = ending{final: outcome{cost: keep, calls: 0}}
}

// ownHold is the hold of the calls that only record what is owed. It is how long the store may be away, just after it
// got one, before that is doubtful.
const ownHold = 10 * time.Minute

// withOwnID is a request for the same pairs that the store has never seen.
func (r *request) withOwnID() *request {
	other := r.clone()
	other.id, other.once, other.holdMs = rand.Text(), true, roundUpMs(ownHold)
	return &other
}

// compare reports whether some pair was charged less than its final cost, and whether some pair was charged more.
func (r *request) compare(final outcome) (short, over bool) {
	for _, p := range r.pairs() {
		ended := p.ending(final)
		short, over = short || ended.exceeds(p), over || p.exceeds(&ended)
	}
	return short, over || final.is(undone)
}
