package decide

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Node is what a batch needs of its node.
type Node struct {
	Table *ringbuf.Table
	Rules func() *rules.Set
	Tally *tally.Tally
	Clock *clock.Clock
}

// A Batch holds calls that are decided together, each by its index. It keeps its buffers from run to run, so that no
// call allocates, and is for one goroutine at a time.
type Batch struct {
	node Node
	set  *rules.Set // of this run, once a call has needed it

	calls   []call
	counts  []limit.Pair  // of direct calls, and of plain ones that may be
	given   []limit.Limit // the callers' own, of plain calls
	queries []rules.Query // of plain calls, once rules are looked up for them
	plans   []*plan       // the first planned of them are in use
	planned int
	stock   stock

	longestName int // in the calls
	pairs       int

	wanted     []int // the calls that Prepare is for
	ruleWarmer rules.Warmer
	stages     stages
	reach      reach
	runner     runner
	recorder   tally.Recorder
	denied     []byte // the calls that the recorder is to remember
	lastDenied *call  // the last of those, if it is a plain call
	result     Result
}

// A call is a request, or the short cut of a plain one: a Take or Peek of two names, with at most a cost and limits.
type call struct {
	plan     *plan         // nil for a plain call, until it needs steps
	given    []limit.Limit // of a plain call
	count    int32         // of a plain or direct call
	query    int32         // of a plain call, or noQuery
	slot     uint16
	verb     Verb
	resolved bool // it has its limits
	direct   bool
}

const noQuery = -1

// NewBatch returns an empty batch.
func NewBatch(node Node) *Batch {
	b := &Batch{node: node}
	b.runner = runner{tally: node.Tally}
	b.stages.claims, b.stages.orders.open = map[mark]claim{}, map[int]int{}
	return b
}

// Reset forgets the calls.
func (b *Batch) Reset() {
	for _, p := range b.plans[:b.planned] {
		clear(p.steps)
	}
	b.stock.giveBack()
	b.calls, b.counts, b.given, b.queries = b.calls[:0], b.counts[:0], b.given[:0], b.queries[:0]
	b.set, b.planned, b.longestName, b.pairs, b.reach.calls = nil, 0, 0, 0, 0
}

// Flush counts the decisions made so far.
func (b *Batch) Flush() {
	b.recorder.Flush(b.node.Tally)
	b.denied, b.lastDenied = b.denied[:0], nil
}

func (b *Batch) ruleSet() *rules.Set {
	if b.set == nil {
		b.set = b.node.Rules()
	}
	return b.set
}

// AddPlain is Add for a plain call.
func (b *Batch) AddPlain(v Verb, user, service []byte, with *Plain) (index, slot int, err error) {
	if err := checkNames(user, service); err != nil {
		return -1, 0, err
	}
	c := b.addPlain(v, user, service, with)
	return len(b.calls) - 1, int(c.slot), nil
}

// Plain is all that a plain call can have beside its names.
type Plain struct {
	cost   uint32
	limits []limit.Limit // the batch's own
}

// Bare is for a call that has nothing but its names.
var Bare = Plain{cost: 1}

// PlainOf returns what a plain call has, for AddPlain to give later ones until the batch is Reset.
func (b *Batch) PlainOf(index int) (with Plain, isPlain bool) {
	c := &b.calls[index]
	if c.plan != nil {
		return Plain{}, false
	}
	return Plain{uint32(b.counts[c.count].Cost), c.given}, true
}

func (b *Batch) addPlain(v Verb, user, service []byte, with *Plain) *call {
	c := b.addCall(v, user)
	c.given = with.limits
	c.count, b.longestName = int32(len(b.counts)), max(b.longestName, len(user), len(service))
	count := push(&b.counts)
	count.Key.Set(b.node.Table, ringbuf.Counted, user, service)
	count.Cost = int64(with.cost)
	b.pairs++
	return c
}

func (b *Batch) addCall(v Verb, user []byte) *call {
	c := push(&b.calls)
	c.verb, c.slot, c.query = v, uint16(ring.Slot(user)), noQuery
	return c
}

// Add has fill make a request, with at least one pair. It returns the call's index, and its first user's slot.
func (b *Batch) Add(fill func(*Request) error) (index, slot int, err error) {
	p := b.newPlan()
	if err = fill(&p.Request); err == nil {
		err = p.check()
	}
	if err != nil {
		b.planned--
		return -1, 0, err
	}
	c := b.addRequest(p)
	return len(b.calls) - 1, int(c.slot), nil
}

// addRequest gives the plan of a plain call back, so that the next call finds it in the processor's cache.
func (b *Batch) addRequest(p *plan) *call {
	if pair := &p.Pairs[0]; p.isPlain() {
		b.planned--
		first := len(b.given)
		b.given = append(b.given, pair.Limits...)
		return b.addPlain(p.Verb, pair.User, pair.Service, &Plain{pair.costs.Plain, b.given[first:]})
	}
	for i := range p.Pairs {
		pair := &p.Pairs[i]
		pair.key.Set(b.node.Table, ringbuf.Counted, pair.User, pair.Service)
		b.longestName = max(b.longestName, pair.longestName())
	}
	c := b.addCall(p.Verb, p.Pairs[0].User)
	c.plan, b.pairs = p, b.pairs+len(p.Pairs)
	return c
}

