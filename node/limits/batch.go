package limits

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Batch holds what has been read from the calls of one of the node's batches, and keeps its buffers from run to run.
type Batch struct {
	table *ringbuf.Table
	rules func() *rules.Set
	tally *tally.Tally

	requests []request
	pairs    []limit.Pair
	terms    []terms // one for each pair
	limits   []limit.Limit
	known    command.KnownLimits

	set         *rules.Set // of this run, once a call has needed it
	ruleWarmer  rules.Warmer
	wanted      []int // the pairs whose rules are being fetched
	shadowed    bool  // some call of this run has a shadow rule
	shadowPairs []limit.Pair

	decisions decisionWriter
	recorder  tally.Recorder
}

// A request is the pairs of one call.
type request struct {
	first, end int
	prepared   bool
}

// terms is what a call says about a pair that only the rules care for.
type terms struct {
	group  []byte
	query  rules.Query
	shadow []limit.Limit // of the rule on trial
}

// NewBatch returns an empty batch.
func NewBatch(table *ringbuf.Table, set func() *rules.Set, counts *tally.Tally) *Batch {
	return &Batch{table: table, rules: set, tally: counts, known: command.KnownLimits{}}
}

func batchOf(c *command.Call) *Batch { return c.Limiter.(*Batch) }

func (b *Batch) pairsOf(c *command.Call) []limit.Pair {
	r := &b.requests[c.Index]
	return b.pairs[r.first:r.end]
}

// addPair gives the call being parsed one more pair, whose key the caller sets.
func (b *Batch) addPair() (*limit.Pair, *terms) {
	b.pairs = append(b.pairs, limit.Pair{})
	b.terms = append(b.terms, terms{})
	return &b.pairs[len(b.pairs)-1], &b.terms[len(b.terms)-1]
}

// Prepare queues the memory that a call will need. FindRules follows.
func (b *Batch) Prepare(c *command.Call, shard *ringbuf.Shard, warmer *ringbuf.Warmer) {
	r, set := &b.requests[c.Index], b.ruleSet()
	r.prepared = true
	for i := r.first; i < r.end; i++ {
		p, t := &b.pairs[i], &b.terms[i]
		warmer.Add(shard, &p.Key)
		if set.NeedsWarming() {
			t.query.User, t.query.Service = p.Key.User, p.Key.Service
			b.ruleWarmer.Add(set, &t.query)
			b.wanted = append(b.wanted, i)
		} else {
			b.findLimits(set, p, t)
		}
	}
}

// FindRules gives the prepared calls their limits.
func (b *Batch) FindRules() {
	b.ruleWarmer.Run()
	for _, i := range b.wanted {
		b.findLimits(b.set, &b.pairs[i], &b.terms[i])
	}
	b.wanted = b.wanted[:0]
}

func (b *Batch) ruleSet() *rules.Set {
	if b.set == nil {
		b.set = b.rules()
	}
	return b.set
}

// Flush counts the decisions made so far.
func (b *Batch) Flush() { b.recorder.Flush(b.tally) }

// Reset forgets the calls.
func (b *Batch) Reset() {
	b.requests, b.pairs, b.terms, b.limits = b.requests[:0], b.pairs[:0], b.terms[:0], b.limits[:0]
	b.set, b.shadowed = nil, false
}

func (b *Batch) decide(c *command.Call, action limit.Action) error {
	r, pairs := &b.requests[c.Index], b.pairsOf(c)
	for i := r.first; i < r.end && !r.prepared; i++ {
		b.findLimits(b.ruleSet(), &b.pairs[i], &b.terms[i])
	}
	var d limit.Decision
	if err := limit.Decide(c.Shard, action, pairs, &d); err != nil {
		return fmt.Errorf("ERR %w", err)
	}
	if b.shadowed {
		b.decideShadow(r, c.Shard, action)
	}
	if action == limit.Take {
		if d.Allowed {
			b.recorder.Allowed(&pairs[0].Key)
		} else {
			b.recorder.Denied(&pairs[d.Pair].Key, tally.Denial{Limit: limit.Limit{Max: d.Limit, WindowMs: uint32(d.WindowMs)}, Capacity: d.Limit, WindowMs: d.WindowMs, RetryMs: d.RetryMs})
		}
	}
	c.Out = b.decisions.append(c.Out, &d)
	return nil
}

// findLimits looks only at the default policy.
func init() { rules.DefaultOnly = true }

var defaultLimits = []limit.Limit{rules.Default}

// findLimits gives a pair its rule's limits, unless the caller gave some and no override is in force.
func (b *Batch) findLimits(set *rules.Set, p *limit.Pair, t *terms) {
	given := len(p.Limits) > 0
	switch {
	case given && !set.Default().BeatsCaller():
		return
	case set.Empty():
		p.Limits = defaultLimits
		return
	}
	var match rules.Match
	t.query.User, t.query.Service, t.query.Group = p.Key.User, p.Key.Service, t.group
	set.Default().Lookup(&t.query, &match)
	if !given || match.Override || match.Blocked {
		p.Limits = match.Limits
	}
	if !given && len(match.Shadow) > 0 {
		t.shadow, b.shadowed = match.Shadow, true
	}
}

// decideShadow runs a call again on the counts of its shadow rules, whatever its real answer was.
func (b *Batch) decideShadow(r *request, s *ringbuf.Shard, action limit.Action) {
	pairs, enforced := b.shadowPairs[:0], b.pairs[r.first:r.end]
	for i, p := range enforced {
		if p.Limits = b.terms[r.first+i].shadow; len(p.Limits) > 0 {
			p.Key = b.shadowKey(&p.Key)
			pairs = append(pairs, p)
		}
	}
	if b.shadowPairs = pairs; len(pairs) == 0 || action == limit.Peek {
		return
	}
	var d limit.Decision
	if err := limit.Decide(s, action, pairs, &d); err == nil && action == limit.Take && !d.Allowed {
		// The recorder needs a key that outlasts this call, as those of pairs do not.
		stopped := slices.IndexFunc(enforced, func(p limit.Pair) bool { return bytes.Equal(p.Key.Service, pairs[d.Pair].Key.Service) })
		b.recorder.ShadowDenied(&enforced[stopped].Key)
	}
}

func (b *Batch) shadowKey(key *ringbuf.Key) ringbuf.Key {
	return b.table.Key(ringbuf.Shadow, key.User, key.Service)
}
