package decide

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A Result is the answer to a request. It is good until the batch gives the next.
type Result struct {
	// Decision is that of a Take, a Peek or a Refund. For a Settle or a Reset, Allowed says whether it found anything.
	limit.Decision
	Rows []Row // if the request has Detail: by pair, then by policy
}

// A Row is what one limit says of a request.
type Row struct {
	*limit.Row
	*Source
	step *step
}

// Count returns the count that the row is of. It is not for the rows of a repeat.
func (r Row) Count() *limit.Pair { return &r.step.counts[r.Pair] }

// Key is that of Count, or of the count that it is a share of.
func (r Row) Key() *ringbuf.Key { return r.step.keyOf(r.Row) }

// A Source is where a count comes from.
type Source struct {
	Policy   string // empty for the default one
	Per      attr.Per
	FromPair int // which of the request's
	place    int // among the request's counts, by pair and then by policy
}

// conclude makes the result of a plan that is done, and counts it.
func (b *Batch) conclude(p *plan) error {
	first, home := &p.Pairs[0].key, p.steps[0]
	if p.undone {
		b.recorder.Note(first, tally.Undone)
	}
	switch b.result.Allowed = home.ok; {
	case p.err != nil:
		return p.err
	case p.Verb == Settle && home.ok:
		b.recorder.Note(first, tally.Settled)
	case p.Verb == Settle:
		b.recorder.Note(first, tally.SettledUnknown)
	case p.Verb != Reset:
		binding := p.binding()
		b.result.Describe(p.allowed(), binding.Row)
		if p.Verb == Take {
			b.record(p, binding)
		}
	}
	if p.Detail {
		b.result.Rows = p.appendRows(b.result.Rows[:0])
	}
	return nil
}

func (p *plan) allowed() bool {
	return !p.stopped && !slices.ContainsFunc(p.steps, func(s *step) bool { return !s.ok })
}

// binding returns the row that binds most. Of equals it is the first that Rows would have.
func (p *plan) binding() (most Row) {
	for _, s := range p.steps {
		row := limit.Binding(s.rows)
		if row == nil {
			continue
		}
		from := &s.sources[row.Pair]
		if most.Row == nil || row.Binds(most.Row) || from.place < most.place && !most.Binds(row) {
			most = Row{row, from, s}
		}
	}
	return most
}

func (p *plan) appendRows(rows []Row) []Row {
	for _, s := range p.steps {
		for i := range s.rows {
			rows = append(rows, Row{&s.rows[i], &s.sources[s.rows[i].Pair], s})
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return a.place - b.place })
	return rows
}

func explain(why *tally.Denial, row *limit.Row, policy string) {
	why.Set(policy, &row.Limit, row.Capacity, row.WindowMs, row.RetryMs)
}

// record counts a take.
func (b *Batch) record(p *plan, binding Row) {
	first, allowed := &p.Pairs[0].key, b.result.Allowed
	switch {
	case p.steps[0].recalled:
		b.recorder.Note(first, tally.Repeated)
	case allowed:
		b.recorder.Allowed(first)
	case binding.Row != nil:
		denied := min(binding.FromPair, len(p.Pairs)-1)
		explain(b.recorder.Denied(&p.Pairs[denied].key), binding.Row, binding.Policy)
		if !binding.step.recalled {
			b.remember(p, denied, binding.Key())
		}
	}
	if allowed && slices.ContainsFunc(p.steps, func(s *step) bool { return s.unheld }) {
		b.recorder.Note(first, tally.Unheld)
	}
	if i := slices.IndexFunc(p.steps, func(s *step) bool { return s.shadowDenied }); i >= 0 {
		s := p.steps[i]
		from := &s.shadowSources[s.shadowRow.Pair]
		explain(b.recorder.ShadowDenied(&p.Pairs[from.FromPair].key), &s.shadowRow, from.Policy)
	}
}
