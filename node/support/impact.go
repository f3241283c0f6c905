package support

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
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

// A Proposal is the rules as they would be.
type Proposal struct {
	rules *rules.Set
	// onlyDefault says that the other policies would stay as they are, so their counts need not be read.
	onlyDefault bool
}

// Propose applies a change to today's rules.
func Propose(today *rules.Set, change rules.Batch) *Proposal {
	next, _ := today.Stored.With(change)
	p := &Proposal{rules: rules.NewSet(next, today.Overrides), onlyDefault: true}
	for e := range change.All() {
		if e.Policy != "" || e.Kind != rules.Enforced || len(today.Units()) > 0 { // a unit has a policy's kind of key
			p.onlyDefault = false
			break
		}
	}
	return p
}

// Impact tries a proposal on the counts of the partitions at a cursor.
func (d *Desk) Impact(proposal *Proposal, at Cursor) (Impact, error) {
	t := trial{today: d.Rules(), next: proposal.rules, services: map[*rules.Policy]namedServices{}, heaviest: map[string]*change{}}
	filter := scan.Filter{Kinds: countKinds}
	if proposal.onlyDefault {
		filter.Kinds = []ringbuf.Kind{ringbuf.Counted}
	}
	for _, p := range t.next.Policies() {
		if !p.Per.Has(attr.Service) {
			t.services[p] = servicesOf(p, t.next.Stored)
		}
	}
	all := Impact{Next: at.next()}
	err := d.Scanner.Each(d.Context, at.partitions(), filter, func(c *scan.Copy) error {
		all.Add(t.run(c))
		return nil
	})
	return all, err
}

type trial struct {
	today, next *rules.Set
	services    map[*rules.Policy]namedServices
	call        limit.Call

	// These are for the partition in hand.
	changes  []change
	names    []byte // of their keys
	heaviest map[string]*change
}

// A change is a count whose limits would differ.
type change struct {
	key         ringbuf.Key
	today, next rules.Match
	policy      string // that next comes from

	denier limit.Limit // of next, once the change has been tried
	used   int64
}

// run counts each subject once, as all its counts are in one partition.
func (t *trial) run(c *scan.Copy) (found Impact) {
	changes, heaviest := t.changes[:0], t.heaviest
	t.names = t.names[:0]
	clear(heaviest)
	c.Each(func(r *ringbuf.Record) { changes = t.appendChanges(changes, r) })
	t.changes = changes
	for i := range changes {
		if ch := &changes[i]; t.try(c.Shard, ch) {
			if other := heaviest[string(ch.key.User)]; other == nil || ch.used > other.used {
				heaviest[string(ch.key.User)] = ch
			}
		}
		if i%64 == 0 {
			c.Pace()
		}
	}
	byUse := slices.SortedFunc(maps.Values(heaviest), func(a, b *change) int { return cmp.Compare(b.used, a.used) })
	for _, ch := range byUse[:min(len(byUse), maxHeaviest)] {
		w := attr.WhoseKey(&ch.key)
		found.Heaviest = append(found.Heaviest, Stopped{
			Policy: ch.policy, Subject: tally.Name(w.Subject()), Service: tally.Name(w.Service()),
			Used: ch.used, Limit: ch.denier.String(),
		})
	}
	found.Users = len(heaviest)
	return found
}

// queryOf returns what a count's key says of the calls that reach it.
func queryOf(w attr.Whose) rules.Query {
	q := rules.Query{Call: w.Call()}
	if len(q.User) == 0 && !w.Per.Shared() {
		q.User = w.Subject() // a rule may name an address as its user
	}
	return q
}

func (t *trial) appendChanges(changes []change, r *ringbuf.Record) []change {
	w := attr.WhoseKey(r.Key())
	today, next := t.today.Policy(w.PolicyName()), t.next.Policy(w.PolicyName())
	if today == nil || next == nil || today.Per != w.Per || next.Per != w.Per {
		return changes // it would start empty
	}
	q := queryOf(w)
	if w.Per.Has(attr.Service) {
		return t.appendChange(changes, r, today, next, &q)
	}
	for _, service := range t.services[next].reaching(w) {
		q.Service = []byte(service)
		changes = t.appendChange(changes, r, today, next, &q)
	}
	return changes
}

func (t *trial) appendChange(changes []change, r *ringbuf.Record, today, next *rules.Policy, q *rules.Query) []change {
	unit, was, will := attr.WhoseKey(r.Key()).Unit, withProfiles(t.today, q), withProfiles(t.next, q)
	before, after, by := matchOf(today, &was, unit), matchOf(next, &will, unit), next
	if other := outright(t.next, &will); next.Name == "" && other != nil && outright(t.today, &was) == nil {
		by, after = other, matchOf(other, &will, unit)
	} else if slices.Equal(before.Limits, after.Limits) || next.Name == "" && !after.Blocked && onlyCallers(r) {
		return changes
	}
	key := *r.Key()
	key.User, key.Service = t.keep(key.User), t.keep(key.Service)
	return append(changes, change{key: key, today: before, next: after, policy: by.String()})
}

func (t *trial) keep(name []byte) []byte {
	t.names = append(t.names, name...)
	return slices.Clip(t.names[len(t.names)-len(name):])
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

// try reports whether a count passes today and would not under the next rules.
func (t *trial) try(shard *ringbuf.Shard, c *change) bool {
	denies := func(row limit.Row) bool { return !row.Allowed }
	pair := limit.Pair{Key: c.key}
	c.today.Give(&pair)
	if slices.ContainsFunc(peek(&t.call, shard, pair), denies) {
		return false
	}
	c.next.Give(&pair)
	pair.ByRule = c.policy == attr.WhoseKey(&c.key).PolicyName() // another policy's limit takes over none of this key's hits
	rows := peek(&t.call, shard, pair)
	i := slices.IndexFunc(rows, denies)
	if i >= 0 {
		c.denier, c.used = rows[i].Limit, rows[i].Used
	}
	return i >= 0
}
