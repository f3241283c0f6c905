package laws

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A script is what to do to an empty store, from a time on the wall clock.
type script struct {
	startMs int64
	steps   []step
}

type verb int

const (
	take verb = iota
	peek
	refund
	settle
	reset
	look   // any other command that only reads
	group  // a change of membership, or of a profile
	define // a new policy
	change // of a rule
	wait
)

// unnamed is a cost that a SETTLE leaves as it is.
const unnamed = -1

// A step is a command or a wait. A SETTLE or a RESET has its arguments in the first pair.
type step struct {
	verb verb
	node int
	call
	obey    bool     // if the call is denied, try it again around the end of its wait
	rule    rule     // for define and change
	line    string   // for look and group
	profile *profile // that the first pair's user then has
	waitMs  int64
}

type call struct {
	pairs           []pair
	id              string
	once            bool
	holdMs, delayMs int64
}

type pair struct {
	user, service           string
	group, account, address string
	project, model          string
	stored                  profile // the user's, which the store does not need to be told
	named                   named
	limit, policy           string
	cost, calls             int64
	force, unlessListed     bool
	ageMs                   int64
}

type profile struct{ account, project string }

// A rule without limits is one to delete.
type rule struct {
	ruleName
	per, fair string // of its policy
	priced    bool
	weight    int
	limits    []string
	forMs     int64
}

type ruleName struct {
	policy           string
	scope            string // such as "SERVICE s"
	shadow, override bool
}

func (c call) forces() bool {
	return slices.ContainsFunc(c.pairs, func(p pair) bool { return p.force })
}

func when(condition bool, words ...any) string {
	if !condition {
		return ""
	}
	return " " + strings.TrimSpace(fmt.Sprintln(words...))
}

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// word keeps a limit in one piece for nodetest.Words.
func word(text string) string { return strings.ReplaceAll(text, " ", "~") }

func (s step) String() string {
	switch s.verb {
	case take:
		return "RATELIMIT " + s.words()
	case peek:
		return "RATELIMIT.PEEK " + s.words()
	case refund:
		return "RATELIMIT.REFUND " + s.words()
	case settle:
		p := s.pairs[0]
		return fmt.Sprintf("RATELIMIT.SETTLE %s %s ID %s", p.user, p.service, s.id) +
			when(p.cost != unnamed, "COST", p.cost) + when(p.calls != unnamed, "COST calls", p.calls) + p.named.words()
	case reset:
		return "RATELIMIT.RESET " + s.pairs[0].names() + " POLICY " + s.pairs[0].policy
	case define:
		return "RATELIMIT.POLICY SET " + s.rule.policy + " PER " + s.rule.per +
			when(s.rule.fair != "", "FAIR", s.rule.fair) + when(s.rule.priced, priceWords)
	case change:
		return s.rule.words()
	}
	return s.line
}

func (c call) words() string {
	var pairs []string
	for _, p := range c.pairs {
		pairs = append(pairs, p.words())
	}
	return strings.Join(pairs, " AND ") + when(c.id != "", "ID", c.id) + when(c.once, "ONCE") +
		when(c.holdMs > 0, "HOLD", ms(c.holdMs)) + when(c.delayMs > 0, "DELAY", ms(c.delayMs)) + " VERBOSE"
}

func (p pair) names() string {
	return p.user + " " + p.service + when(p.account != "", "ACCOUNT", p.account) + when(p.address != "", "ADDRESS", p.address) +
		when(p.project != "", "WITH project", p.project) + when(p.model != "", "WITH model", p.model)
}

// attributes are the words that choose the pair's counts.
func (p pair) attributes() string {
	return p.names() + when(p.group != "", "GROUP", p.group) + when(p.limit != "", "LIMIT", word(p.limit)) +
		when(p.policy != "", "POLICY", p.policy) + when(p.unlessListed, "UNLESS LISTED")
}

func (p pair) words() string {
	return p.attributes() + when(p.cost != 1, "COST", p.cost) + when(p.calls != 1, "COST calls", p.calls) +
		p.named.words() + when(p.force, "FORCE") + when(p.ageMs > 0, "AGE", p.ageMs)
}

func (r rule) words() string {
	name := "POLICY " + r.policy + when(r.scope != "", r.scope)
	if r.limits == nil {
		return "RATELIMIT.RULE DEL " + name + when(r.shadow, "SHADOW") + when(r.override, "OVERRIDE")
	}
	for _, l := range r.limits {
		name += when(l != "UNLIMITED", "LIMIT") + " " + word(l)
	}
	return "RATELIMIT.RULE SET " + name + when(r.weight > 0, "WEIGHT", r.weight) +
		when(r.shadow, "SHADOW") + when(r.override, "FOR", ms(r.forMs))
}

// simpler returns the steps that lack one limit, pair or option of this one.
func (s step) simpler() (steps []step) {
	add := func(edit func(*step)) {
		edited := s
		edited.pairs, edited.rule.limits = slices.Clone(s.pairs), slices.Clone(s.rule.limits)
		edit(&edited)
		if edited.String() != s.String() {
			steps = append(steps, edited)
		}
	}
	for i := 0; i < len(s.rule.limits) && len(s.rule.limits) > 1; i++ {
		add(func(s *step) { s.rule.limits = slices.Delete(s.rule.limits, i, i+1) })
	}
	if s.verb > refund {
		return steps
	}
	add(func(s *step) { s.pairs = s.pairs[:1] })
	add(func(s *step) { s.id, s.once, s.holdMs = "", false, 0 })
	add(func(s *step) { s.once = false })
	add(func(s *step) { s.delayMs = 0 })
	for i := range s.pairs {
		add(func(s *step) { s.pairs[i].group = "" })
		add(func(s *step) { s.pairs[i].account = "" })
		add(func(s *step) { s.pairs[i].address = "" })
		add(func(s *step) { s.pairs[i].project, s.pairs[i].model = "", "" })
		add(func(s *step) { s.pairs[i].named = noneNamed })
		add(func(s *step) { s.pairs[i].limit = "" })
		add(func(s *step) { s.pairs[i].policy = "" })
		add(func(s *step) { s.pairs[i].calls = 1 })
		add(func(s *step) { s.pairs[i].ageMs = 0 })
		add(func(s *step) { s.pairs[i].force, s.pairs[i].ageMs = false, 0 })
	}
	return steps
}
