package laws

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

const (
	scriptSteps = 100
	// lockout is longer than any window and no round number, so that a wait of just this length shows one starting.
	lockout = " lockout 15013ms"
)

// Each script starts shortly before a month's end, a leap day, a change of daylight saving or a new year.
var starts = []string{
	"2028-02-28T23:59:50Z", "2027-02-28T23:59:55Z", "2027-03-27T22:59:50Z", "2027-10-31T22:59:45Z", "2027-12-31T23:59:58Z",
}

var calendars = []string{"day", "month", "day in Europe/Berlin", "week in America/New_York", "month from 31", "year"}

var defaultPolicy = rule{ruleName: ruleName{policy: "default"}, per: "user,service"}

// An author writes one script. It has few callers and leaves many features out, so that the rest meet often.
type author struct {
	*rand.Rand
	uses      map[string]bool
	scale     int64 // of named costs
	kinds     []string
	calendars []string
	policies  []rule
	rules     []rule // that it has set
	callers   []pair
	withID    []call
	steps     []step
}

func pick[T any](a *author, choices ...T) T { return choices[a.IntN(len(choices))] }

// sometimes is true once in n times, in the scripts that use a feature.
func (a *author) sometimes(feature string, n int) bool {
	if _, decided := a.uses[feature]; !decided {
		a.uses[feature] = a.IntN(5) < 3
	}
	return a.uses[feature] && a.IntN(n) == 0
}

func randomScript(seed uint64) script {
	a := &author{Rand: rand.New(rand.NewPCG(seed, 0)), uses: map[string]bool{}, scale: 1}
	for range 1 + a.IntN(4) {
		a.kinds = append(a.kinds, pick(a, "window", "window", "bucket", "bucket", "calendar", "calendar", "total", "concurrent"))
		a.callers = append(a.callers, a.caller())
	}
	a.calendars = []string{pick(a, calendars...), pick(a, calendars...)}
	a.addPolicies()
	a.addSteps()
	return script{must(time.Parse(time.RFC3339, pick(a, starts...))).UnixMilli(), a.steps}
}

func (a *author) addSteps() {
	for end := len(a.steps) + scriptSteps; len(a.steps) < end; {
		if a.IntN(3) == 0 {
			a.steps = append(a.steps, a.wait())
		}
		next := a.step()
		next.node = a.IntN(3)
		a.steps = append(a.steps, next)
	}
}

func (a *author) caller() pair {
	return pair{
		user: pick(a, "ann", "ann", "bob", "{x}cy"), service: pick(a, "s", "s", "t"), account: pick(a, "", "x", "x", "y"),
		address: pick(a, "", "192.0.2.1", "192.0.2.2", "198.51.100.1"),
		project: pick(a, "", "web", "app"), model: pick(a, "", "small-1", "small-1", "big-2"),
	}
}

func (a *author) addPolicies() {
	a.policies = []rule{defaultPolicy}
	for i := range pick(a, 0, 1, 1, 2, 3) {
		a.policies = append(a.policies, a.policy(fmt.Sprint("p", i)))
		a.steps = append(a.steps, step{verb: define, rule: a.policies[i+1]})
	}
	for _, policy := range a.policies {
		a.steps = append(a.steps, a.set(policy))
		for a.sometimes("narrow rules", 2) {
			policy.scope = a.scope()
			a.steps = append(a.steps, a.set(policy))
		}
	}
	if last := a.policies[len(a.policies)-1]; last.fair == "" && a.sometimes("many windows", 10) {
		a.giveEachServiceAWindow(last)
	}
	for a.sometimes("profiles", 2) {
		a.steps = append(a.steps, a.profile())
	}
}

// policy gives a fair one the limits that all its rules will have.
func (a *author) policy(name string) rule {
	r := rule{ruleName: ruleName{policy: name}, priced: a.sometimes("prices", 2)}
	r.per = pick(a, "user", "account", "account", "account,service", "address", "subnet,service", "service", "none")
	if a.sometimes("attributes", 2) {
		r.per = pick(a, "account,project,model", "account,project", "user,address", "model", "project,service")
	}
	if fair := pick(a, "account", "user", "project"); !strings.Contains(r.per, fair) && a.sometimes("fair shares", 2) {
		r.fair, r.limits = fair, withoutClashes(append(a.limits(r), pick(a, "12/3s", "30 calls/10s", "8 input/1s")))
	}
	return r
}

func (a *author) profile() step {
	if a.IntN(2) == 0 {
		line := fmt.Sprint("RATELIMIT.PROFILE SET ACCOUNT ", pick(a, "x", "y"), " plan pro billing_day ", pick(a, 1, 28, 31))
		return step{verb: group, line: line}
	}
	user, p := pick(a, a.callers...).user, profile{pick(a, "x", "y"), pick(a, "web", "app")}
	line := fmt.Sprintf("RATELIMIT.PROFILE SET USER %s account %s project %s", user, p.account, p.project)
	return step{verb: group, line: line, profile: &p, call: call{pairs: []pair{{user: user}}}}
}

