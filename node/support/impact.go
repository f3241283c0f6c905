package support

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/node/limits"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/window"
)

const maxHeaviest = 10

// An Impact is whom some rules would deny now, of those who pass today.
type Impact struct {
	Users    int       `json:"users"` // or accounts, addresses and shared counts
	Heaviest []Stopped `json:"heaviest"`
	Next     Cursor    `json:"next,omitempty"`
}

// Stopped is a count that would deny its next call.
type Stopped struct {
	Policy  string     `json:"policy"`
	Subject tally.Name `json:"subject"`
	Service tally.Name `json:"service"`
	Used    int64      `json:"used"`
	Limit   string     `json:"limit"`
}

// Add takes in the impact on other partitions.
func (i *Impact) Add(other Impact) {
	all := append(i.Heaviest, other.Heaviest...) //nolint:gocritic // it takes Heaviest's place below
	slices.SortFunc(all, func(a, b Stopped) int { return cmp.Or(cmp.Compare(b.Used, a.Used), cmp.Compare(a.Subject, b.Subject)) })
	i.Users, i.Heaviest = i.Users+other.Users, append([]Stopped{}, all[:min(len(all), maxHeaviest)]...)
}

// Impact tries the next rules on the counts of the partitions at a cursor.
func (d *Desk) Impact(next *rules.Set, at Cursor) (Impact, error) {
	t := trial{today: d.Rules(), next: next, services: map[*rules.Policy][]string{}}
	for _, p := range next.Policies() {
		t.services[p] = append(p.Services(rules.Query{}), "")
	}
	all := Impact{Next: at.next()}
	err := d.Scanner.Each(d.Context, at.partitions(), scan.Filter{Kinds: countKinds}, func(c *scan.Copy) error {
		all.Add(t.run(c))
		return nil
	})
	return all, err
}

type trial struct {
	today, next *rules.Set
	services    map[*rules.Policy][]string // that a policy's rules name, and the empty one for any other
	call        limit.Call
}

// A change is a count whose limits would differ.
type change struct {
	key         ringbuf.Key
	today, next limit.Pair // without their keys
	policy      string     // of next
}

// run counts each subject once, as all its counts are in one partition.
func (t *trial) run(c *scan.Copy) (found Impact) {
	var changes []change
	c.Each(func(r *ringbuf.Record) { changes = t.appendChanges(changes, r) })
	stopped := map[string]Stopped{}
	for i := range changes {
		if s, denied := t.try(c.Shard, &changes[i]); denied && s.Used >= stopped[string(changes[i].key.User)].Used {
			stopped[string(changes[i].key.User)] = s
		}
		if i%64 == 0 {
			c.Pace()
		}
	}
	for _, s := range stopped {
		found.Users, found.Heaviest = found.Users+1, append(found.Heaviest, s)
	}
	return found
}

func (t *trial) appendChanges(changes []change, r *ringbuf.Record) []change {
	w := limits.WhoseKey(r.Key())
	today, next := t.today.Policy(w.PolicyName()), t.next.Policy(w.PolicyName())
	if today == nil || next == nil || today.Per != w.Per || next.Per != w.Per {
		return changes // it would start empty
	}
	q := rules.Query{User: w.Subject, Service: w.Service}
	if w.Per.Service {
		return t.appendChange(changes, r, today, next, &q)
	}
	for _, service := range t.services[next] {
		q.Service = []byte(service)
		changes = t.appendChange(changes, r, today, next, &q)
	}
	return changes
}

func (t *trial) appendChange(changes []change, r *ringbuf.Record, today, next *rules.Policy, q *rules.Query) []change {
	var before, after rules.Match
	today.Lookup(q, &before)
	next.Lookup(q, &after)
	by := next
	if other := outright(t.next, q); next.Name == "" && other != nil && outright(t.today, q) == nil {
		by = other
		by.Lookup(q, &after)
	} else if slices.Equal(before.Limits, after.Limits) || next.Name == "" && !after.Blocked && onlyCallers(r) {
		return changes
	}
	key := *r.Key()
	key.User, key.Service = slices.Clone(key.User), slices.Clone(key.Service)
	return append(changes, change{
		key: key, policy: by.String(),
		today: limit.Pair{Limits: before.Limits, Siblings: today.Siblings(), ByRule: true},
		next:  limit.Pair{Limits: after.Limits, Siblings: next.Siblings(), ByRule: by == next},
	})
}

// outright returns a policy besides the default one that gives a call a limit of 0, which needs no count to deny it.
func outright(set *rules.Set, q *rules.Query) *rules.Policy {
	for _, p := range set.Policies()[1:] {
		var m rules.Match
		if p.Lookup(q, &m); slices.ContainsFunc(m.Limits, func(l limit.Limit) bool { return l.Max == 0 }) {
			return p
		}
	}
	return nil
}

// onlyCallers reports whether all of a record's hits came with a LIMIT, which the rules do not replace.
func onlyCallers(r *ringbuf.Record) bool {
	for e := range r.Entries() {
		if _, isWindow := window.IsWindow(e); !isWindow || window.OwnerOf(r, e) != window.Caller {
			return false
		}
	}
	return true
}

func (t *trial) try(shard *ringbuf.Shard, c *change) (s Stopped, denied bool) {
	denies := func(row limit.Row) bool { return !row.Allowed }
	c.today.Key, c.next.Key = c.key, c.key
	if slices.ContainsFunc(peek(&t.call, shard, c.today), denies) {
		return s, false
	}
	rows := peek(&t.call, shard, c.next)
	i := slices.IndexFunc(rows, denies)
	if i < 0 {
		return s, false
	}
	r, w := shard.Open(&c.key), limits.WhoseKey(&c.key)
	return Stopped{c.policy, tally.Name(w.Subject), tally.Name(w.Service), usedOf(&r, rows[i].Limit), rows[i].Limit.String()}, true
}
