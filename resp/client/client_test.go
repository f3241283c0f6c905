package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestOptionsBecomeArguments(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.allow("{a}b", Limit(9, time.Hour), Limit(7, 1500*time.Microsecond), Limit(5, time.Hour), Cost(0), Group("g"), And("{a}", "t", Force()))
		equal(s.t, "arguments", fmt.Sprint(s.lastArgs), "[ratelimit {a}b service LIMIT 7/2ms LIMIT 5/1h COST 0 GROUP g AND {a} t FORCE VERBOSE]")
		s.allow("a", LimitText("5 concurrent"), Account("acme"), Address(netip.MustParseAddr("::ffff:192.0.2.1")), Cost(2),
			ID("x"), Hold(time.Second), Delay(time.Minute), AndAlike("b", Group("g"), UnlessListed()))
		equal(s.t, "arguments", fmt.Sprint(s.lastArgs), "[ratelimit a service LIMIT 5 concurrent COST 2 ACCOUNT acme ADDRESS 192.0.2.1 "+
			"AND b service LIMIT 5 concurrent COST 2 GROUP g ADDRESS 192.0.2.1 UNLESS LISTED ID x HOLD 1000ms DELAY 60000ms VERBOSE]")
		s.allow("a", Force(), Age(90*24*time.Hour), Calls(7), AndAlike("b", OnlyPolicy("default")))
		equal(s.t, "arguments", fmt.Sprint(s.lastArgs), "[ratelimit a service COST calls 7 FORCE AGE 7776000000 "+
			"AND b service COST calls 7 POLICY default FORCE AGE 7776000000 VERBOSE]")
		_ = s.reserve(ID("x")).Finish(s.t.Context(), 0)
		equal(s.t, "arguments", fmt.Sprint(s.lastArgs), "[ratelimit.settle alice llm ID x COST 0 COST calls 1]")
		_, _ = s.ResetPolicy(s.t.Context(), "plan", "a", "s", Account("acme"))
		equal(s.t, "arguments", fmt.Sprint(s.lastArgs), "[ratelimit.reset a s POLICY plan ACCOUNT acme]")
	})
}

func TestALoneCallIsNotDelayedAndOthersShareAPipeline(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		start := time.Now()
		s.freeze()
		var calls sync.WaitGroup
		for range 100 {
			calls.Go(func() { equal(s.t, "source", s.allow("alice").Source, FromStore) })
			synctest.Wait()
		}
		s.answer()
		calls.Wait()
		equal(s.t, "pipelines", fmt.Sprint(s.pipelines), "[1 1 98]")
		equal(s.t, "time taken", time.Since(start), 0)
	})
}

func TestAFrozenStoreCostsAFewDeadlinesAndNoQuota(t *testing.T) {
	failures := 0
	withStub(t, Config{OnStoreFailure: func(error) { failures++ }}, func(s *stub) {
		s.allow("alice")
		s.answer(1, 5, 3, 0, 60_000, 60_000)
		s.allow("alice")
		s.freeze()
		start := time.Now()
		equal(s.t, "admitted after 2 of 5", s.admitted("alice"), 3)
		equal(s.t, "admitted of a new user", s.admitted("bob"), 5)
		equal(s.t, "admitted under its own limit", s.admitted("carol", Limit(7, time.Hour)), 7)
		equal(s.t, "admitted under rules never seen", s.admitted("dave", Group("new")), 100)
		equal(s.t, "admitted under Allow", s.admitted("alice", OnFailure(Allow)), 200)
		equal(s.t, "admitted under Deny", s.admitted("erin", OnFailure(Deny)), 0)
		equal(s.t, "time taken", time.Since(start), maxFailures*DefaultTimeout)
		equal(s.t, "failures reported", failures, maxFailures)
		s.answer()
		equal(s.t, "source after the thaw", s.allow("alice").Source, FromStore)
	})
}

// To go-redis, -1 is no time-out. Taken as it is, it would end every call before the store could answer.
func TestANegativeTimeoutIsTheDefault(t *testing.T) {
	withStub(t, Config{Timeout: -1}, func(s *stub) {
		s.freeze()
		start := time.Now()
		s.allow("alice")
		equal(s.t, "time taken", time.Since(start), DefaultTimeout)
	})
}

func TestADeadStoreIsTriedAgain(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		for _, err := range []error{
			io.EOF, replyError("LOADING starting"), replyError("ERR unavailable: no node"), replyError("ERR max number of clients reached"),
		} {
			s.fail(err)
			s.pipelines = nil
			s.admitted("alice")
			equal(s.t, "attempts", len(s.pipelines), maxFailures)
			s.answer()
			pass(trialPause)
			equal(s.t, "source", s.allow("alice").Source, FromStore)
			equal(s.t, "error", s.Close(s.t.Context()), nil)
		}
	})
}

