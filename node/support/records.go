package support

import (
	"bytes"
	"maps"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// eachKey visits a copy of each key of the user's own counts, and of the counts found so far.
func (l *lookup) eachKey(found []Count, visit func(c *scan.Copy, key *ringbuf.Key, isOwn bool)) error {
	own, subjects := map[string][]byte{}, map[string]bool{}
	for _, p := range l.set.Policies() {
		if !p.Per.Shared() && p.Per.Reaches(&l.query.Call) {
			own[p.Name] = keyOf(l.Table, p, &l.query, limit.Unit{}).User
			subjects[string(own[p.Name])] = true
		}
	}
	for i := range found {
		subjects[string(found[i].key.User)] = true
	}
	filter, partitions := scan.Filter{Kinds: countKinds}, map[int]bool{}
	for _, name := range slices.Sorted(maps.Keys(subjects)) {
		filter.Users, partitions[ring.PartitionOf(ring.Slot([]byte(name)))] = append(filter.Users, []byte(name)), true
	}
	return l.Scanner.Each(l.Context, slices.Sorted(maps.Keys(partitions)), filter, func(c *scan.Copy) error {
		for _, key := range c.Keys() {
			w := attr.WhoseKey(&key)
			visit(c, &key, bytes.Equal(own[string(w.Policy)], key.User) && l.wants(w.Service()))
			c.Pace()
		}
		return nil
	})
}

// services returns those in which the user has counts or an override that names them, and anyService.
func (l *lookup) services() ([]string, error) {
	used := map[string]bool{anyService: true}
	for _, p := range l.set.Policies() {
		for _, service := range p.Services(l.query) {
			q := l.query
			q.Service = []byte(service)
			if override := p.Explain(q).Override; override != nil && override.Service != "" {
				used[service] = true
			}
		}
	}
	err := l.eachKey(nil, func(_ *scan.Copy, key *ringbuf.Key, isOwn bool) {
		if service := attr.WhoseKey(key).Service(); isOwn && len(service) > 0 {
			used[string(service)] = true
		}
	})
	return slices.Sorted(maps.Keys(used)), err
}

// readRecords adds to the counts what PEEK's rows leave out, and then all else that the user's records hold.
func (l *lookup) readRecords() error {
	byKey := map[keyName][]*Count{}
	for i := range l.counts {
		if c := &l.counts[i]; c.pair != nil && c.Kind != KindShare {
			byKey[nameOf(&c.key)] = append(byKey[nameOf(&c.key)], c)
		}
	}
	var rest []Count
	err := l.eachKey(l.counts, func(c *scan.Copy, key *ringbuf.Key, isOwn bool) {
		holdings := limit.Holdings(new(c.Open(key)))
		lockedMs := limit.LongestLockoutMs(new(c.Open(key)))
		for _, count := range byKey[nameOf(key)] {
			pair := l.complete(count, c)
			r := c.Open(key)
			holdings = slices.DeleteFunc(holdings, func(h limit.Holding) bool {
				return h.Is(&r, &pair, count.limit) || h.IsReplaced(&r, &pair)
			})
			if count.LockedMs == lockedMs {
				lockedMs = 0
			}
		}
		if isOwn {
			rest = append(rest, l.withoutLimits(c, key, holdings, lockedMs)...)
		}
	})
	l.counts = append(l.counts, rest...)
	return err
}

// complete gives a count its exact use, its lockout and its hits. It returns the count's pair, for the copy.
func (l *lookup) complete(count *Count, c *scan.Copy) (pair limit.Pair) {
	pair.ReadBinary(new(wire.NewReader(count.pair)), c.Table(), nil)
	for _, row := range peek(new(limit.Call), c.Shard, pair) {
		if row.Limit == count.limit {
			count.Used = row.Used
		}
	}
	if count.limit.LockoutMs > 0 {
		count.LockedMs = count.limit.LockedMs(new(c.Open(&pair.Key)))
	}
	count.Hits = l.hitsOf(c, &pair, &count.limit)
	count.Unsure = l.isUnsure(count, new(c.Open(&pair.Key)))
	return pair
}

// isUnsure reports whether the calls that made a record may have met another limit than its count shows.
func (l *lookup) isUnsure(count *Count, r *ringbuf.Record) bool {
	p := l.set.Policy(count.Policy)
	if p == nil || count.Call != NoCall && !l.isBare || count.Source == FromOverride || count.LockedMs > 0 {
		return false
	}
	return l.isBare && p.Lacks(&l.query) || p.Name == "" && onlyCallers(r)
}

func (l *lookup) withoutLimits(c *scan.Copy, key *ringbuf.Key, holdings []limit.Holding, lockedMs int64) (counts []Count) {
	for _, h := range holdings {
		count := newCount(key, h.Kind.String())
		count.Used, count.ResetMs, count.WindowMs = h.Used, h.ResetMs, h.WindowMs
		count.Hits = l.hitsOf(c, &limit.Pair{Key: *key}, &limit.Limit{Kind: h.Kind, WindowMs: uint32(h.WindowMs), Calls: h.Calls})
		counts = append(counts, count)
	}
	if lockedMs > 0 {
		count := newCount(key, KindLockout)
		count.LockedMs, count.ResetMs = lockedMs, lockedMs
		counts = append(counts, count)
	}
	return counts
}

func (l *lookup) hitsOf(c *scan.Copy, pair *limit.Pair, of *limit.Limit) (hits [][2]int64) {
	if len(l.asked.Service) == 0 || !of.Slides() {
		return nil
	}
	for _, hit := range of.Hits(new(c.Open(&pair.Key)), pair) {
		hits = append(hits, [2]int64{c.Now() - hit.TimeMs, hit.Weight})
	}
	return hits
}

// peek returns what each limit says of a call of cost 1. It is good until the call is next used.
func peek(call *limit.Call, shard *ringbuf.Shard, pair limit.Pair) []limit.Row {
	pair.Cost = 1
	call.Action, call.Pairs = limit.Peek, append(call.Pairs[:0], pair)
	_ = call.Run(shard) // a caller's ninth window is the only error, and has no row
	return call.Rows
}

func keyOf(table *ringbuf.Table, p *rules.Policy, q *rules.Query, unit limit.Unit) ringbuf.Key {
	var key attr.Key
	p.Key(&key, nil, q, unit)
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