// Want adds a call that will run here to those that Prepare is for.
func (b *Batch) Want(index int) { b.wanted = append(b.wanted, index) }

// Prepare finds the limits of the wanted calls, and queues the memory that they will need.
func (b *Batch) Prepare(warmer *ringbuf.Warmer) {
	b.resolveWanted()
	for _, i := range b.wanted {
		c := &b.calls[i]
		if c.direct {
			warmer.Add(b.shardOf(int(c.slot)), &b.counts[c.count].Key)
			continue
		}
		for _, s := range c.plan.steps {
			s.warm(b.shardOf(s.slot), warmer)
		}
	}
	b.wanted = b.wanted[:0]
}

func (b *Batch) shardOf(slot int) *ringbuf.Shard { return b.node.Table.Shard(ring.PartitionOf(slot)) }

func (b *Batch) resolveWanted() {
	if len(b.wanted) > 1 && b.ruleSet().NeedsWarming() {
		b.warmRules()
	}
	for _, i := range b.wanted {
		if c := &b.calls[i]; !c.resolved {
			b.resolve(c)
		}
	}
}

func (b *Batch) warmRules() {
	b.queries = slices.Grow(b.queries, len(b.wanted)) // so that none moves while the warmer has it
	for _, i := range b.wanted {
		switch c := &b.calls[i]; {
		case c.resolved:
		case c.plan == nil:
			b.ruleWarmer.Add(b.set, b.queryOf(c))
		default:
			for j := range c.plan.Pairs {
				b.ruleWarmer.Add(b.set, &c.plan.Pairs[j].Query)
			}
		}
	}
	b.ruleWarmer.Run()
}

// queryOf is for a plain call. The query keeps the room of the one that was in its place before.
func (b *Batch) queryOf(c *call) *rules.Query {
	if c.query == noQuery {
		c.query, b.queries = int32(len(b.queries)), slices.Grow(b.queries, 1)[:len(b.queries)+1]
		q, key := &b.queries[c.query], &b.counts[c.count].Key
		q.Reset()
		q.User, q.Service, q.Hint = key.User, key.Service, rules.Hint{}
	}
	return &b.queries[c.query]
}

// resolve gives a direct call its limits, and any other its steps.
func (b *Batch) resolve(c *call) {
	c.resolved = true
	if c.plan == nil {
		if c.direct = b.resolvePlain(c); c.direct {
			return
		}
		b.planPlain(c)
	} else {
		b.applyProfiles(c.plan)
		if c.direct = b.resolveRequest(c); c.direct {
			return
		}
	}
	c.plan.build(b.set, int(c.slot))
}

// applyProfiles also counts the attributes and units that no rule uses.
func (b *Batch) applyProfiles(p *plan) {
	set := b.ruleSet()
	for i := range p.Pairs {
		pair := &p.Pairs[i]
		if p.Verb == Take && pair.hasUnused(set) {
			b.recorder.Note(&pair.key, tally.Unused)
		}
		if p.Verb != Settle && set.HasProfiles() {
			p.keepGiven(&pair.Call)
			set.Apply(&pair.Query)
		}
	}
}

func (p *Pair) hasUnused(set *rules.Set) bool {
	for _, a := range p.With {
		if !set.Uses(a.Name) {
			return true
		}
	}
	return slices.ContainsFunc(p.costs.Named, func(a limit.Amount) bool {
		_, used := set.Unit(a.Name)
		return !used && len(p.Limits) == 0
	})
}

// planPlain gives a plain call the request that it stands for.
func (b *Batch) planPlain(c *call) {
	c.plan = b.newPlan()
	count := &b.counts[c.count]
	pair := c.plan.push(count.Key.User, count.Key.Service)
	c.plan.Verb, pair.key, pair.costs.Plain = c.verb, count.Key, uint32(count.Cost)
	pair.Limits = append(pair.Limits, c.given...)
	if c.query != noQuery {
		if b.set.HasProfiles() {
			c.plan.keepGiven(&pair.Call)
		}
		q := &b.queries[c.query]
		pair.Account, pair.With, pair.Hint = q.Account, append(pair.With, q.With...), q.Hint
	}
}

// A Place is where a call is answered.
type Place struct {
	// Shard is that of the call's slot, locked, unless the call has run in stages.
	Shard *ringbuf.Shard
	// LateMs is as for limit.ID.
	LateMs int64
	// Confined says that the call must not go without counts that lie in other slots.
	Confined bool
}

// Decide answers a call.
func (b *Batch) Decide(index int, at Place) (*Result, error) {
	c := &b.calls[index]
	if !c.resolved {
		b.resolve(c)
	}
	if c.direct {
		return &b.result, b.decideDirect(at.Shard, c)
	}
	if err := b.runAlone(c.plan, at); err != nil {
		return nil, err
	}
	return &b.result, b.conclude(c.plan)
}
