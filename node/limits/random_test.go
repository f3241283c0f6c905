package limits_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

var seeds = flag.Uint64("seeds", 8, "how many random histories to compare with the model")

// Each history starts shortly before a month's end, a leap day, a change of daylight saving or a new year.
var starts = []string{"2028-02-27T22:00:00Z", "2027-02-27T22:00:00Z", "2027-03-26T22:00:00Z", "2027-10-29T22:00:00Z", "2027-12-30T22:00:00Z"}

func TestRandomCallsGetTheModelsReplies(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := newHistory(t, seed)
			for range 1500 {
				h.step()
			}
			if h.allowed < 100 || h.denied < 20 {
				t.Errorf("%d calls were allowed and %d denied, which shows too little", h.allowed, h.denied)
			}
		})
	}
}

// A history does the same random things to a rig and to a model.
type history struct {
	*rig
	model           model
	rng             *rand.Rand
	windowMs        int // the last that a rule was given; none is given twice
	withID          []modelCall
	log             []string
	allowed, denied int
}

func newHistory(t *testing.T, seed uint64) *history {
	h := &history{rng: rand.New(rand.NewPCG(seed, 0)), rig: newRig(t, "rules: []", []func(int) bool{nowhere, twoThirds}[seed/4%2])}
	start, _ := time.Parse(time.RFC3339, pick(h.rng, starts...))
	h.nowMs = start.UnixMilli()
	h.model = model{nowMs: h.nowMs, subjects: map[string]*subject{}, receipts: map[string]*receipt{}}
	h.model.policies = []modelPolicy{{name: "default", per: "user,service"}}
	for i := range seed % 4 {
		per := pick(h.rng, "user", "account", "account,service", "address", "subnet,service", "service", "")
		h.model.policies = append(h.model.policies, modelPolicy{name: fmt.Sprint("p", i), per: per})
	}
	for i := range h.model.policies {
		h.changeRule(i)
	}
	return h
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func (h *history) changeRule(policy int) {
	h.windowMs += 7
	n := func() int { return 4 + h.rng.IntN(10*(policy+1)) }
	texts := []string{fmt.Sprintf("%d/%dms", n(), pick(h.rng, 2000, 20_000)+h.windowMs)}
	if policy == 0 && h.rng.IntN(3) == 0 {
		texts[0] += " lockout 9s"
	}
	calendar := pick(h.rng, "day", "day in Europe/Berlin", "week in America/New_York", "month", "month from 31", "year")
	for _, text := range []string{
		fmt.Sprintf("%d/calendar %s", 20*n(), calendar), fmt.Sprintf("7/3s burst %d", n()),
		fmt.Sprintf("%d calls/5s", n()), fmt.Sprintf("%d concurrent", n()/2),
	} {
		if h.rng.IntN(5) < 2 {
			texts = append(texts, text)
		}
	}
	h.model.policies[policy].limits = h.limits(strings.Join(texts, ","))
	text := "rules: [{limits: [" + limit.FormatList(h.model.policies[0].limits) + "]}]\npolicies: {"
	for _, p := range h.model.policies[1:] {
		text += fmt.Sprintf("%s: {per: [%s], rules: [{limits: [%s]}]},\n ", p.name, p.per, cmp.Or(limit.FormatList(p.limits), "unlimited"))
	}
	h.setRules(strings.ReplaceAll(text, "[unlimited]", "unlimited") + "}")
	h.log = append(h.log, text)
}

func (h *history) limits(text string) []limit.Limit {
	limits, err := limit.ParseList(text)
	if err != nil {
		h.t.Fatal(err)
	}
	return limits
}

func (h *history) step() {
	h.moveClocks()
	switch n, call := h.rng.IntN(100), h.newCall(); {
	case n < 1:
		h.changeRule(h.rng.IntN(len(h.model.policies)))
	case n < 3:
		h.reset(call.pairs[0])
	case n < 10:
		h.decide("RATELIMIT.PEEK", call, h.model.peek)
	case n < 15:
		call.delayMs = 0
		h.decide("RATELIMIT.REFUND", call, h.model.refund)
	case n < 30 && len(h.withID) > 0:
		h.settle(h.recentCall())
	case n < 37 && len(h.withID) > 0:
		h.decide("RATELIMIT", h.recentCall(), h.model.take)
	case n < 65:
		call.id, call.holdMs, call.delayMs = fmt.Sprint(len(h.withID)), pick[int64](h.rng, 800, 5000, 60_000), 0
		h.withID = append(h.withID, call)
		h.decide("RATELIMIT", call, h.model.take)
	default:
		h.decide("RATELIMIT", call, h.model.take)
	}
}

// recentCall sometimes has another cost than it had.
func (h *history) recentCall() modelCall {
	call := h.withID[max(len(h.withID)-1-h.rng.IntN(6), 0)]
	if _, r := h.model.receiptOf(call); r != nil && !r.settled && h.rng.IntN(8) == 0 {
		call.pairs = slices.Clone(call.pairs)
		call.pairs[0].cost++
	}
	return call
}

func (h *history) moveClocks() {
	const hourMs = 3_600_000
	switch n := h.rng.IntN(100); {
	case n < 4: // to just before a full hour
		h.nowMs += int64(1+h.rng.IntN(3))*hourMs - (h.nowMs+h.model.wallStepMs)%hourMs + hourMs - h.rng.Int64N(2000)
	case n < 5:
		h.model.wallStepMs = h.rng.Int64N(2*hourMs) - hourMs
		h.table.SetWallStep(h.model.wallStepMs)
	default:
		h.nowMs += 1 + h.rng.Int64N(300)
	}
	h.model.nowMs = h.nowMs
}

func (h *history) newCall() modelCall {
	first := modelPair{
		user: pick(h.rng, "ann", "bob", "{x}cy"), service: pick(h.rng, "s", "s", "t"), account: pick(h.rng, "", "x", "y"),
		address: pick(h.rng, "", "192.0.2.1", "192.0.2.2", "198.51.100.1"), cost: pick[int64](h.rng, 1, 1, 1, 1, 2, 3, 5, 0, 60),
	}
	first.force = first.cost < 60 && h.rng.IntN(15) == 0
	call, second := modelCall{pairs: []modelPair{first}, delayMs: pick[int64](h.rng, 0, 0, 0, 900)}, first
	second.cost = h.rng.Int64N(4)
	switch h.rng.IntN(10) {
	case 0:
		second.service = "u"
	case 1:
		second.user, second.service, second.limits = "all", "v", h.limits("6/4s")
	default:
		return call
	}
	call.pairs = append(call.pairs, second)
	return call
}

func (p modelPair) names() string {
	text := p.user + " " + p.service
	if p.account != "" {
		text += " ACCOUNT " + p.account
	}
	if p.address != "" {
		text += " ADDRESS " + p.address
	}
	return text
}

func (c modelCall) String() string {
	var pairs []string
	for _, p := range c.pairs {
		text := fmt.Sprint(p.names(), " COST ", p.cost)
		if p.limits != nil {
			text += " LIMIT " + p.limits[0].String()
		}
		if p.force {
			text += " FORCE"
		}
		pairs = append(pairs, text)
	}
	if c.id != "" {
		pairs[0] += fmt.Sprintf(" ID %s HOLD %dms", c.id, c.holdMs)
	}
	if c.delayMs > 0 {
		pairs[0] += fmt.Sprintf(" DELAY %dms", c.delayMs)
	}
	return strings.Join(pairs, " AND ")
}

func (h *history) send(line, want string) {
	got := h.pipeline(line)[0]
	h.log = append(h.log, fmt.Sprintf("%d%+d %s => %s", h.nowMs, h.model.wallStepMs, line, got))
	if !regexp.MustCompile("^" + want + "$").MatchString(got) {
		h.t.Fatalf("%s\nwant %s", strings.Join(h.log[max(len(h.log)-25, 0):], "\n"), want)
	}
}

func (h *history) decide(name string, call modelCall, inModel func(modelCall) []row) {
	rows, line := inModel(call), name+" "+call.String()
	if rows == nil {
		h.send(line, "ERR this ID belongs .*")
		return
	}
	want := wantedDecision(rows)
	if h.rng.IntN(3) > 0 {
		line, want = line+" DETAIL", want+wantedDetail(rows)
	}
	if allAllow(rows) {
		h.allowed++
	} else {
		h.denied++
	}
	h.send(line, `\[`+want+`\]`)
}

func number(b bool) int {
	if b {
		return 1
	}
	return 0
}

// waits is a pattern. All that is promised of a concurrent limit is a retry of at most a second.
func (r row) waits() string {
	switch {
	case r.limit.Kind != limit.Concurrent:
		return fmt.Sprint(r.retryMs, r.resetMs)
	case r.retryMs > 0:
		return `([1-9]\d{0,2}|1000) \d+`
	}
	return fmt.Sprint(r.retryMs, ` \d+`)
}

// wantedDecision describes the longest wait to pass, or else the longest delay, or else the least remaining.
func wantedDecision(rows []row) string {
	if slices.ContainsFunc(rows, func(r row) bool { return r.limit.Kind == limit.Concurrent && r.retryMs > 0 }) {
		return fmt.Sprint(number(allAllow(rows)), `( -?\d+){5}`)
	}
	mustWait := func(r row) int { return number(r.retryMs != 0 && !r.delayed) }
	most := slices.MaxFunc(rows, func(a, b row) int {
		if a.retryMs == 0 && b.retryMs == 0 {
			return cmp.Compare(b.remaining, a.remaining)
		}
		return cmp.Or(cmp.Compare(mustWait(a), mustWait(b)), cmp.Compare(uint64(a.retryMs), uint64(b.retryMs)))
	})
	return fmt.Sprintf("%d %d %d %s %d", number(allAllow(rows)), most.limit.Capacity(), most.remaining, most.waits(), most.windowMs)
}

func wantedDetail(rows []row) string {
	var texts []string
	for _, r := range rows {
		texts = append(texts, fmt.Sprintf(`\[%s %s %d %d %s\]`, r.policy, r.limit, number(r.allowed), r.remaining, r.waits()))
	}
	return ` \[` + strings.Join(texts, " ") + `\]`
}

func (h *history) settle(call modelCall) {
	line, cost := fmt.Sprintf("RATELIMIT.SETTLE %s %s ID %s", call.pairs[0].user, call.pairs[0].service, call.id), h.rng.Int64N(7)-1
	_, r := h.model.receiptOf(call)
	if cost >= 0 {
		line += fmt.Sprint(" COST ", cost)
	}
	want := fmt.Sprint(number(h.model.settle(call, cost)))
	if r != nil && r.retried {
		want = "[01]" // a charge that was undone takes the old receipt with it
	}
	h.send(line, want)
}

func (h *history) reset(p modelPair) {
	policy := pick(h.rng, h.model.policies...)
	line := "RATELIMIT.RESET " + p.names() + " POLICY " + policy.name
	if h.model.subjectOf(policy, p) == nil {
		h.send(line, "ERR the policy .* so give ADDRESS <ip>")
		return
	}
	h.model.reset(policy, p)
	h.send(line, "[01]")
}
