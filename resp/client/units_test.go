package client

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
)

// meteredRules are a link's, for the service chat. Only the store knows that key-1 and key-2 are acme's.
const meteredRules = `
RATELIMIT.UNIT ADD input output
RATELIMIT.POLICY SET tokens PER account,model
RATELIMIT.RULE SET POLICY tokens SERVICE chat LIMIT 1000~input/calendar~day LIMIT 100~output/calendar~day LIMIT 50~calls/calendar~day
RATELIMIT.POLICY SET budget PER account PRICE input=0.5~output=10
RATELIMIT.RULE SET POLICY budget SERVICE chat LIMIT 2000~total
RATELIMIT.PROFILE SET USER key-1 account acme
RATELIMIT.PROFILE SET USER key-2 account acme`

func withMeteredLink(t *testing.T, config Config, test func(*link)) {
	withLink(t, config, func(l *link) {
		for line := range strings.Lines(strings.TrimSpace(meteredRules)) {
			var args []any
			for word := range strings.FieldsSeq(line) {
				args = append(args, strings.ReplaceAll(word, "~", " "))
			}
			var c command
			c.start(args, false)
			l.run(&c)
			equal(l.t, line, c.Err(), nil)
		}
		test(l)
	})
}

func (l *link) chat(user, model string, costs Costs) *Reservation {
	l.t.Helper()
	r, err := l.Reserve(l.t.Context(), user, "chat", With("Model", model), costs.Option())
	equal(l.t, "error", err, nil)
	return r
}

// A meter is what the node has of one user and model.
type meter struct{ input, output, calls, money int64 }

func (l *link) meter(user, model string) meter {
	result, err := l.observe.Peek(l.t.Context(), user, "chat", With("model", model), Detail())
	equal(l.t, "error", err, nil)
	used := map[int64]int64{}
	for _, row := range result.Rows() {
		if row.Policy != defaultPolicy {
			used[row.Capacity] = row.Capacity - row.Remaining
		}
	}
	return meter{used[1000], used[100], used[50], used[2000]}
}

func TestUnitsAreBilledOnceWhereverAnOutageFalls(t *testing.T) {
	withMeteredLink(t, Config{}, func(l *link) {
		for _, f := range []fault{healthy, down, late, deaf, full, split} {
			for _, c := range []struct {
				final Costs
				want  meter
			}{
				{nil, meter{100, 40, 1, 450}},
				{Costs{"output": 7}, meter{100, 7, 1, 120}},
				{Costs{"input": 300, "OUTPUT": 1}, meter{300, 1, 1, 160}},
				{Costs{PlainCost: 0, "input": 9}, meter{9, 0, 1, 5}},
				{Costs{PlainCost: 0}, meter{0, 0, 1, 0}},
			} {
				for _, before := range []fault{healthy, f} {
					user := fmt.Sprint(f, c.final, before, time.Now().Unix())
					l.set(before)
					r := l.chat(user, "big", Costs{"input": 100, "output": 40})
					l.set(f)
					_ = r.FinishCosts(l.t.Context(), c.final)
					pass(2 * time.Second)
					l.heal()
					equal(l.t, user, l.meter(user, "big"), c.want)
				}
			}
		}
		equal(l.t, "the backlog", l.Backlog(), Backlog{CaughtUp: l.Backlog().CaughtUp})
	})
}

func TestWhatALapsedCallCostAboveItsEstimateIsRecordedByUnit(t *testing.T) {
	withMeteredLink(t, Config{}, func(l *link) {
		r := l.chat("alice", "big", Costs{"input": 100})
		l.set(split)
		_ = r.FinishCosts(l.t.Context(), Costs{"input": 120, "output": 30})
		pass(2 * DefaultHold)
		l.heal()
		equal(l.t, "used", l.meter("alice", "big"), meter{120, 30, 1, 360})
		equal(l.t, "the backlog", l.Backlog(), Backlog{CaughtUp: 1})
	})
}