func TestACallThatRanOutOfTimeInTheQueueIsNeverSent(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		lane := s.store.laneFor(s.t.Context(), "alice")
		lane.sending = maxSenders
		equal(s.t, "source", s.allow("alice").Source, FromLocal)
		lane.sending = 0
		s.allow("bob")
		equal(s.t, "pipelines", fmt.Sprint(s.pipelines), "[1]")
	})
}

func TestLocalLimitsAreThoseLastSeen(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		see := func(user string, limit, windowMs int64) {
			s.answer(min(limit*limit, 1), limit, limit, 0, 0, windowMs)
			_, err := s.Peek(s.t.Context(), user, "service")
			equal(s.t, "error", err, nil)
		}
		see("usual", 5, 60_000)
		see("two windows", 5, 60_000)
		s.answer(1, 8, 2, 0, 1000, 3_600_000)
		s.rows = []string{"default|5/1m|user,service", "default|8/1h|user,service"}
		s.allow("two windows", Cost(0), Detail())
		s.rows = nil
		for i := range 5 {
			see(strconv.Itoa(i), 5, 60_000)
		}
		see("raised", 5, 60_000)
		see("raised", 50, 1000)
		see("premium", 30, 60_000)
		see("unlimited", -1, 0)
		see("banned", 0, 1000)
		s.fail(io.EOF)
		for user, want := range map[string]int{
			"usual": 5, "unseen": 5, "two windows": 5, "raised": 50, "premium": 30, "unlimited": 200, "banned": 0,
		} {
			equal(s.t, user, s.admitted(user), want)
		}
		pass(time.Minute)
		equal(s.t, "two windows, a minute on", s.admitted("two windows"), 3)
	})
}

func TestHitsFromBeforeAnOutageExpireOnTime(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.allow("alice")
		pass(40 * time.Second)
		s.allow("alice")
		pass(10 * time.Second)
		s.fail(io.EOF)
		equal(s.t, "admitted after 2 of 5", s.admitted("alice"), 3)
		equal(s.t, "the wait for the first to expire", s.allow("alice").RetryAfter, 10*time.Second)
	})
}

func TestLocalMemoryIsBounded(t *testing.T) {
	withStub(t, Config{LocalBytes: 1 << 20}, func(s *stub) {
		for i := range 3 * maxCallersSeen {
			c := newCall(opAllow, strconv.Itoa(i), "service", nil)
			c.result = Result{Allowed: true, Limit: 5 + int64(i%2), Remaining: 4, Window: time.Minute}
			c.rows = []Row{{Policy: defaultPolicy, per: unseenPlan[0].per, Limit: unseenPlan[0].limits[0]}}
			c.rows[0].Limit.Max = c.result.Limit
			s.local.mirror(c)
		}
		if n := s.local.plans.byCaller.Len(); n > maxCallersSeen {
			s.t.Errorf("%d users are remembered", n)
		}
		if used := s.local.table.Stats().UsedBytes; used > 1<<20+64<<10 {
			s.t.Errorf("the table takes %d bytes", used)
		}
	})
}

func TestAMistakeNeverFailsOpen(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.fail(io.EOF)
		long := strings.Repeat("x", 513)
		for i, c := range []struct {
			user, service string
			option        Option
		}{
			{"", "s", Cost(1)}, {long, "s", Cost(1)}, {"u", "", Cost(1)}, {"u", long, Cost(1)}, {"u", "s", Group(long)},
			{"u", "s", Cost(-1)}, {"u", "s", Cost(1 << 32)}, {"u", "s", Limit(-1, time.Second)}, {"u", "s", Limit(1, 10)},
			{"u", "s", Limit(1, 800*time.Hour)}, {"u", "s", Age(time.Second)}, {"u", "s", And("u", "s")},
			{"u", "s", And("u", "")}, {"u", "s", And("u", "t", Cost(-1))}, {"u", "s", And("u", "t", OnFailure(Deny))},
			{"u", "s", LimitText("100/month")}, {"u", "s", LimitText("unlimited")}, {"u", "s", Account(long)}, {"u", "s", ID("")},
			{"u", "s", ID(long)}, {"u", "s", Hold(time.Second)}, {"u", "s", Delay(-1)}, {"u", "s", Delay(25 * time.Hour)},
			{"u", "s", UnlessListed()}, {"u", "s", And("v", "s", ID("x"))}, {"u", "s", AndAlike("v", Detail())}, {"u", "s", AndAlike("u")},
		} {
			if result, err := s.Allow(s.t.Context(), c.user, c.service, c.option, OnFailure(Allow)); result.Allowed || !errors.Is(err, ErrInvalid) {
				s.t.Errorf("case %d: got %+v, %v", i, result, err)
			}
		}
		equal(s.t, "pipelines", len(s.pipelines), 0)
		for _, reply := range []replyError{"WRONGPASS no", "NOAUTH no", "ERR unknown command 'ratelimit'", "ERR at most 8 live windows"} {
			s.fail(reply)
			if result, err := s.Allow(s.t.Context(), "u", "s", OnFailure(Allow)); result.Allowed || !errors.Is(err, reply) {
				s.t.Errorf("%s: got %+v, %v", reply, result, err)
			}
		}
	})
}

