package decide

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Calls that cross slots run in stages. In each, every call in turn goes as far as it can on this node, and then the
// steps for other nodes leave together. So calls whose slots are all here run one after another, and a pipeline takes
// as many round trips as its longest call.
//
// Calls must take effect in order on any one count, though a later one can get there sooner. So a call that is left
// unfinished claims the subjects that it has yet to reach, and later calls wait a stage rather than pass a claim.

// A Host is the node, as the stages need it.
type Host interface {
	// Decides reports whether this node decides for a slot. Once false, it stays so until Await.
	Decides(slot int) bool
	// Lock returns the slot's shard if Decides is true, and keeps it locked until the next Lock or Await.
	Lock(slot int) *ringbuf.Shard
	// LateMs is as for limit.ID.
	LateMs() int64
	// Send queues an order for AddOrder at the node that decides. once says that it must not run twice.
	Send(slot int, order []byte, once bool)
	// Await ends a stage. It returns the replies to what was sent, in order, good until the next Await.
	Await() []Reply
}

// A Reply is what Serve gave for an order, or why there is none.
type Reply struct {
	Result []byte
	Err    error
}

// A mark stands for the subject of a count, or for a call's id, on any node.
type mark uint32

// A claim is why later calls wait for a mark.
type claim uint8

const (
	// ahead is for a step that has yet to run. Every later step waits.
	ahead claim = 1 << iota
	// undecided is for a charge that may yet be undone. A take goes on, as a racing one would; other calls wait.
	undecided
)

// stages is what a batch keeps while it runs in stages.
type stages struct {
	waiting []*plan
	orders  orders
	convoy  convoy
	claims  map[mark]claim
	// settling is set once a settle has yet to learn its other slots. Later calls then go no further than home.
	settling bool
}

// isPlain reports whether the calls need no plans, but for shadow rules and overrides.
func (b *Batch) isPlain() bool { return len(b.calls) == 0 || b.planned == 0 && b.ruleSet().Plain() }

// NeedsStages reports whether any call reaches beyond its first user's slot.
func (b *Batch) NeedsStages() bool {
	if b.isPlain() {
		return false
	}
	for i := range b.calls {
		b.wanted = append(b.wanted, i)
	}
	b.resolveWanted()
	b.wanted = b.wanted[:0]
	return slices.ContainsFunc(b.calls, func(c call) bool { return !c.direct && c.plan.crosses() })
}

// RunStages decides the calls, wherever their slots are. Their handlers then need no lock, and only write the replies.
func (b *Batch) RunStages(host Host, warmer *ringbuf.Warmer) {
	st := &b.stages
	for i := range b.calls {
		if !b.IsStaged(i) {
			continue
		}
		c := &b.calls[i]
		if c.direct {
			b.planDirect(c)
		}
		for _, s := range c.plan.steps {
			if len(b.calls)+len(c.plan.steps) > 2 && host.Decides(s.slot) {
				s.warm(b.shardOf(s.slot), warmer)
			}
		}
		st.waiting = append(st.waiting, c.plan)
	}
	warmer.Run()
	for len(st.waiting) > 0 {
		b.runStage(host)
	}
}

func (b *Batch) runStage(host Host) {
	st := &b.stages
	clear(st.claims)
	st.settling = false
	for _, p := range st.waiting {
		if p.Verb != Take {
			b.runConvoy(host) // whose calls claim nothing, though they may yet be undone
		}
		if inConvoy := b.push(host, p); !inConvoy && !p.done() {
			st.claim(p)
		}
	}
	b.runConvoy(host)
	st.orders.exchange(host, st.waiting, (*plan).advance)
	st.waiting = slices.DeleteFunc(st.waiting, (*plan).done)
}

// push runs or sends a call's steps until none is ready and free to go.
func (b *Batch) push(host Host, p *plan) (inConvoy bool) {
	st := &b.stages
	for {
		i := slices.IndexFunc(p.steps, func(s *step) bool { return s.state == ready && (len(st.claims) == 0 || !st.blocks(p, s)) })
		if i < 0 {
			return false
		}
		s := p.steps[i]
		if st.convoy.join(p, s) {
			return true
		}
		if st.convoy.isIn(s.slot) {
			b.runConvoy(host)
		}
		if b.runOrSend(host, p, s) {
			p.advance(s)
			st.convoy.follow(s)
		} else {
			s.state = sent
		}
	}
}

func (b *Batch) runOrSend(host Host, p *plan, s *step) (ran bool) {
	if shard := host.Lock(s.slot); shard != nil {
		b.runner.run(shard, s, host.LateMs())
		return true
	}
	b.stages.orders.add(p, s)
	return false
}

func (st *stages) blocks(p *plan, s *step) bool {
	switch {
	case s.verb == undo:
		return false
	case st.settling && s.slot != p.home, p.ID != nil && st.claims[p.idMark()] != 0:
		return true
	}
	waitsFor := ahead | undecided
	if p.Verb == Take || p.Verb == Settle {
		waitsFor = ahead
	}
	return slices.ContainsFunc(p.marksOf(s), func(m mark) bool { return st.claims[m]&waitsFor != 0 })
}

func (st *stages) claim(p *plan) {
	if p.ID != nil {
		st.claims[p.idMark()] |= ahead
	}
	st.settling = st.settling || p.Verb == Settle && p.steps[0].state != answered
	for _, s := range p.steps {
		var why claim
		switch {
		case s.state == ready || s.state == idle && !p.stopped:
			why = ahead
		case s.undoable && !p.stopped:
			why = undecided
		default:
			continue
		}
		for _, m := range p.marksOf(s) {
			st.claims[m] |= why
		}
	}
}

func (p *plan) idMark() mark { return mark(p.Pairs[0].key.Hash() ^ xxhash.Sum64(p.ID)) }

// marksOf returns those of a step's subjects.
func (p *plan) marksOf(s *step) []mark {
	if len(s.marks) > 0 {
		return s.marks
	}
	add := func(subject []byte) {
		if m := mark(xxhash.Sum64(subject)); !slices.Contains(s.marks, m) {
			s.marks = append(s.marks, m)
		}
	}
	if s.slot == p.home {
		add(p.Pairs[0].key.User)
	}
	for _, counts := range [...][]limit.Pair{s.counts, s.shadows} {
		for i := range counts {
			add(counts[i].Key.User)
		}
	}
	return s.marks
}
