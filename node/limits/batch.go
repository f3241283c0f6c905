package limits

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Batch holds this package's calls in one of the node's batches. It keeps its buffers from run to run, so that no
// call allocates, and is for one goroutine at a time.
type Batch struct {
	table *ringbuf.Table
	rules func() *rules.Set
	tally *tally.Tally
	env   *command.Env // of the calls

	// What has been parsed. A request's pairs, and its queries, lie side by side.
	requests []request
	pairs    []limit.Pair
	queries  []rules.Query
	limits   []limit.Limit
	known    command.KnownLimits
	plans    []*plan // the first planned of them are in use
	planned  int
	stock    stock

	longestName int // in the pairs

	set        *rules.Set // of this run, once a call has needed it
	wanted     []int      // the requests that Prepare is for
	ruleWarmer rules.Warmer

	stages   stages
	reach    reach
	runner   runner
	replies  replyWriter
	recorder tally.Recorder

	// scripted is for calls from scripts, which come while this batch's own are running.
	scripted *Batch
}

// A request is one call.
type request struct {
	plan       *plan // nil for a direct call
	first, end int32 // of its pairs
	query      int32 // the first pair's, or noQuery if the call has only names
	slot       uint16
	verb       verb
	resolved   bool // it has its limits
}

const noQuery = -1

// NewBatch returns an empty batch.
func NewBatch(table *ringbuf.Table, set func() *rules.Set, counts *tally.Tally) *Batch {
	b := &Batch{table: table, rules: set, tally: counts, known: command.KnownLimits{}}
	b.runner = runner{tally: counts, recorder: &b.recorder}
	return b
}

func batchOf(c *command.Call) *Batch {
	b := c.Limiter.(*Batch)
	if c.InScript {
		if b.scripted == nil {
			b.scripted = NewBatch(b.table, b.rules, b.tally)
		}
		b = b.scripted
	}
	if b.env != c.Env {
		b.env = c.Env
	}
	return b
}

// Reset forgets the calls.
func (b *Batch) Reset() {
	for _, p := range b.plans[:b.planned] {
		clear(p.steps)
	}
	b.stock.giveBack()
	b.requests, b.pairs, b.queries, b.limits = b.requests[:0], b.pairs[:0], b.queries[:0], b.limits[:0]
	b.set, b.planned, b.longestName, b.reach.calls = nil, 0, 0, 0
}

// Flush counts the decisions made so far.
func (b *Batch) Flush() { b.recorder.Flush(b.tally) }

func (b *Batch) ruleSet() *rules.Set {
	if b.set == nil {
		b.set = b.rules()
	}
	return b.set
}

// push adds a zero item to a list, for the caller to fill in. An item that was filled in elsewhere and then copied
// would stall the processor, which cannot read as one word what it has just written in pieces.
func push[T any](list *[]T) *T {
	var zero T
	*list = append(*list, zero)
	return &(*list)[len(*list)-1]
}

func (b *Batch) addQuery(p *limit.Pair) *rules.Query {
	q := push(&b.queries)
	q.User, q.Service = p.Key.User, p.Key.Service
	return q
}

// queriesOf returns one query for each of a request's pairs.
func (b *Batch) queriesOf(r *request) []rules.Query {
	if r.query == noQuery {
		r.query = int32(len(b.queries))
		b.addQuery(&b.pairs[r.first])
	}
	return b.queries[r.query:][:r.end-r.first]
}

// Want adds a call that will run here to those that Prepare is for.
func (b *Batch) Want(c *command.Call) { b.wanted = append(b.wanted, c.Index) }

// Prepare finds the limits of the wanted calls, and queues the memory that they will need.
func (b *Batch) Prepare(warmer *ringbuf.Warmer) {
	b.resolveWanted()
	for _, i := range b.wanted {
		r := &b.requests[i]
		if r.plan == nil {
			warmer.Add(b.shardOf(int(r.slot)), &b.pairs[r.first].Key)
			continue
		}
		for _, s := range r.plan.steps {
			s.warm(b.shardOf(s.slot), warmer)
		}
	}
	b.wanted = b.wanted[:0]
}

func (b *Batch) shardOf(slot int) *ringbuf.Shard { return b.table.Shard(ring.PartitionOf(slot)) }

func (b *Batch) resolveWanted() {
	if len(b.wanted) > 1 && b.ruleSet().NeedsWarming() {
		b.warmRules()
	}
	for _, i := range b.wanted {
		if r := &b.requests[i]; !r.resolved {
			b.resolve(r)
		}
	}
}

