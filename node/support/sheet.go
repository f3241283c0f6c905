package support

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A sheet turns the copy of a partition into the counts of a report.
type sheet struct {
	*scan.Copy
	keys     []ringbuf.Key
	denials  map[keyName]denial
	detailed bool // one service was asked for

	counts []Count
	under  map[keyName][]limit.Limit // the limits that each key has been read under
	call   limit.Call
}

// read adds the counts that a call meets in a policy, and whatever else their key holds.
func (s *sheet) read(p *rules.Policy, q rules.Query) {
	why, key := p.Explain(q), keyOf(s.Table(), p, &q, limit.Unit{})
	if rule := why.Deciding(); rule != nil {
		source := FromRule
		if why.Override != nil {
			source = FromOverride
		} else if why.BuiltIn {
			source = FromBuiltIn
		}
		var m rules.Match
		p.Lookup(&q, &m)
		pair := limit.Pair{Key: key}
		if m.Give(&pair); len(m.Limits) == 0 {
			s.peek(pair, source, rule)
		}
		for limits := range limit.ByUnit(limitsFor(p, &q, m.Limits)) {
			pair.Key, pair.Limits = keyOf(s.Table(), p, &q, limits[0].Unit), limits
			s.peek(pair, source, rule)
		}
	}
	if last, denied := s.denials[nameOf(&key)]; denied && why.Override == nil && !s.wasRead(&key, last.limit) {
		s.readAsDenied(p, q, key, last)
	}
	if p.Name == "" {
		s.readRest(&key)
	}
}

// readAsDenied reads a key under the limit that last denied it, which the caller's LIMIT, GROUP or ADDRESS had chosen.
// A rule that has changed since is no longer found.
func (s *sheet) readAsDenied(p *rules.Policy, q rules.Query, key ringbuf.Key, last denial) {
	alone := limit.Pair{Key: key, Limits: []limit.Limit{last.limit}}
	if rows := peek(&s.call, s.Shard, alone); last.limit.LockedMs(new(s.Open(&key))) == 0 && (len(rows) == 0 || rows[0].Used == 0) {
		return
	}
	if !last.byRule {
		s.peek(alone, FromCaller, nil)
	} else if rule := p.RuleWith(last.limit, q.Service); rule != nil && len(q.Group) == 0 {
		s.peek(limit.Pair{Key: key, Limits: limitsFor(p, &q, ofUnit(rule.Limits, nil))}, FromRule, rule)
	}
}

func (s *sheet) wasRead(key *ringbuf.Key, l limit.Limit) bool {
	return slices.Contains(s.under[nameOf(key)], l)
}

func (s *sheet) peek(pair limit.Pair, source string, rule *rules.Entry) {
	add := func(c Count) {
		c.Source, c.pair = source, pair
		if rule != nil && source != FromBuiltIn {
			c.Rule = rule.String()
		}
		if s.detailed || c.Used > 0 || c.Blocked {
			s.counts = append(s.counts, c)
		}
	}
	if len(pair.Limits) == 0 {
		c := newCount(&pair.Key, KindUnlimited)
		c.Limit = limit.Unlimited
		add(c)
	}
	for _, row := range peek(&s.call, s.Shard, pair) {
		if name := nameOf(&pair.Key); !s.wasRead(&pair.Key, row.Limit) {
			s.under[name] = append(s.under[name], row.Limit)
			add(s.countOf(&pair, row))
		}
	}
}

// peek returns what each limit says of a call of cost 1. It is good until the call is next used.
func peek(call *limit.Call, shard *ringbuf.Shard, pair limit.Pair) []limit.Row {
	pair.Cost = 1
	call.Action, call.Pairs = limit.Peek, append(call.Pairs[:0], pair)
	_ = call.Run(shard) // a caller's ninth window is the only error, and has no row
	return call.Rows
}

func (s *sheet) countOf(pair *limit.Pair, row limit.Row) Count {
	r, l := s.Open(&pair.Key), row.Limit
	c := newCount(&pair.Key, l.Kind.String())
	c.billed = l.IsBilled()
	c.Limit, c.Capacity, c.Used, c.Remaining = l.String(), row.Capacity, row.Used, row.Remaining
	c.RetryMs, c.ResetMs, c.WindowMs, c.Blocked = row.RetryMs, row.ResetMs, row.WindowMs, !row.Allowed
	if l.LockoutMs > 0 {
		c.LockedMs = l.LockedMs(&r)
	}
	if l.Slides() {
		c.Hits = s.hitsOf(pair, &l)
	}
	return c
}

func (s *sheet) hitsOf(pair *limit.Pair, l *limit.Limit) (hits [][2]int64) {
	if !s.detailed {
		return nil
	}
	for _, hit := range l.Hits(new(s.Open(&pair.Key)), pair) {
		hits = append(hits, [2]int64{s.Now() - hit.TimeMs, hit.Weight})
	}
	return hits
}

// readRest adds what a key holds under limits that are not known: those that callers gave, and that have not denied.
func (s *sheet) readRest(key *ringbuf.Key) {
	r, known := s.Open(key), s.under[nameOf(key)]
	for _, h := range limit.Holdings(&r) {
		pair := limit.Pair{Key: *key, Limits: known, ByRule: true}
		isKnown := slices.ContainsFunc(known, func(l limit.Limit) bool { return h.Is(&r, &pair, l) })
		if isKnown || h.IsReplaced(&r, &pair) {
			continue
		}
		c := newCount(key, h.Kind.String())
		c.Used, c.ResetMs, c.WindowMs = h.Used, h.ResetMs, h.WindowMs
		if l := (limit.Limit{Kind: h.Kind, WindowMs: uint32(h.WindowMs), Calls: h.Calls}); l.Slides() {
			c.Hits = s.hitsOf(&limit.Pair{Key: *key}, &l)
		}
		s.counts = append(s.counts, c)
	}
	leftMs := limit.LongestLockoutMs(&r)
	if leftMs > 0 && !slices.ContainsFunc(known, func(l limit.Limit) bool { return l.LockedMs(&r) == leftMs }) {
		c := newCount(key, KindLockout)
		c.Blocked, c.LockedMs, c.RetryMs, c.ResetMs = true, leftMs, leftMs, leftMs
		s.counts = append(s.counts, c)
	}
}