// giveEachServiceAWindow makes more windows than any short list would hold. The services in use have the longest.
func (a *author) giveEachServiceAWindow(r rule) {
	for i, service := range "abcdefghijklmnopst" {
		r.scope, r.limits = "SERVICE "+string(service), []string{fmt.Sprintf("5/%dms", 2000+i)}
		a.steps = append(a.steps, step{verb: change, rule: r})
	}
}

func (a *author) scope() string {
	if a.sometimes("attributes", 3) {
		return pick(a, "WITH plan pro", "WITH model small-*", "WITH model big-2", "WITH project web")
	}
	return pick(a, "SERVICE s", "SERVICE t", "GROUP pro", "GROUP pro", "USER ann", "USER x", "ADDRESS 192.0.2.0/24")
}

func (a *author) limits(of rule) (limits []string) {
	mayLockOut := !must(attr.ParsePer(of.per)).Shared()
	for range pick(a, 1, 1, 2, 3) {
		text := a.limit(pick(a, 2, 3, 5, 8, 12, 30), mayLockOut)
		if a.sometimes("billing days", 1) {
			text = strings.Replace(text, "from 31", "from billing_day", 1)
		}
		limits = append(limits, text)
	}
	return withoutClashes(limits)
}

func (a *author) set(r rule) step {
	if r.fair != "" && !r.shadow && !r.override {
		r.weight = pick(a, 0, 1, 3)
		a.rules = append(a.rules, r)
		return step{verb: change, rule: r}
	}
	r.limits = a.limits(r)
	switch {
	case a.sometimes("unlimited", 10):
		r.limits = []string{"UNLIMITED"}
	case r.override && a.sometimes("blocks", 2), a.sometimes("limits of 0", 20):
		r.limits = []string{"0/1m"}
	}
	a.rules = append(a.rules, r)
	return step{verb: change, rule: r}
}

// withoutClashes leaves out the limits that would share a count with an earlier one.
func withoutClashes(limits []string) (kept []string) {
	for _, text := range limits {
		l := parseLimit(text)
		if !slices.ContainsFunc(kept, func(old string) bool { return sameCount(parseLimit(old), l) && parseLimit(old).Soft == l.Soft }) {
			kept = append(kept, text)
		}
	}
	return kept
}

func (a *author) limit(n int, mayLockOut bool) string {
	count, locks := fmt.Sprint(n), ""
	if a.sometimes("calls limits", 3) {
		count += " calls"
	} else if a.sometimes("units", 2) {
		count += " " + pick(a, units[:]...)
	}
	soft := when(a.sometimes("soft limits", 4), "soft")
	if mayLockOut && a.sometimes("lockouts", 2) {
		locks = lockout
	}
	switch pick(a, a.kinds...) {
	case "window":
		return count + "/" + pick(a, "1s", "3s", "10s") + cmp.Or(soft, locks)
	case "bucket":
		return fmt.Sprintf("%s/%s burst %d%s", count, pick(a, "1s", "3s", "3s"), pick(a, 1, 4, 6, 10), locks)
	case "calendar":
		return count + "/calendar " + pick(a, a.calendars...) + soft
	case "total":
		return count + " total" + soft
	}
	return fmt.Sprint(n, " concurrent", soft)
}

func (a *author) wait() step {
	if a.sometimes("long waits", 25) {
		return step{verb: wait, waitMs: pick[int64](a, 16_000, 61_000, 24*hourMs)}
	}
	return step{verb: wait, waitMs: pick(a, 1, 100, 500, 1000, 1+a.Int64N(300), 1+a.Int64N(3000))}
}

func (a *author) step() step {
	switch {
	case a.sometimes("edits", 20):
		return a.set(pick(a, a.rules...))
	case a.sometimes("overrides", 25):
		r := pick(a, a.policies...)
		r.scope, r.override, r.forMs = pick(a, "", a.scope()), true, pick[int64](a, 1000, 3000, 20_000, hourMs)
		return a.set(r)
	case a.sometimes("new rules", 40):
		r := pick(a, a.policies...)
		r.scope, r.shadow = pick(a, "", a.scope()), a.IntN(2) == 0
		return a.set(r)
	case a.sometimes("deletions", 50):
		r := pick(a, a.rules...)
		r.limits, r.forMs = nil, 0
		return step{verb: change, rule: r}
	case a.sometimes("memberships", 60):
		return step{verb: group, line: "RATELIMIT.GROUP " + pick(a, "ADD", "REM") + " pro " + pick(a, "ann", "x")}
	case a.sometimes("profiles", 50):
		return a.profile()
	case a.sometimes("resets", 30):
		p := pick(a, a.callers...)
		p.policy, p.address = pick(a, a.policies...).policy, pick(a, "192.0.2.1", "198.51.100.1")
		return step{verb: reset, call: call{pairs: []pair{p}}}
	case a.sometimes("look-ups", 25):
		return a.look()
	case a.sometimes("refunds", 12):
		return a.refund()
	case len(a.withID) > 0 && a.sometimes("repeats", 7):
		return a.repeat()
	case len(a.withID) > 0 && a.sometimes("settlements", 4):
		return a.settle()
	case a.IntN(6) == 0:
		return step{verb: peek, call: a.call(), obey: a.sometimes("obeying", 8)}
	}
	return a.take()
}