func TestAnUnansweredRefundIsAnErrorAndAppliesLocally(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.allow("alice")
		s.fail(io.EOF)
		s.admitted("alice")
		_, err := s.Refund(s.t.Context(), "alice", "service", Cost(2))
		equal(s.t, "refund is unavailable", errors.Is(err, ErrUnavailable), true)
		equal(s.t, "admitted after it", s.admitted("alice"), 2)
		_, err = s.Reset(s.t.Context(), "alice", "service")
		equal(s.t, "reset is unavailable", errors.Is(err, ErrUnavailable), true)
		equal(s.t, "admitted after it", s.admitted("alice"), 5)
	})
}

func TestTheCallersDeadlineIsAnError(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.freeze()
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Millisecond)
		defer cancel()
		result, err := s.Allow(ctx, "alice", "service", OnFailure(Allow))
		equal(s.t, "error", err, context.DeadlineExceeded)
		equal(s.t, "result", result, Result{})
	})
}

func TestADeadlineThatBlamesTheStoreEndsInTheFallback(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.allow("alice")
		s.freeze()
		for _, wait := range []time.Duration{20 * time.Millisecond, 0} {
			ctx, cancel := context.WithTimeoutCause(s.t.Context(), wait, ErrUnavailable)
			result, err := s.Allow(ctx, "alice", "service")
			cancel()
			equal(s.t, "error", err, nil)
			equal(s.t, "source", result.Source, FromLocal)
		}
		s.answer()
		s.fail(io.EOF)
		equal(s.t, "admitted after 3 of 5, one of them answered late", s.admitted("alice"), 2)
	})
}

func TestDenialCache(t *testing.T) {
	withStub(t, Config{DenialCache: time.Second}, func(s *stub) {
		s.answer(0, 5, 0, 1500, 9000, 60_000)
		s.allow("alice")
		pass(400 * time.Millisecond)
		equal(s.t, "repeat", s.allow("alice"), Result{false, 5, 0, 1100 * time.Millisecond, 8600 * time.Millisecond, time.Minute, FromCache, nil})
		for i, option := range []Option{Cost(2), Force(), Group("g"), Limit(9, time.Second), And("alice", "t"),
			Account("acme"), Address(netip.IPv6Loopback()), ID("x"), Delay(time.Second), Detail()} {
			s.allow("alice")
			equal(s.t, fmt.Sprint("other call ", i), s.allow("alice", option).Source, FromStore)
		}
		equal(s.t, "other user", s.allow("bob").Source, FromStore)
		_, _ = s.Refund(s.t.Context(), "bob", "service")
		equal(s.t, "after a refund", s.allow("bob").Source, FromStore)
		s.answer(0, 5, 0, 200, 9000, 60_000)
		pass(time.Second)
		equal(s.t, "after the cache's time", s.allow("bob").Source, FromStore)
		pass(200 * time.Millisecond)
		equal(s.t, "after the retry time", s.allow("bob").Source, FromStore)
	})
}

func TestWait(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.fail(io.EOF)
		start, limit := time.Now(), Limit(2, time.Minute)
		wait := func(ctx context.Context, options ...Option) error {
			_, err := s.Wait(ctx, "alice", "service", append(options, limit)...)
			return err
		}
		for range 6 {
			equal(s.t, "error", wait(s.t.Context()), nil)
		}
		soon, cancel := context.WithTimeout(s.t.Context(), time.Second)
		defer cancel()
		equal(s.t, "too late", errors.Is(wait(soon), context.DeadlineExceeded), true)
		equal(s.t, "too costly", wait(soon, Cost(3)), ErrNever)
		equal(s.t, "forced", errors.Is(wait(soon, Force()), ErrInvalid), true)
		equal(s.t, "time taken", time.Since(start), 2*time.Minute)
	})
}
