package rules

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A shardSummary is what is known of a shard without reading its records.
type shardSummary struct {
	live        [kinds]int32
	digest      uint64
	nextUntilMs int64 // meaningful when there is a live override
}

// A summary is the same for a table. It is made of sums, so that a change costs only the records that it replaces.
type summary struct {
	live                [kinds]int32
	digest              uint64
	bytes, deletedBytes int
	policies            map[string]*usage
	outOfReach          int // rules that fail CheckReach
	latestReason        error
}

// A usage sums up the live entries of one policy, so that a look-up tries only what could match.
// Tables share it until a change touches the policy.
type usage struct {
	definition *Entry
	traits     map[trait]int64 // none is 0
}

// A trait is something that entries of one kind can have.
type trait struct {
	what traitName
	kind Kind
	name string
}

type traitName uint8

// Most traits count the entries that have them.
const (
	hasPattern    traitName = iota // see appendPattern
	hasLimitCount                  // the name has that many bytes
	hasLockout
	hasWeight
	hasWindow
	hasCalendar // see Calendar.text
	usesUnit
	usesAttribute // in a limit
	isDeclared
	sumOfCovers // of one attribute, over the rules that have a window
	sumOfCounts // see Policy.Sums
)

var unused usage

func (t *Table) usage(policy string) *usage { return cmp.Or(t.total.policies[policy], &unused) }

func (u *usage) add(t trait, n int64) {
	if u.traits[t] += n; u.traits[t] == 0 {
		delete(u.traits, t)
	}
}

// has reports whether any rule has a trait with no name.
func (u *usage) has(what traitName) bool { return len(u.names(what, Enforced, Shadow, Override)) > 0 }

// names lists, in order, those of a trait.
func (u *usage) names(what traitName, wanted ...Kind) (names []string) {
	for t := range u.traits {
		if t.what == what && slices.Contains(wanted, t.kind) {
			names = append(names, t.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// unitsOf lists the named units in a policy's prices, and in its rules of some kinds.
func unitsOf(definition Entry, u *usage, wanted ...Kind) []string {
	units := u.names(usesUnit, wanted...)
	if len(definition.Prices) > 0 {
		units = append(units, definition.Prices[0].units()...)
	}
	return units
}

// count adds a shard's record, if it is found, to the summaries of a table that is being made from another. A sign of
// -1 takes it out.
func (t *Table) count(from *Table, shard int, h hit, sign int) {
	if !h.found() {
		return
	}
	r, part, total := Batch(h.record()).first(), &t.summaries[shard], &t.total
	digest := uint64(sign) * r.digest()
	part.digest += digest
	total.digest += digest
	total.bytes += sign * len(r)
	if r.deleted() {
		total.deletedBytes += sign * len(r)
		return
	}
	part.live[r.kind()] += int32(sign)
	total.live[r.kind()] += int32(sign)
	if r.kind() < ruleKinds || r.kind() == Definition || r.kind().isDeclaration() {
		u := t.ownUsage(from, r.policy())
		u.count(h, int64(sign))
		if u.definition == nil && len(u.traits) == 0 {
			delete(total.policies, string(r.policy()))
		}
	}
	if subject, _ := r.conditions(); r.kind() < ruleKinds && bytes.HasPrefix(subject, []byte(attr.AddressMark)) {
		total.countReach(r.key().CheckReach(), sign)
	}
}

func (s *summary) countReach(reason error, sign int) {
	if reason != nil {
		s.outOfReach += sign
	}
	if reason != nil && sign > 0 {
		s.latestReason = reason
	}
}

// ownUsage returns a usage that the other table does not share.
func (t *Table) ownUsage(from *Table, policy []byte) *usage {
	if u := t.total.policies[string(policy)]; u != from.total.policies[string(policy)] && u != nil {
		return u
	}
	old := t.usage(string(policy))
	u := &usage{old.definition, map[trait]int64{}}
	maps.Copy(u.traits, old.traits)
	if t.total.policies == nil {
		t.total.policies = map[string]*usage{}
	}
	t.total.policies[string(policy)] = u
	return u
}

func (u *usage) count(h hit, sign int64) {
	switch r := h.record(); {
	case r.kind() < ruleKinds:
		u.add(trait{hasPattern, r.kind(), string(appendPattern(make([]byte, 0, 64), r))}, sign)
		u.addLimits(r.kind(), h.limits(), r.weight(), sign)
		u.addCovers(r, h.limits(), sign)
		u.add(trait{sumOfCounts, r.kind(), ""}, sign*int64(digestOfSums(r, h.limits())))
	case r.kind().isDeclaration():
		u.add(trait{isDeclared, r.kind(), string(r.service())}, sign)
	case sign > 0:
		u.definition = new(h.entry())
	default:
		u.definition = nil
	}
}

func (u *usage) addLimits(kind Kind, limits []limit.Limit, weight int, sign int64) {
	add := func(has bool, what traitName, name string) {
		if has {
			u.add(trait{what, kind, name}, sign)
		}
	}
	add(true, hasLimitCount, strings.Repeat(" ", len(limits)))
	add(weight != 0, hasWeight, "")
	for _, l := range limits {
		add(l.LockoutMs > 0, hasLockout, "")
		add(l.Unit != limit.Unit{}, usesUnit, l.Unit.String())
		if l.IsBilled() {
			add(true, hasCalendar, calendarOf(l).text())
			add(l.Calendar.From() != "", usesAttribute, l.Calendar.From())
		}
	}
}

// digestOfSums stands for a rule's key with each of its windows and calendars that can hold hits.
func digestOfSums(r record, limits []limit.Limit) (digest uint64) {
	key := xxh3.HashSeed(r[r.subjectAt():r.valueAt()], uint64(r.shape()))
	for _, l := range limits {
		seed := key + uint64(l.WindowMs)<<1 + uint64(compareBool(l.Calls, false)) + nameOf([]byte(l.Unit.String())).hash
		switch {
		case l.Max == 0:
		case l.Slides():
			digest += xxh3.HashStringSeed("window", seed)
		case l.IsBilled():
			digest += xxh3.HashStringSeed(l.Calendar.String(), seed)
		}
	}
	return digest
}