func TestACallWithTheCallersOwnIDIsFinishedInUnits(t *testing.T) {
	withMeteredLink(t, Config{}, func(l *link) {
		ctx, call := l.t.Context(), []Option{With("model", "big"), Costs{"input": 100, "output": 40}.Option()}
		_, err := l.Allow(ctx, "alice", "chat", append(call, ID("x"))...)
		equal(l.t, "error", errors.Join(err, l.FinishCosts(ctx, "alice", "chat", "x", Costs{PlainCost: 0, "output": 7}, call...)), nil)
		equal(l.t, "used", l.meter("alice", "big"), meter{0, 7, 1, 70})
	})
}

func TestSumsKeepAttributesAndUnitsApart(t *testing.T) {
	withMeteredLink(t, Config{}, func(l *link) {
		l.trip(down)
		for range 3 {
			for _, options := range [][]Option{
				{With("model", "big"), CostOf("input", 10)},
				{With("model", "big"), CostOf("output", 2)},
				{With("model", "big"), Cost(100)}, // which has no priced unit
				{With("model", "small"), CostOf("input", 20)},
			} {
				_, _ = l.Allow(l.t.Context(), "alice", "chat", append(options, OnFailure(Allow))...)
			}
		}
		_, _ = l.Refund(l.t.Context(), "alice", "chat", With("model", "small"), CostOf("input", 20))
		equal(l.t, "sums", l.owed.tickets.Len(), 4)
		l.heal()
		equal(l.t, "big", l.meter("alice", "big"), meter{30, 6, 9, 395})
		equal(l.t, "small", l.meter("alice", "small").input, 40)
	})
}

func TestTheFallbackCountsEachUnitAndFollowsPrices(t *testing.T) {
	withMeteredLink(t, Config{}, func(l *link) {
		passes := func(user, model string, costs Costs) bool {
			r := l.chat(user, model, costs)
			_ = r.Release(l.t.Context())
			return r.Allowed
		}
		passes("alice", "big", Costs{"input": 900})
		passes("alice", "small", Costs{"input": 1})
		passes("spent", "big", Costs{"output": 100})
		passes("spent", "small", Costs{"output": 100})
		passes("thrifty", "big", Costs{PlainCost: 1990, "input": 2})
		l.trip(down)
		equal(l.t, "input past the limit", passes("alice", "big", Costs{"input": 101}), false)
		equal(l.t, "input within it, and output", passes("alice", "big", Costs{"input": 100, "output": 100}), true)
		equal(l.t, "another model", passes("alice", "small", Costs{"input": 999}), true)
		equal(l.t, "a budget that prices have used up", passes("spent", "third", Costs{"input": 1}), false)
		equal(l.t, "one that the plain cost would have", passes("thrifty", "big", Costs{PlainCost: 100, "input": 2}), true)
		_, _ = l.ResetPolicy(l.t.Context(), "tokens", "alice", "chat", With("model", "big"))
		equal(l.t, "after a reset", passes("alice", "big", Costs{"input": 1000, "output": 100}), true)
	})
}

func TestUsersWhoseAttributeOnlyAProfileGivesShareNoLocalCount(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.rows = []string{"p|3/1h|org"}
		s.allow("alice")
		s.fail(io.EOF)
		org := With("org", "x")
		equal(s.t, "admitted", [4]int{s.admitted("alice"), s.admitted("bob"), s.admitted("carol", org), s.admitted("dave", org)}, [4]int{2, 3, 3, 0})
	})
}

func TestAFairShareIsNoLimitOfTheFallback(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.rows = []string{"p|9/1h|service", "p|2/1h|account,service"}
		rows := s.allow("alice", Detail()).Rows()
		equal(s.t, "shares", [2]bool{rows[0].Share, rows[1].Share}, [2]bool{false, true})
		s.fail(io.EOF)
		equal(s.t, "admitted", s.admitted("alice"), 8)
	})
}

