package limits_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A model decides calls the plain way: one at a time, with every hit in a list, and with no slots.
type model struct {
	nowMs, wallStepMs int64
	policies          []modelPolicy // the default one first, then by name
	subjects          map[string]*subject
	receipts          map[string]*receipt
}

// A modelPolicy has one rule, for every call.
type modelPolicy struct {
	name, per string
	limits    []limit.Limit
}

// A subject is the counts of one user, account or the like under one policy.
type subject struct {
	counts map[limit.Limit]*count // by the limit without its numbers
	ruled  *count                 // the sliding window that the rule last had
}

type count struct {
	windowMs      int64
	hits          []*hit
	debt, debtAt  int64 // of a bucket, in tokens times its window
	lockedAt      int64
	lockedUntilMs int64
	heir          *count // the window that has replaced it
}

type hit struct {
	atMs, weight int64
	periodMs     int64 // when its calendar period began
	untilMs      int64 // of a hold
	heir         *hit  // its copy in the window that has replaced its own
}

type receipt struct {
	call          string
	rows          []row
	charges       []charge
	atMs, untilMs int64
	settled       bool
	retried       bool // and denied
}

type charge struct {
	*use
	hit    *hit
	amount int64
}

// A use is a limit that a call meets.
type use struct {
	limit  limit.Limit
	count  *count
	policy string
	cost   int64
	force  bool
}

type row struct {
	policy                      string
	limit                       limit.Limit
	allowed, delayed            bool
	remaining, retryMs, resetMs int64
	windowMs                    int64
}

type modelPair struct {
	user, service, account, address string
	limits                          []limit.Limit
	cost                            int64
	force                           bool
}

type modelCall struct {
	pairs           []modelPair
	id              string
	holdMs, delayMs int64
}

func (m *model) subjectOf(policy modelPolicy, p modelPair) *subject {
	names := map[string]string{"user": p.user, "service": p.service, "account": cmp.Or(p.account, p.user), "address": p.address}
	names["subnet"] = p.address[:strings.LastIndex(p.address, ".")+1]
	key := policy.name
	for _, field := range strings.FieldsFunc(policy.per, func(r rune) bool { return r == ',' }) {
		if names[field] == "" {
			return nil
		}
		key += " " + field + "=" + names[field]
	}
	if m.subjects[key] == nil {
		m.subjects[key] = &subject{counts: map[limit.Limit]*count{}}
	}
	return m.subjects[key]
}

func (m *model) countOf(s *subject, l limit.Limit, byRule bool) *count {
	l.Max, l.Burst, l.LockoutMs = 0, 0, 0
	c := s.counts[l]
	if c == nil {
		c = &count{windowMs: int64(l.WindowMs)}
		s.counts[l] = c
	}
	if byRule && l.Kind == limit.Window && !l.Calls && s.ruled != c {
		if s.ruled != nil {
			for _, h := range m.inWindow(s.ruled) {
				h.heir = new(*h)
				c.hits = append(c.hits, h.heir)
			}
			s.ruled.heir = c
		}
		s.ruled = c
	}
	return c
}

func (m *model) uses(call modelCall) (uses []*use) {
	for _, p := range call.pairs {
		for i, policy := range m.policies {
			s, limits := m.subjectOf(policy, p), policy.limits
			given := i == 0 && p.limits != nil
			if given {
				limits = p.limits
			}
			for j := 0; s != nil && j < len(limits); j++ {
				c := m.countOf(s, limits[j], !given)
				if at := slices.IndexFunc(uses, func(u *use) bool { return u.count == c }); at >= 0 {
					uses[at].cost = max(uses[at].cost, p.cost)
				} else {
					uses = append(uses, &use{limits[j], c, policy.name, p.cost, p.force})
				}
			}
		}
	}
	return uses
}

func (u *use) amount(cost int64) int64 {
	if u.limit.Calls || u.limit.Kind == limit.Concurrent {
		return 1
	}
	return cost
}

func (m *model) inWindow(c *count) []*hit {
	return slices.DeleteFunc(slices.Clone(c.hits), func(h *hit) bool { return h.weight == 0 || h.atMs+c.windowMs <= m.nowMs })
}