func (a *author) look() step {
	if a.sometimes("dry runs", 8) {
		return step{verb: look, line: dryRun}
	}
	p := a.pair()
	options := when(p.group != "", "GROUP", p.group) + when(p.account != "", "ACCOUNT", p.account)
	return step{verb: look, line: pick(a,
		"RATELIMIT.RULE EXPLAIN "+p.user+" "+p.service+options,
		"RATELIMIT.USER SHOW "+p.user+options,
		"RATELIMIT.USER SHOW "+p.user+" SERVICE "+p.service+options,
	)}
}

func (a *author) pair() pair {
	p := pick(a, a.callers...)
	p.cost, p.calls, p.named = 1, 1, a.named()
	if a.sometimes("costs", 1) || a.IntN(4) == 0 {
		p.cost = pick[int64](a, 0, 1, 1, 2, 2, 3, 4, 6, 13)
	}
	if a.sometimes("groups", 3) {
		p.group = "pro"
	}
	if a.sometimes("callers' limits", 8) {
		p.limit = a.limit(callersCount, true)
	}
	if a.sometimes("one policy", 10) && p.limit == "" {
		p.policy = pick(a, a.policies...).policy
	}
	if a.sometimes("sums of calls", 6) {
		p.calls = pick[int64](a, 2, 3)
	}
	return p
}

func (a *author) named() named {
	costs := noneNamed
	if a.sometimes("named costs", 1) && a.IntN(5) > 0 {
		costs = named{a.scale * pick[int64](a, 0, 1, 2, 4, 9), a.scale * pick[int64](a, 0, 1, 1, 3) / min(a.scale, 4)}
		if a.IntN(2) == 0 {
			costs[a.IntN(len(units))] = unnamed
		}
	}
	return costs
}

func (a *author) call() call {
	c := call{pairs: []pair{a.pair()}}
	if first, second := c.pairs[0], a.pair(); a.sometimes("pairs", 4) && (first.user != second.user || first.service != second.service) {
		second.unlessListed = a.sometimes("unless listed", 4)
		c.pairs = append(c.pairs, second)
	}
	if a.sometimes("delays", 4) {
		c.delayMs = pick[int64](a, 300, 2000)
	}
	return c
}

func (a *author) age() int64 { return pick[int64](a, 1, 400, 1000, 2500, 12_000, 30*hourMs) }

func (a *author) take() step {
	c := a.call()
	for i := range c.pairs {
		if p := &c.pairs[i]; a.sometimes("force", 6) {
			p.force = true
			if a.sometimes("aged hits", 2) {
				p.ageMs = a.age()
			}
		}
	}
	if a.sometimes("ids", 1) && a.IntN(4) > 0 || a.IntN(4) == 0 {
		c.id, c.once = fmt.Sprint("r", len(a.withID)), a.sometimes("once", 3)
		if a.sometimes("holds", 2) {
			c.holdMs = pick[int64](a, 800, 5000, 60_000)
		}
		a.withID = append(a.withID, c)
	}
	return step{verb: take, call: c, obey: a.sometimes("obeying", 4)}
}

func (a *author) refund() step {
	c, ageMs := a.call(), int64(0)
	if a.IntN(2) == 0 {
		ageMs = a.age()
	}
	c.delayMs = 0
	for i := range c.pairs {
		c.pairs[i].ageMs, c.pairs[i].calls = ageMs, 1
	}
	return step{verb: refund, call: c}
}

// earlier returns a call with an id, and mostly a recent one.
func (a *author) earlier() call {
	c := a.withID[max(len(a.withID)-1-a.IntN(pick(a, 2, 5, 20)), 0)]
	c.pairs = slices.Clone(c.pairs)
	return c
}

func (a *author) repeat() step {
	c := a.earlier()
	switch p := &c.pairs[0]; {
	case a.sometimes("reused ids", 8):
		p.cost++
	case a.sometimes("catching up", 4):
		p.force, p.ageMs = true, a.age()
	}
	return step{verb: take, call: c}
}

func (a *author) settle() step {
	c := a.earlier()
	p := &c.pairs[0]
	p.cost, p.calls = pick(a, unnamed, 0, 0, 0, 1, p.cost/2, p.cost+2), unnamed
	p.named = a.named()
	if a.sometimes("settled calls", 5) {
		p.calls = pick[int64](a, 0, 1, 1, 3)
	}
	return step{verb: settle, call: c}
}
