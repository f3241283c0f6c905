package limits

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// maxTexts is more limits than a service's callers meet. Past it, all their texts are forgotten.
const maxTexts = 256

// A replyWriter keeps what spares the next reply some work.
type replyWriter struct {
	decisions decisionWriter
	rows      []shownRow
	texts     map[limit.Limit]string
}

// reply appends the reply of a plan that is done, and counts it.
func (b *Batch) reply(out *command.Reply, p *plan) error {
	first, home := &p.pairs[0].Key, p.steps[0]
	if p.undone {
		b.recorder.Note(first, tally.Undone)
	}
	switch {
	case p.err != nil:
		return p.err
	case p.verb == settle && home.ok:
		b.recorder.Note(first, tally.Settled)
	case p.verb == settle:
		b.recorder.Note(first, tally.SettledUnknown)
	case p.verb != reset:
		b.replyDecision(out, p)
		return nil
	}
	out.Bool(home.ok)
	return nil
}

func (b *Batch) replyDecision(out *command.Reply, p *plan) {
	w := &b.replies
	binding := w.gather(p)
	var d limit.Decision
	d.Describe(p.allowed(), binding.Row)
	if p.verb == take {
		b.record(p, d.Allowed, binding)
	}
	start := len(out.Out)
	out.Out = w.decisions.append(out.Out, &d)
	if p.given&(optionDetail|optionVerbose) != 0 {
		out.Out[start+1]++ // an array of seven
		w.appendDetail(out, p.given&optionVerbose != 0)
	}
}

func (p *plan) allowed() bool {
	return !p.stopped && !slices.ContainsFunc(p.steps, func(s *step) bool { return !s.ok })
}

// A shownRow is a row of one of a call's steps, and where its count comes from.
type shownRow struct {
	*limit.Row
	from *source
}

// gather lists the rows of all steps, by pair and then by policy, and returns the first of those that bind most.
func (w *replyWriter) gather(p *plan) (binding shownRow) {
	w.rows = w.rows[:0]
	for _, s := range p.steps {
		for i := range s.rows {
			w.rows = append(w.rows, shownRow{&s.rows[i], &s.sources[s.rows[i].Pair]})
		}
	}
	byPlace := func(a, b shownRow) int { return a.from.place - b.from.place }
	if !slices.IsSortedFunc(w.rows, byPlace) {
		slices.SortStableFunc(w.rows, byPlace)
	}
	for _, row := range w.rows {
		if binding.Row == nil || row.Binds(binding.Row) {
			binding = row
		}
	}
	return binding
}

func denialBy(row *limit.Row) tally.Denial {
	return tally.Denial{Limit: row.Limit, Capacity: row.Capacity, WindowMs: row.WindowMs, RetryMs: row.RetryMs}
}

func (b *Batch) record(p *plan, allowed bool, binding shownRow) {
	first := &p.pairs[0].Key
	switch {
	case allowed && p.steps[0].repeat:
		b.recorder.Note(first, tally.Repeated)
	case allowed:
		b.recorder.Allowed(first)
	default:
		from, why := binding.from, denialBy(binding.Row)
		why.Policy = from.policy
		b.recorder.Denied(&p.pairs[from.pair].Key, why)
	}
	if allowed && slices.ContainsFunc(p.steps, func(s *step) bool { return s.unheld }) {
		b.recorder.Note(first, tally.Unheld)
	}
	if i := slices.IndexFunc(p.steps, func(s *step) bool { return s.shadowDenied >= 0 }); i >= 0 {
		s := p.steps[i]
		why := denialBy(&s.shadowRow)
		if policy := b.ruleSet().Policy(string(attr.WhoseKey(&s.shadows[s.shadowDenied].Key).Policy)); policy != nil {
			why.Policy = policy.Name // which, unlike the key, outlasts the batch
		}
		b.recorder.ShadowDenied(&p.pairs[s.shadowPairs[s.shadowDenied]].Key, why)
	}
}

func (w *replyWriter) appendDetail(out *command.Reply, verbose bool) {
	out.Array(len(w.rows))
	for _, row := range w.rows {
		from := row.from
		policy := cmp.Or(from.policy, rules.DefaultPolicy)
		if verbose {
			out.Array(8)
			out.Simple(policy)
			out.Simple(w.textOf(row.Limit))
		} else {
			out.Array(6)
			out.Texts(policy, w.textOf(row.Limit))
		}
		out.Bool(row.Allowed)
		out.Int(row.Remaining)
		out.Int(row.RetryMs)
		out.Int(row.ResetMs)
		if verbose {
			out.Int(int64(from.pair))
			out.Simple(from.per.Text())
		}
	}
}

func (w *replyWriter) textOf(l limit.Limit) string {
	text, ok := w.texts[l]
	if !ok {
		if w.texts == nil || len(w.texts) == maxTexts {
			w.texts = map[limit.Limit]string{}
		}
		text = l.String()
		w.texts[l] = text
	}
	return text
}
