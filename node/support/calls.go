package support

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const denialsTopic = "denials"

// Serve lets peers ask what this node remembers. A denial stays on the node that answered the call.
func (d *Desk) Serve() {
	d.Cluster.Handle(denialsTopic, func(_ *replication.Peer, user []byte) ([]byte, error) { return json.Marshal(d.Denials.Of(user)) })
}

// lastDenials returns the cluster's newest denial in each service that was asked for, newest first.
func (l *lookup) lastDenials() []tally.LastDenial {
	all := l.Denials.Of(l.asked.User)
	for _, answer := range l.Cluster.AskAll(denialsTopic, l.asked.User) {
		var some []tally.LastDenial
		if answer.Err != nil || json.Unmarshal(answer.Body, &some) != nil {
			l.report.Incomplete = true
		}
		all = append(all, some...)
	}
	slices.SortStableFunc(all, func(a, b tally.LastDenial) int { return cmp.Compare(a.Ago, b.Ago) })
	seen := map[tally.Name]bool{}
	return slices.DeleteFunc(all, func(last tally.LastDenial) bool {
		isOlder := seen[last.Service]
		seen[last.Service] = true
		return isOlder || !l.wants([]byte(last.Service))
	})
}

// addDenied shows a remembered call.
func (l *lookup) addDenied(last tally.LastDenial) error {
	var r decide.Request
	by, err := r.Recall(l.asked.User, []byte(last.Service), last.Call)
	if err != nil {
		return fmt.Errorf("ERR a remembered call: %w", err)
	}
	call := Call{Service: last.Service, Denied: &Denial{AgoMs: last.Ago.Milliseconds(), Whose: whoseIs(new(by.In(l.Table)))}}
	if call.Error = l.refusalOf(&r); call.Error != "" {
		call.Words = wordsOf(&r)
		l.report.Calls = append(l.report.Calls, call)
		return nil
	}
	return l.addCall(call, &r)
}

// refusalOf says why the rules no longer take a call, if they do not.
func (l *lookup) refusalOf(r *decide.Request) string {
	for i := range r.Pairs {
		if err := r.Pairs[i].CheckAgainst(l.set); err != nil {
			return strings.TrimPrefix(err.Error(), "ERR ")
		}
	}
	return ""
}

// spell returns a call of cost 1 with the attributes that were asked about.
func (l *lookup) spell(service string) *decide.Request {
	r := new(decide.Request)
	pair, _ := r.AddPair(l.asked.User, []byte(service)) // both have been checked
	pair.Call = l.asked.Clone()
	pair.Service = []byte(service)
	return r
}

// addCall shows a call with PEEK's verdict.
func (l *lookup) addCall(call Call, r *decide.Request) error {
	verdict, counts, err := l.peek(r)
	call.Words, call.Blocked, call.RetryMs = wordsOf(r), !verdict.Allowed, verdict.RetryMs
	for _, c := range counts {
		c.Call = len(l.report.Calls)
		if c.Blocked {
			call.Bare = call.Bare && c.Source != FromOverride
		}
		l.counts = append(l.counts, c)
	}
	l.report.Calls = append(l.report.Calls, call)
	return err
}

// peek runs PEEK, and returns a count for each of its rows.
func (l *lookup) peek(r *decide.Request) (verdict limit.Decision, counts []Count, err error) {
	fill := func(to *decide.Request) error {
		to.Verb, to.Detail, to.DelayMs, to.Pairs = decide.Peek, true, r.DelayMs, slices.Clone(r.Pairs)
		for i := range to.Pairs {
			to.Pairs[i].With = slices.Clone(to.Pairs[i].With) // which profiles change
		}
		return nil
	}
	err = l.Decide(fill, func(result *decide.Result) {
		verdict = result.Decision
		for _, row := range result.Rows {
			counts = append(counts, l.countOf(row, &r.Pairs[row.FromPair]))
		}
	})
	if first := &r.Pairs[0]; first.Policy == nil && !slices.ContainsFunc(counts, func(c Count) bool { return c.Policy == attr.DefaultPolicy }) {
		p, q := l.set.Default(), withProfiles(l.set, &first.Query)
		c := newCount(new(keyOf(l.Table, p, &q, limit.Unit{})), KindUnlimited)
		c.Limit = limit.Unlimited
		c.explain(p, q, l.Cluster.Clock.NowMs())
		counts = append(counts, c)
	}
	return verdict, counts, err
}

func (l *lookup) countOf(row decide.Row, from *decide.Pair) Count {
	c := newCount(row.Key(), row.Limit.Kind.String())
	c.limit, c.pair = row.Limit, row.Count().AppendBinary(nil)
	c.Limit, c.Capacity, c.Used, c.Remaining = row.Limit.String(), row.Capacity, row.Capacity-row.Remaining, row.Remaining
	c.RetryMs, c.ResetMs, c.WindowMs, c.Blocked = row.RetryMs, row.ResetMs, row.WindowMs, !row.Allowed
	switch p, q := l.set.Policy(c.Policy), withProfiles(l.set, &from.Query); {
	case p == nil: // it has just been added
	case row.Key() != &row.Count().Key:
		c.Kind, c.Source = KindShare, FromShare
		c.With = append(c.With, Attribute{p.Fair, tally.Name(p.Value(&q, p.Fair))})
	case row.Count().ByRule:
		c.explain(p, q, l.Cluster.Clock.NowMs())
	default:
		c.Source = FromCaller
	}
	return c
}

// wordsOf gives a request as the arguments of RATELIMIT.
func wordsOf(r *decide.Request) (words []tally.Name) {
	for i := range r.Pairs {
		if i > 0 {
			words = append(words, "AND")
		}
		words = append(words, pairWords(&r.Pairs[i])...)
	}
	if r.DelayMs > 0 {
		words = append(words, "DELAY", tally.Name(fmt.Sprint(r.DelayMs, "ms")))
	}
	return words
}

func pairWords(p *decide.Pair) (words []tally.Name) {
	add := func(given bool, texts ...string) {
		for i := 0; given && i < len(texts); i++ {
			words = append(words, tally.Name(texts[i]))
		}
	}
	for name, value := range p.All() {
		switch name {
		case attr.User, attr.Service:
			add(true, string(value))
		case attr.Account, attr.Group, attr.Address:
			add(true, strings.ToUpper(name), string(value))
		default:
			add(true, "WITH", name, string(value))
		}
	}
	for _, l := range p.Limits {
		add(true, "LIMIT", l.String())
	}
	costs := p.Costs()
	add(costs.Plain != 1, "COST", fmt.Sprint(costs.Plain))
	add(costs.Calls > 1, "COST", "calls", fmt.Sprint(costs.Calls))
	for _, amount := range costs.Named {
		add(true, "COST", string(amount.Name), fmt.Sprint(amount.N))
	}
	add(p.Policy != nil, "POLICY", string(p.Policy))
	add(p.Force, "FORCE")
	add(p.AgeMs > 0, "AGE", fmt.Sprint(p.AgeMs))
	add(p.UnlessListed, "UNLESS", "LISTED")
	return words
}