func TestACachedDenialAnswersOnlyForItsOwnCount(t *testing.T) {
	withMeteredLink(t, Config{DenialCache: time.Minute}, func(l *link) {
		ask := func(user, model string, costs Costs) string {
			r := l.chat(user, model, costs)
			return fmt.Sprint(r.Allowed, " ", r.Source)
		}
		held := l.chat("key-2", "big", Costs{"input": 990})
		equal(l.t, "the first", ask("key-1", "big", Costs{"input": 20}), "false store")
		equal(l.t, "the same", ask("key-1", "big", Costs{"input": 20}), "false cache")
		equal(l.t, "another model", ask("key-1", "small", Costs{"input": 20}), "true store")
		equal(l.t, "another unit", ask("key-1", "big", Costs{"output": 20}), "true store")
		equal(l.t, "a smaller cost", ask("key-1", "big", Costs{"input": 5}), "true store")
		equal(l.t, "error", held.FinishCosts(l.t.Context(), Costs{"input": 1}), nil)
		equal(l.t, "once the account's other key has settled", ask("key-1", "big", Costs{"input": 20}), "true store")

		ask("bob", "a", Costs{"output": 100})
		ask("bob", "b", Costs{"output": 100})
		equal(l.t, "by a total", ask("bob", "c", Costs{"output": 1}), "false store")
		pass(time.Second)
		r := l.chat("bob", "c", Costs{"output": 1}).Result
		equal(l.t, "repeated", r, Result{Limit: 2000, RetryAfter: Never, ResetAfter: Never, Source: FromCache})
	})
}

func TestARowThatCannotBeReadIsLeftOut(t *testing.T) {
	row := func(fields int, text, pair, per, more string) string {
		return fmt.Sprintf("*%d\r\n+p\r\n+%s\r\n:1\r\n:4\r\n:0\r\n:-1\r\n:%s\r\n+%s\r\n%s", fields, text, pair, per, more)
	}
	c := newCall(opAllow, "alice", "service", []Option{Detail()})
	c.command.reply = []byte("*7\r\n:1\r\n:5\r\n:4\r\n:0\r\n:-1\r\n:0\r\n*7\r\n" +
		row(8, "5 per fortnight", "0", "user", "") + row(8, "5/1m", "0", "user+1", "") + row(8, "5/1m", "1", "user", "") +
		"*2\r\n$3\r\na\nb\r\n*1\r\n$-1\r\n" + ":7\r\n" +
		row(9, "5 total", "0", "account,model", "*1\r\n:1\r\n") + row(8, "9 input/1m soft", "0", "none", ""))
	equal(t, "error", c.readReply(&labels{byText: newCache[*label](maxLabels)}), nil)
	var got []string
	for _, r := range c.result.Rows() {
		got = append(got, fmt.Sprint(r.Text, ": ", r.Window, r.Limit.Soft))
	}
	equal(t, "rows", strings.Join(got, ", "), "5 total: 0s false, 9 input/1m soft: 1m0s true")
}

func TestBadAttributesAndUnitsAreErrorsInAnOutageToo(t *testing.T) {
	var attributes, units []Option
	for i := range 17 {
		attributes, units = append(attributes, With(fmt.Sprint("a", i), "x")), append(units, CostOf(fmt.Sprint("u", i), 1))
	}
	withStub(t, Config{}, func(s *stub) {
		s.fail(io.EOF)
		s.allow("alice", append(attributes[:16:16], units[:8]...)...)
		for i, options := range [][]Option{
			attributes, units[:9], {With("a b", "x")}, {With("user", "x")}, {With("subnet", "x")}, {With("address", "x")},
			{With("a", strings.Repeat("x", 513))}, {CostOf("calls", 1)}, {CostOf("", 1)}, {CostOf("input", -1)},
		} {
			_, err := s.Allow(s.t.Context(), "alice", "service", options...)
			equal(s.t, fmt.Sprint("case ", i), errors.Is(err, ErrInvalid), true)
		}
	})
}
