package support

import (
	"bytes"
	"maps"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Show returns every count of a user that is in use or blocks. For one service, it returns all that a call would meet.
func (d *Desk) Show(q rules.Query) (Report, error) {
	if err := command.CheckName("user", q.User); err != nil {
		return Report{}, err
	}
	l := lookup{Desk: d, set: d.Rules(), query: q, used: map[string]bool{}}
	l.query = withProfiles(l.set, &q)
	l.report = Report{User: tally.Name(q.User), Group: tally.Name(l.set.Default().Explain(l.query).Group)}
	if err := l.read(l.ownSubjects(), l.readOwn); err != nil {
		return Report{}, err
	}
	// Which shared counts matter depends on the services that the user turns out to use.
	if err := l.read(l.sharedSubjects(), l.readShared); err != nil {
		return Report{}, err
	}
	if err := l.readShares(); err != nil {
		return Report{}, err
	}
	l.report.finish()
	return l.report, nil
}

// A lookup is one Show.
type lookup struct {
	*Desk
	set    *rules.Set
	query  rules.Query
	used   map[string]bool // the services in which the user has counts
	report Report
}

// subjects are the names that keys start with, and the policies whose counts are kept under each.
type subjects map[string][]*rules.Policy

func (l *lookup) ownSubjects() subjects {
	own := subjects{}
	for _, p := range l.set.Policies() {
		if !p.Per.Shared() && p.Per.Reaches(&l.query.Call) {
			name := keyOf(l.Table, p, &l.query, limit.Unit{}).User
			own[string(name)] = append(own[string(name)], p)
		}
	}
	return own
}

func (l *lookup) sharedSubjects() subjects {
	shared := subjects{}
	for _, p := range l.set.Policies() {
		for _, service := range l.services(nil) {
			q := l.queryFor(service)
			if !p.Per.Shared() || p.Explain(q).Deciding() == nil {
				continue
			}
			if name := string(keyOf(l.Table, p, &q, limit.Unit{}).User); !slices.Contains(shared[name], p) {
				shared[name] = append(shared[name], p)
			}
		}
	}
	return shared
}

func (l *lookup) queryFor(service string) rules.Query {
	q := l.query
	q.Service = []byte(service)
	return q
}

// services returns the one that was asked for. Or else it returns the empty one, which stands for any that no rule
// names, with those in use and some others.
func (l *lookup) services(others []string) []string {
	if len(l.query.Service) > 0 {
		return []string{string(l.query.Service)}
	}
	all := slices.Concat([]string{""}, slices.Collect(maps.Keys(l.used)), others)
	slices.Sort(all)
	return slices.Compact(all)
}

// read copies the keys of some subjects, and has visit look at them under each of their policies.
func (l *lookup) read(all subjects, visit func(s *sheet, p *rules.Policy, name []byte)) error {
	filter, names := scan.Filter{Kinds: countKinds}, map[int][]string{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		partition := ring.PartitionOf(ring.Slot([]byte(name)))
		filter.Users, names[partition] = append(filter.Users, []byte(name)), append(names[partition], name)
	}
	if len(names) == 0 {
		return nil
	}
	return l.Scanner.Each(l.Context, slices.Sorted(maps.Keys(names)), filter, func(c *scan.Copy) (err error) {
		s := sheet{Copy: c, keys: c.Keys(), detailed: len(l.query.Service) > 0, under: map[keyName][]limit.Limit{}}
		if s.denials, err = l.lastDenials(s.keys); err != nil {
			return err
		}
		for _, name := range names[c.Partition] {
			for _, p := range all[name] {
				visit(&s, p, []byte(name))
			}
		}
		l.report.Counts = append(l.report.Counts, s.counts...)
		return nil
	})
}

func (l *lookup) readOwn(s *sheet, p *rules.Policy, name []byte) {
	for i := range s.keys {
		if w := attr.WhoseKey(&s.keys[i]); string(w.Policy) == p.Name && w.Per == p.Per && bytes.Equal(w.Subject(), name) {
			l.used[string(w.Service())] = true
		}
	}
	for _, service := range l.services(p.Services(l.query)) {
		s.read(p, l.queryFor(service))
		s.Pace()
	}
}

func (l *lookup) readShared(s *sheet, p *rules.Policy, name []byte) {
	for _, service := range l.services(nil) {
		if q := l.queryFor(service); bytes.Equal(keyOf(l.Table, p, &q, limit.Unit{}).User, name) {
			s.read(p, q)
		}
	}
}

func keyOf(table *ringbuf.Table, p *rules.Policy, q *rules.Query, unit limit.Unit) ringbuf.Key {
	key, _ := p.Key(nil, q, unit)
	return key.In(table)
}

// A keyName stands for a key in a map.
type keyName struct {
	kind          ringbuf.Kind
	user, service string
}

func nameOf(key *ringbuf.Key) keyName {
	return keyName{key.Kind, string(key.User), string(key.Service)}
}