// period works the bounds out from the limit's text.
func (m *model) period(l limit.Limit) (startMs, endMs int64) {
	text, zone, _ := strings.Cut(l.Calendar.String(), " in ")
	place, _ := time.LoadLocation(zone)
	begins := func(day time.Time) bool {
		lastOfMonth := day.AddDate(0, 0, 1).Day() == 1
		return map[string]bool{
			"calendar day": true, "calendar week": day.Weekday() == time.Monday, "calendar month": day.Day() == 1,
			"calendar month from 31": lastOfMonth, "calendar year": day.YearDay() == 1,
		}[text]
	}
	year, month, day := time.UnixMilli(m.nowMs + m.wallStepMs).In(place).Date()
	start := time.Date(year, month, day, 0, 0, 0, 0, place)
	end := start.AddDate(0, 0, 1)
	for !begins(start) {
		start = start.AddDate(0, 0, -1)
	}
	for !begins(end) {
		end = end.AddDate(0, 0, 1)
	}
	return start.UnixMilli(), end.UnixMilli()
}

// live returns the hits that count now, oldest first, and for each how long it will.
func (m *model) live(u *use) (hits []*hit, leftMs []int64, windowMs int64) {
	var startMs, endMs int64
	if u.limit.Kind == limit.Period {
		startMs, endMs = m.period(u.limit)
	}
	for _, h := range u.count.hits {
		left := h.atMs + u.count.windowMs - m.nowMs
		switch {
		case u.limit.Kind == limit.Concurrent:
			left = h.untilMs - m.nowMs
		case u.limit.Kind == limit.Period && h.periodMs == startMs:
			left = endMs - m.nowMs - m.wallStepMs
		case u.limit.Kind == limit.Period:
			left = 0
		}
		if left > 0 && h.weight > 0 {
			hits, leftMs = append(hits, h), append(leftMs, left)
		}
	}
	return hits, leftMs, u.count.windowMs + endMs - startMs
}

