package rules

import (
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Services returns those that the policy's rules name, for anyone or for the query's user or group. Unlike a look-up,
// it reads whole shards.
func (p *Policy) Services(q Query) (services []string) {
	subjects := []string{"", string(p.userOf(&q)), p.Explain(q).Group}
	for _, table := range []*Table{p.tables[Enforced], p.tables[Override]} {
		for _, subject := range subjects {
			for r := range table.shards[shardOf(nameOf([]byte(subject)).hash)].data.records() {
				if p.has(r) && string(r.subject()) == subject && len(r.service()) > 0 {
					services = append(services, string(r.service()))
				}
			}
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}

func (p *Policy) has(r record) bool {
	return !r.deleted() && r.kind() < ruleKinds && string(r.policy()) == p.Name
}

// RuleWith returns a rule for a group or an address that gives a service a limit, or nil. Such a rule may have decided
// a call whose GROUP or ADDRESS is no longer known.
func (p *Policy) RuleWith(l limit.Limit, service []byte) *Entry {
	const byCaller = groupScopes | addressScopes
	t := p.tables[Enforced]
	for i := range t.shards {
		if u := t.summaries[i].policies[p.Name]; u == nil || u.scopes[Enforced]&byCaller == 0 {
			continue
		}
		for r := range t.shards[i].data.records() {
			if r.kind() == Enforced && byCaller.has(r.shape().scope()) && p.has(r) && slices.Contains(t.shards[i].limitsOf(r), l) &&
				(len(r.service()) == 0 || !p.Per.Service || string(r.service()) == string(service)) {
				return new(t.shards[i].entry(r))
			}
		}
	}
	return nil
}

// Describe gives a line for each of the first entries of a change to t, with its old and new value, and a summary of all.
func (t *Table) Describe(change Batch, maxLines int) (lines []string, summary string) {
	var added, changed, removed int
	shown := func(yield func(Entry) bool) {
		for e := range change.All() {
			old, existed := t.Get(e.Key)
			if e.Deleted && !existed || !e.Deleted && existed && e.Kind != Override && old.Text() == e.Text() {
				continue
			}
			if added+changed+removed < maxLines && !yield(e) {
				return
			}
			switch {
			case e.Deleted:
				removed++
			case existed:
				changed++
			default:
				added++
			}
		}
	}
	for _, e := range Sort(shown) {
		lines = append(lines, t.describeEdit(e))
	}
	if hidden := added + changed + removed - len(lines); hidden > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", hidden))
	}
	return lines, fmt.Sprintf("%d added, %d changed, %d removed", added, changed, removed)
}

func (t *Table) describeEdit(e *Entry) string {
	switch old, existed := t.Get(e.Key); {
	case e.Deleted:
		return "- " + old.String()
	case existed:
		return "~ " + old.String() + " -> " + e.Value()
	}
	return "+ " + e.String()
}