func (b *Batch) warmRules() {
	b.queries = slices.Grow(b.queries, len(b.wanted)) // so that none moves while the warmer has it
	for _, i := range b.wanted {
		if r := &b.requests[i]; !r.resolved {
			queries := b.queriesOf(r)
			for j := range queries {
				b.ruleWarmer.Add(b.set, &queries[j])
			}
		}
	}
	b.ruleWarmer.Run()
}

// resolve gives a direct call its limits, and any other its steps.
func (b *Batch) resolve(r *request) {
	r.resolved = true
	if r.plan == nil && b.resolveDirect(r) {
		return
	}
	if r.plan == nil {
		r.plan = b.newPlan()
	}
	r.plan.begin(r, b.pairs[r.first:r.end])
	r.plan.build(b.ruleSet(), b.queriesOf(r), b.env.Clock)
}

var defaultLimits = []limit.Limit{rules.Default}

// resolveDirect changes nothing and is false if the call needs a plan.
func (b *Batch) resolveDirect(r *request) bool {
	p, set := &b.pairs[r.first], b.ruleSet()
	if set.Empty() {
		if len(p.Limits) == 0 {
			p.Limits, p.ByRule = defaultLimits, true
		}
		return true
	}
	var m rules.Match
	q := &b.queriesOf(r)[0]
	for _, policy := range set.Policies()[1:] {
		policy.Lookup(q, &m)
		if len(m.Limits)+len(m.Shadow)+len(m.Lifted) > 0 {
			return false
		}
	}
	if lookUpDefault(set, q, p.Limits, &m); len(m.Shadow) > 0 || m.Override {
		return false
	}
	byRule := isByRule(p.Limits, &m)
	m.Give(p)
	p.ByRule, p.Listed = byRule, hasCalendar(p.Limits) && set.Names(q)
	return true
}

func hasCalendar(limits []limit.Limit) bool {
	for i := range limits {
		if limits[i].Kind == limit.Period {
			return true
		}
	}
	return false
}

// lookUpDefault is the default policy's Lookup for a caller that may have given limits of its own.
func lookUpDefault(set *rules.Set, q *rules.Query, given []limit.Limit, m *rules.Match) {
	policy := set.Default()
	if len(given) > 0 && !policy.BeatsCaller() {
		*m = rules.Match{Limits: given}
		return
	}
	policy.Lookup(q, m)
	switch {
	case len(given) == 0:
	case m.Override || m.Blocked:
		m.Shadow = nil
	default:
		*m = rules.Match{Limits: given}
	}
}

func isByRule(given []limit.Limit, m *rules.Match) bool {
	return len(given) == 0 || m.Override || m.Blocked
}

// answer appends a call's reply. Unless the batch ran in stages, the call's shard is locked.
func (b *Batch) answer(c *command.Call) error {
	r := &b.requests[c.Index]
	if !r.resolved {
		b.resolve(r)
	}
	if r.plan == nil {
		return b.decideDirect(c, r)
	}
	if err := b.runAlone(c, r.plan); err != nil {
		return err
	}
	return b.reply(&c.Reply, r.plan)
}

func (b *Batch) decideDirect(c *command.Call, r *request) error {
	p, call := &b.pairs[r.first], &b.runner.call
	d := &call.Decision
	quick := r.verb == take && limit.TakeDirectly(c.Shard, p, d)
	if !quick {
		call.Action, call.Pairs = actions[r.verb], b.pairs[r.first:r.end]
		call.DelayMs, call.Undoable, call.ID.Key.Kind = 0, false, ringbuf.Counted
		if err := call.Run(c.Shard); err != nil {
			return refusal(err)
		}
	}
	switch {
	case r.verb != take:
	case d.Allowed:
		b.recorder.Allowed(&p.Key)
		if !quick && call.Unheld {
			b.recorder.Note(&p.Key, tally.Unheld)
		}
	case quick:
		b.recorder.DeniedBy(p, &p.Limits[0])
		b.recorder.Denied(&p.Key, tally.Denial{Limit: p.Limits[0], Capacity: d.Limit, WindowMs: d.WindowMs, RetryMs: d.RetryMs})
	default:
		row := limit.Binding(call.Rows)
		b.recorder.DeniedBy(p, &row.Limit)
		b.recorder.Denied(&p.Key, denialBy(row))
	}
	c.Out = b.replies.decisions.append(c.Out, d)
	return nil
}

// refusal is the reply to a call that its counts could not take.
func refusal(err error) error {
	if errors.Is(err, limit.ErrNoRoom) {
		return fmt.Errorf("OOM %w", err)
	}
	return fmt.Errorf("ERR %w", err)
}