func (m *model) debt(u *use) *int64 {
	c := u.count
	c.debt, c.debtAt = max(c.debt-(m.nowMs-c.debtAt)*u.limit.Max, 0), m.nowMs
	return &c.debt
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

func (m *model) readBucket(u *use, amount int64, r *row) {
	debt, unit, rate, burst := *m.debt(u), int64(u.limit.WindowMs), u.limit.Max, int64(u.limit.Burst)
	r.remaining, r.resetMs, r.windowMs = max(burst-divideUp(debt, unit), 0), divideUp(debt, rate), divideUp(burst*unit, rate)
	if amount > r.remaining {
		r.retryMs = divideUp(debt+(amount-burst)*unit, rate)
	}
}

func (m *model) readHits(u *use, amount int64, r *row) {
	hits, leftMs, windowMs := m.live(u)
	var used int64
	for i, h := range hits {
		used, r.resetMs = used+h.weight, max(r.resetMs, leftMs[i])
	}
	r.remaining, r.windowMs = max(u.limit.Max-used, 0), windowMs
	for i := 0; amount > 0 && used+amount > u.limit.Max && i < len(hits); i++ {
		used, r.retryMs = used-hits[i].weight, leftMs[i]
	}
}

func (m *model) read(u *use, cost, delayMs int64) row {
	r, amount := row{policy: u.policy, limit: u.limit}, u.amount(cost)
	if u.limit.Kind == limit.Bucket {
		m.readBucket(u, amount, &r)
	} else {
		m.readHits(u, amount, &r)
		delayMs = 0
	}
	switch {
	case amount > u.limit.Capacity():
		r.retryMs = -1
	case r.retryMs <= delayMs:
		r.allowed, r.delayed = true, r.retryMs > 0
	default:
		r.retryMs -= delayMs
	}
	if lockedMs := u.count.lockedUntilMs - m.nowMs; lockedMs > 0 && u.limit.LockoutMs > 0 {
		if r.allowed {
			r.retryMs = lockedMs
		} else if r.retryMs > 0 {
			r.retryMs = max(r.retryMs, lockedMs)
		}
		r.allowed, r.delayed, r.remaining, r.resetMs = false, false, 0, max(r.resetMs, lockedMs)
	}
	return r
}

func (m *model) charge(u *use, amount, untilMs int64) charge {
	h := &hit{atMs: m.nowMs, weight: amount, untilMs: untilMs}
	switch u.limit.Kind {
	case limit.Bucket:
		*m.debt(u) += amount * int64(u.limit.WindowMs)
	case limit.Period:
		h.periodMs, _ = m.period(u.limit)
	}
	u.count.hits = append(u.count.hits, h)
	return charge{u, h, amount}
}

func (m *model) peek(call modelCall) (rows []row) {
	for _, u := range m.uses(call) {
		rows = append(rows, m.read(u, u.cost, call.delayMs))
	}
	return rows
}

func allAllow(rows []row) bool {
	return !slices.ContainsFunc(rows, func(r row) bool { return !r.allowed })
}

func (m *model) receiptOf(call modelCall) (key string, found *receipt) {
	key = fmt.Sprint(call.pairs[0].user, " ", call.pairs[0].service, " ", call.id)
	if r := m.receipts[key]; r != nil && r.untilMs > m.nowMs {
		return key, r
	}
	return key, nil
}

// take returns nil for a repeat that is not the first call.
func (m *model) take(call modelCall) []row {
	var text string
	for _, p := range call.pairs {
		text += fmt.Sprint(p.user, p.service, p.cost, ";")
	}
	key, first := m.receiptOf(call)
	switch {
	case first == nil || first.settled:
	case first.call != text:
		return nil
	default:
		m.renew(first, call.holdMs)
		return first.rows
	}
	uses, rows := m.uses(call), m.peek(call)
	if !allAllow(rows) {
		if first != nil {
			first.retried = true
		}
		return m.deny(call, uses, rows)
	}
	r := &receipt{call: text, rows: rows, atMs: m.nowMs, untilMs: m.nowMs + call.holdMs}
	for i, u := range uses {
		r.charges = append(r.charges, m.charge(u, u.amount(u.cost), r.untilMs))
		after := m.read(u, 0, 0)
		rows[i].remaining, rows[i].resetMs = after.remaining, after.resetMs
	}
	if call.id != "" {
		m.receipts[key] = r
	}
	return rows
}

func (m *model) renew(r *receipt, holdMs int64) {
	r.untilMs = max(r.untilMs, min(m.nowMs+holdMs, r.atMs+24*time.Hour.Milliseconds()))
	for _, c := range r.charges {
		c.hit.untilMs = r.untilMs
	}
}

func (m *model) deny(call modelCall, uses []*use, rows []row) []row {
	for i, u := range uses {
		c, fitted := u.count, rows[i].allowed
		if !fitted && rows[i].retryMs > 0 && u.limit.LockoutMs > 0 && c.lockedUntilMs <= m.nowMs {
			c.lockedAt, c.lockedUntilMs = m.nowMs, m.nowMs+int64(u.limit.LockoutMs)
			rows[i] = m.read(u, u.cost, call.delayMs)
		}
		if u.force {
			m.charge(u, u.amount(u.cost), 0)
			rows[i] = m.read(u, 1, call.delayMs)
			rows[i].allowed = fitted
		}
	}
	return rows
}

func (m *model) refund(call modelCall) (rows []row) {
	for _, u := range m.uses(call) {
		if left := u.cost; !u.limit.Calls && u.limit.Kind != limit.Concurrent {
			*m.debt(u) = max(*m.debt(u)-left*int64(u.limit.WindowMs), 0)
			hits, _, _ := m.live(u)
			takeOff(hits, left)
		}
		rows = append(rows, m.read(u, 1, 0))
	}
	return rows
}

func takeOff(hits []*hit, weight int64) {
	for _, h := range slices.Backward(hits) {
		given := min(weight, h.weight)
		h.weight, weight = h.weight-given, weight-given
	}
}

// settle keeps the cost if that is -1.
func (m *model) settle(call modelCall, cost int64) (found bool) {
	_, r := m.receiptOf(call)
	if r == nil || r.settled {
		return r != nil
	}
	r.settled = true
	for _, c := range r.charges {
		switch {
		case c.limit.Kind == limit.Concurrent:
			c.hit.weight = 0
		case cost < 0 || c.limit.Calls && cost > 0:
		case cost > c.amount:
			now := *c.use
			for now.count.heir != nil {
				now.count = now.count.heir
			}
			m.charge(&now, cost-c.amount, 0)
		case c.limit.Kind == limit.Period: // it keeps only a total
			left := (c.amount - cost) * int64(number(slices.Contains(c.count.hits, c.hit)))
			takeOff(slices.DeleteFunc(slices.Clone(c.count.hits), func(h *hit) bool { return h.periodMs != c.hit.periodMs }), left)
		default:
			for h := c.hit; h != nil; h = h.heir {
				h.weight = max(h.weight-(c.amount-cost), 0)
			}
			*m.debt(c.use) = max(*m.debt(c.use)-(c.amount-cost)*int64(c.limit.WindowMs), 0)
			if cost == 0 && c.amount > 0 && c.count.lockedAt >= r.atMs {
				c.count.lockedUntilMs = 0
			}
		}
	}
	return true
}

func (m *model) reset(policy modelPolicy, p modelPair) {
	for _, c := range m.subjectOf(policy, p).counts {
		*c = count{windowMs: c.windowMs, heir: c.heir}
	}
}
