package client

import "time"

// A sum is one debt for the calls of one shape and one minute that the store has never seen. Every calendar period
// starts on a whole minute, so a sum lies in one. It is recorded as of its first call, so that no window holds any of
// its hits for too long.

// clockSlack keeps a sum's time this far inside its minute, for the difference between two clocks and the way there.
const clockSlack = time.Second

// shape is equal for calls that may be summed. A count that several pairs reach is charged their largest cost, so that
// must be the same pair's in each of the calls.
func (r *request) shape(at time.Time) (d digest) {
	for i, p := range r.pairs() {
		d = d.with(uint64(r.callerOf(i, r.classOf(i))))
		minute := at.Add(-milliseconds(p.ageMs)).Truncate(time.Minute)
		d = digestOf(d, [...]int64{minute.Unix(), int64(p.cost) - int64(r.cost), int64(p.calls) - int64(r.calls)})
		for _, u := range p.units {
			d = digestOf(d.text(u.name), int64(u.value)-int64(r.units.get(u.name)))
		}
	}
	return d
}

// oweInSum notes a call that was made at that time.
func (c *Client) oweInSum(r *request, at time.Time) {
	q, key := c.owed, r.shape(at)
	q.mu.Lock()
	defer q.mu.Unlock()
	if t := q.latest[key]; t != nil && !t.sealed && t.debt.request.add(r) {
		t.calls++
		q.counts.Owed++
		return
	}
	sum := c.newSum(r, at)
	sum.ticket = newTicket(sum, key)
	// The last quarter is kept for bills, so that a flood of strangers under short limits does not crowd them out.
	if after := q.bytes + sum.ticket.bytes; after > q.maxBytes || after > q.maxBytes/4*3 && !q.local.meetsCalendar(r) {
		q.counts.Dropped++
		return
	}
	q.push(sum.ticket)
}

func (c *Client) newSum(first *request, at time.Time) *debt {
	sum := &debt{client: c, request: first.withOwnID(), at: at, ending: ending{final: asCharged}}
	sum.ended.Store(true)
	for _, p := range sum.request.pairs() {
		p.force = true
		made := at.Add(-milliseconds(p.ageMs))
		intoMinute := made.Sub(made.Truncate(time.Minute))
		p.ageMs += (intoMinute - min(max(intoMinute, clockSlack), time.Minute-clockSlack)).Milliseconds()
	}
	return sum
}

// add adds a call of the same shape, unless the sum would be more than one call can cost.
func (r *request) add(other *request) bool {
	var sums [MaxPairs]pair
	for i, p := range r.pairs() {
		var fits bool
		if sums[i], fits = p.plus(other.pairAt(i)); !fits {
			return false
		}
	}
	r.pair = sums[0]
	copy(r.and, sums[1:])
	return true
}

// withdraw takes a refund that the store never saw off the sum of its charge, if that is of the last two minutes.
func (q *queue) withdraw(refund *request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, at := range []time.Time{time.Now(), time.Now().Add(-time.Minute)} {
		if t := q.latest[refund.shape(at)]; t != nil && !t.sealed && !refund.exceeds(&t.debt.request.pair) {
			for i, p := range t.debt.request.pairs() {
				*p = p.less(refund.pairAt(i))
			}
			return
		}
	}
}
