package support

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/period"
)

// Abandoned says which calendar counts a change would leave without a rule, and how many, in a line for each
// policy and kind of count. It reads the cluster only if the rules alone cannot tell that there are none.
func (d *Desk) Abandoned(today *rules.Table, change rules.Batch) (lines []string, err error) {
	risks := risksOf(today, change)
	if len(risks) == 0 {
		return nil, nil
	}
	partitions := make([]int, ring.Partitions)
	for i := range partitions {
		partitions[i] = i
	}
	found := census{risks: risks, losses: map[lossKey]loss{}}
	err = d.Scanner.Each(d.Context, partitions, scan.Filter{Kinds: countKinds, Type: op.Period}, func(c *scan.Copy) error {
		found.nowMs = c.WallMs()
		c.Each(found.add)
		return nil
	})
	for key, l := range found.losses {
		lines = append(lines, key.describe(l, risks[key.policy]))
	}
	slices.Sort(lines)
	return lines, err
}

// A risk is a policy whose calendar counts a change could abandon.
type risk struct {
	today, next *rules.Policy // without overrides, which end; next is nil if the policy goes
	sets        [2]*rules.Set // today's and the next
	services    namedServices
	// byCaller are the counts that are given up by a rule which matches more than a count's key says.
	byCaller rules.Calendars
}

// risksOf finds them by policy name.
func risksOf(today *rules.Table, change rules.Batch) map[string]*risk {
	after := sync.OnceValue(func() *rules.Set {
		changed, _ := today.With(change)
		return rules.NewSet(changed, new(rules.Table))
	})
	risks, before := map[string]*risk{}, rules.NewSet(today, new(rules.Table))
	for _, p := range before.Policies() {
		used := today.Calendars(p.Name)
		if len(used) == 0 {
			continue
		}
		r := &risk{today: p, next: after().Policy(p.String()), sets: [...]*rules.Set{before, after()}}
		if !r.losesAll() && !r.weigh(today, change, used) {
			continue
		}
		if !p.Per.Has(attr.Service) {
			r.services = servicesOf(p, today, after().Stored)
		}
		risks[p.Name] = r
	}
	return risks
}

func (r *risk) losesAll() bool { return r.next == nil || r.next.Per != r.today.Per }

// weigh reports whether a change could take any of the counts that the policy uses from some subject.
func (r *risk) weigh(today *rules.Table, change rules.Batch, used rules.Calendars) (could bool) {
	for e := range change.All() {
		could = could || e.Kind == rules.Member || e.Kind == rules.UserProfile || e.Kind == rules.AccountProfile
		if e.Kind != rules.Enforced || e.Policy != r.today.Name {
			continue
		}
		old, existed := today.Get(e.Key)
		had := used // a new rule may take the place of any
		if existed {
			had = rules.CalendarsOf(old.Limits)
		}
		could = could || len(had.Without(rules.CalendarsOf(e.Limits))) > 0
		if q, beyondKey := r.callFor(e.Key); existed && beyondKey {
			r.byCaller = append(r.byCaller, had.Without(calendarsFor(r.next, &q)).Without(r.byCaller)...)
		}
	}
	return could
}

// callFor returns a call that a rule matches, and whether that takes an attribute which a count's key does not hold.
func (r *risk) callFor(k rules.Key) (q rules.Query, beyondKey bool) {
	q.Call = attr.Call{User: []byte(k.User), Service: []byte(k.Service), Group: []byte(k.Group), Address: k.Address.Addr()}
	per := r.today.Per
	beyondKey = k.Group != "" || k.Address.IsValid() || k.User != "" && !per.Has(attr.User) && !per.Has(attr.Account)
	for name, value := range k.With.All() {
		q.Put([]byte(name), []byte(value)) // a prefix matches its own text
		beyondKey = beyondKey || !per.Has(name)
	}
	return q, beyondKey
}

func calendarsFor(p *rules.Policy, q *rules.Query) rules.Calendars {
	var m rules.Match
	p.Lookup(q, &m)
	return rules.CalendarsOf(m.Limits)
}

// lostBy returns the counts of one subject that some call charges today, and none would.
func (r *risk) lostBy(w attr.Whose) rules.Calendars {
	before, after := profiledQuery(r.sets[0], w), profiledQuery(r.sets[1], w)
	if w.Per.Has(attr.Service) {
		return calendarsFor(r.today, &before).Without(calendarsFor(r.next, &after))
	}
	var had, has rules.Calendars
	for _, service := range r.services.reaching(w) {
		before.Service, after.Service = []byte(service), []byte(service)
		had, has = append(had, calendarsFor(r.today, &before)...), append(has, calendarsFor(r.next, &after)...)
	}
	return had.Without(has)
}

// profiledQuery is queryOf with the profiles of the key's user and account. The key's own values stay.
func profiledQuery(set *rules.Set, w attr.Whose) rules.Query {
	profiled := rules.Query{Call: w.Call()}
	set.Apply(&profiled)
	q := queryOf(w)
	for name, value := range profiled.All() {
		if !w.Per.Has(name) && name != attr.Address {
			q.Put([]byte(name), value)
		}
	}
	return q
}

// A census tallies the counts that would be abandoned.
type census struct {
	risks  map[string]*risk
	nowMs  int64
	losses map[lossKey]loss
	totals []period.Total
}

type lossKey struct {
	policy string
	count  rules.Calendar
	ended  bool
}

type loss struct{ sure, possible int }

func (c *census) add(record *ringbuf.Record) {
	w := attr.WhoseKey(record.Key())
	r := c.risks[string(w.Policy)]
	if r == nil || r.today.Per != w.Per {
		return
	}
	var lost rules.Calendars
	if !r.losesAll() {
		lost = r.lostBy(w)
	}
	c.totals = period.Totals(c.totals[:0], record)
	for _, t := range c.totals {
		count := rules.Calendar{Length: t.Unit, Calls: t.Calls, Unit: string(w.Unit)}
		key := lossKey{policy: r.today.Name, count: count, ended: t.EndMs <= c.nowMs}
		if t.Used <= 0 || key.ended && r.next != nil { // a bill can be exported for as long as its policy exists
			continue
		}
		switch l := c.losses[key]; {
		case r.losesAll() || slices.Contains(lost, count):
			c.losses[key] = loss{l.sure + 1, l.possible}
		case slices.Contains(r.byCaller, count):
			c.losses[key] = loss{l.sure, l.possible + 1}
		}
	}
}

func (k lossKey) describe(l loss, r *risk) string {
	number, what, why := fmt.Sprint(l.sure), k.count.String(), "no rule would charge them"
	switch {
	case r.next == nil:
		why = "the policy is removed or renamed"
	case r.losesAll():
		why = fmt.Sprintf("its per changes from [%s] to [%s]", r.today.Per, r.next.Per)
	case l.possible > 0:
		number = fmt.Sprintf("%d to %d", l.sure, l.sure+l.possible)
		why += ", depending on the attributes of their calls"
	}
	state := "running"
	if k.ended {
		state = "ended"
	}
	return fmt.Sprintf("abandons %s %s counts (%s) of policy %s: %s", number, state, what, r.today, why)
}
