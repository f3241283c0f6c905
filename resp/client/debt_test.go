package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A reservation of 500 meets an outage before or after it is granted, and ends during the outage or after it.
func TestAReservationIsBilledOnceWhereverAnOutageFalls(t *testing.T) {
	endings := map[string]struct {
		end  func(*Reservation, context.Context) error
		want bill
	}{
		"less":     {func(r *Reservation, ctx context.Context) error { return r.Settle(ctx, 20) }, bill{20, 1, 0}},
		"more":     {func(r *Reservation, ctx context.Context) error { return r.Settle(ctx, 900) }, bill{900, 1, 0}},
		"released": {(*Reservation).Release, bill{500, 1, 0}},
		"free":     {func(r *Reservation, ctx context.Context) error { return r.Finish(ctx, 0) }, bill{0, 1, 0}},
		"undone":   {func(r *Reservation, ctx context.Context) error { return r.Settle(ctx, 0) }, bill{}},
	}
	withLink(t, Config{}, func(l *link) {
		for _, f := range []fault{down, late, deaf, full, split} {
			for name, ending := range endings {
				for when := range 4 {
					grantedBefore, endsAfter := when&1 != 0, when&2 != 0
					user := fmt.Sprint(f, " ", name, " ", grantedBefore, endsAfter)
					l.set(map[bool]fault{true: healthy, false: f}[grantedBefore])
					r := l.reserve(user, Cost(500))
					l.set(f)
					pass(20 * time.Second)
					if endsAfter {
						l.heal()
						equal(l.t, user+", while open", l.bill(user), bill{500, 1, 1})
					}
					_ = ending.end(r, l.t.Context())
					pass(10 * time.Second)
					l.heal()
					equal(l.t, user, l.bill(user), ending.want)
				}
			}
		}
		counts := l.Backlog()
		equal(l.t, "the backlog", counts, Backlog{CaughtUp: counts.CaughtUp})
	})
}

func TestStreamsGetTheirPlacesBackAndAreNotBilledAgain(t *testing.T) {
	for _, f := range []fault{down, late, deaf} {
		withLink(t, Config{}, func(l *link) {
			var streams []*Reservation
			for range 5 {
				streams = append(streams, l.reserve("alice", Cost(10), Hold(30*time.Second)))
			}
			l.set(f)
			pass(45 * time.Second)
			streams = append(streams, l.reserve("alice", Cost(10), Hold(30*time.Second)))
			l.set(healthy)
			pass(2 * time.Second)
			equal(l.t, "after it was "+string(f), l.bill("alice"), bill{60, 6, 6})
			pass(time.Hour)
			equal(l.t, "an hour later", l.bill("alice"), bill{60, 6, 6})
			equal(l.t, "of a total", l.used("alice", "total"), 60)
			for i, cost := range []int64{10, 10, 25, 25, 4, 4} {
				equal(l.t, "error", streams[i].Settle(l.t.Context(), cost), nil)
			}
			equal(l.t, "with one lapsed estimate that was too high", l.bill("alice"), bill{84, 6, 0})
			equal(l.t, "doubtful", l.Backlog().Doubtful, 1)
		})
	}
}

func TestAStreamOutlivesTheLongestHold(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		r := l.reserve("alice", Cost(10), Hold(time.Hour))
		pass(MaxHold + 2*time.Hour)
		equal(l.t, "open", l.bill("alice"), bill{10, 1, 1})
		equal(l.t, "error", r.Settle(l.t.Context(), 30), nil)
		equal(l.t, "settled", l.bill("alice"), bill{30, 1, 0})
	})
}

func TestARefusedRequestIsNotBilled(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		for _, f := range []fault{frozen, deaf} {
			l.set(f)
			for range 10 {
				equal(l.t, "allowed", l.reserve("alice", Cost(500), OnFailure(Deny)).Allowed, false)
			}
			l.heal()
			l.set(frozen)
			ctx, cancel := context.WithTimeout(l.t.Context(), time.Millisecond)
			_, err := l.Reserve(ctx, "alice", "llm", payer("alice"))
			cancel()
			equal(l.t, "error", err, context.DeadlineExceeded)
			l.heal()
			equal(l.t, string(f), l.bill("alice"), bill{})
		}
		equal(l.t, "doubtful", l.Backlog().Doubtful, 0)
	})
}

func TestACallThatArrivesAfterItsSettlementIsNotBilled(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		l.set(frozen)
		l.reserve("refused", Cost(500), OnFailure(Deny))
		_ = l.reserve("served", Cost(500)).Settle(l.t.Context(), 20)
		l.mu.Lock()
		late := l.stuck
		l.stuck = nil
		l.mu.Unlock()
		l.heal()
		l.stuck = late
		l.heal()
		equal(l.t, "refused", l.bill("refused"), bill{})
		equal(l.t, "served", l.bill("served"), bill{20, 1, 0})
	})
}

func TestWhatHasNoLiveIDIsDoubtfulAndNeverChargedTwice(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		settling, lapsing := l.reserve("settling", Cost(500)), l.reserve("lapsing", Cost(500))
		l.set(deaf)
		l.allow("no id", Cost(7))
		equal(l.t, "without an id", l.Backlog(), Backlog{Doubtful: 1})
		l.set(healthy)
		l.allow("another")
		l.set(deaf)
		equal(l.t, "unavailable", errors.Is(settling.Settle(l.t.Context(), 900), ErrUnavailable), true)
		_ = l.reserve("timed out", Cost(500)).Release(l.t.Context())
		l.trip(down)
		_ = lapsing.Settle(l.t.Context(), 900)
		pass(2 * DefaultHold)
		l.heal()
		for user, cost := range map[string]int64{"no id": 7, "settling": 900, "timed out": 500, "lapsing": 900} {
			equal(l.t, user, l.bill(user), bill{cost, 1, 0})
		}
		equal(l.t, "the backlog", l.Backlog(), Backlog{CaughtUp: 1, Doubtful: 3})
	})
}

func TestASettlementThatFindsNoReceiptRecordsTheRest(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		r := l.reserve("alice", Cost(4))
		l.set(split)
		equal(l.t, "unavailable", errors.Is(r.Settle(l.t.Context(), 9), ErrUnavailable), true)
		pass(2 * DefaultHold)
		equal(l.t, "other calls meanwhile", l.allow("bob", ID("x"), Cost(4)).Source, FromStore)
		l.heal()
		equal(l.t, "after a long split", l.bill("alice"), bill{9, 1, 0})
		pass(2 * DefaultHold)
		equal(l.t, "error", l.Settle(l.t.Context(), "bob", "llm", "x", 9, payer("bob"), Cost(4)), nil)
		equal(l.t, "under the caller's id", l.bill("bob"), bill{9, 1, 0})
		equal(l.t, "the backlog", l.Backlog(), Backlog{CaughtUp: 1})
	})
}

func TestTheCallersOwnIDIsKept(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		l.trip(down)
		for range 3 {
			l.allow("open", ID("x"), Cost(4))
			l.allow("settled", ID("x"), Cost(4))
		}
		for range 2 {
			err := l.Settle(l.t.Context(), "settled", "llm", "x", 1, payer("settled"), Cost(4))
			equal(l.t, "unavailable", errors.Is(err, ErrUnavailable), true)
		}
		equal(l.t, "owed", l.Backlog().Owed, 2)
		pass(2 * DefaultHold)
		l.heal()
		l.allow("open", ID("x"), Cost(4))
		equal(l.t, "open, and repeated", l.bill("open"), bill{4, 1, 1})
		equal(l.t, "settled", l.bill("settled"), bill{1, 1, 0})
	})
}

func TestCallsAreSummedByShapeAndMinute(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		pass(time.Until(midnight.Add(-90 * time.Second)))
		l.trip(down)
		for range 1200 { // the first at 23:58:30, and the last at 00:00:29.9
			l.allow("alice", Cost(3))
			_ = l.reserve("bob", Cost(500), OnFailure(Allow)).Finish(l.t.Context(), 2)
			pass(100 * time.Millisecond)
		}
		equal(l.t, "owed", l.Backlog().Owed, 2400)
		l.sent = 0
		l.heal()
		if l.sent > 2*6 { // a call that comes just as its sum is tried starts another
			l.t.Errorf("%d sums for two shapes in three minutes", l.sent)
		}
		equal(l.t, "alice", l.bill("alice"), bill{3600, 1200, 0})
		equal(l.t, "bob", l.bill("bob"), bill{2400, 1200, 0})
		equal(l.t, "since midnight", l.used("alice", "day"), 900)
		equal(l.t, "in a window shorter than the outage", l.used("alice", "10s"), 0)
		equal(l.t, "the backlog", l.Backlog(), Backlog{CaughtUp: 2400})
	})
}

func TestASumHoldsWhatTheStoreWouldHaveCharged(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		for _, f := range []fault{healthy, down} {
			l.trip(f)
			name := func(user string) string { return user + " " + string(f) }
			for i := range int64(4) {
				l.allow(name("large"), Cost(limit.MaxCount/2), OnFailure(Allow), Force())
				l.allow(name("shared"), Cost(i), OnFailure(Allow), And(name("colleague"), "llm", payer(name("shared")), Cost(3-i)))
				l.allow(name("denied"), LimitText("0/1s"), And(name("forced"), "llm", payer(name("forced")), Cost(5), Force()))
				l.allow(name("several"), Calls(10), Cost(0))
				l.allow(name("yesterday"), Force(), Age(24*time.Hour))
				l.allow(name("guarded"), OnlyPolicy("default"))
				l.allow(name("refunded"), Cost(5))
				_, _ = l.Refund(l.t.Context(), name("refunded"), "llm", payer(name("refunded")), Cost(2))
				l.reserve(name("over"), Cost(5), LimitText("1/1h, 9 concurrent"), Force())
			}
			l.heal()
			for user, want := range map[string]bill{
				"large": {2 * limit.MaxCount, 4, 0}, "shared": {10, 4, 0}, "denied": {}, "forced": {20, 4, 0}, "several": {0, 40, 0},
				"yesterday": {4, 4, 0}, "guarded": {}, "refunded": {12, 4, 0}, "over": {20, 4, 0},
			} {
				equal(l.t, name(user), l.bill(name(user)), want)
			}
			equal(l.t, "today", l.used(name("yesterday"), "day"), 0)
		}
	})
}

func TestASumNeverChangesOnceSent(t *testing.T) {
	for _, f := range []fault{deaf, frozen, full} {
		withLink(t, Config{}, func(l *link) {
			l.trip(down)
			l.allow("alice")
			pass(trialPause - time.Millisecond)
			l.set(healthy)
			lane := l.store.laneFor(l.t.Context(), "alice")
			lane.mu.Lock()
			lane.failures = 0 // as after an answered probe
			lane.mu.Unlock()
			l.set(f)
			pass(time.Second)
			l.trip(down)
			l.allow("alice")
			l.allow("alice")
			equal(l.t, "sums", l.owed.tickets.Len(), 2)
			l.heal()
			equal(l.t, string(f), l.bill("alice"), bill{3, 3, 0})
		})
	}
}

func TestCatchingUpLocksNobodyOut(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		login := func() bool {
			result, _ := l.Allow(l.t.Context(), "alice", "login")
			return result.Allowed
		}
		l.trip(down)
		login()
		login()
		pass(10 * time.Second)
		l.set(healthy)
		for range 3 {
			_, _ = l.observe.Allow(l.t.Context(), "alice", "login")
		}
		l.heal()
		pass(time.Second)
		equal(l.t, "allowed", login(), true)
	})
}

func TestAFullStoreStillDecidesWhatItCan(t *testing.T) {
	withLink(t, Config{}, func(l *link) {
		l.set(full)
		for range 50 {
			equal(l.t, "source", l.allow("alice").Source, FromLocal)
			result, _ := l.Peek(l.t.Context(), "bob", "llm")
			equal(l.t, "source of another call", result.Source, FromStore)
			pass(ownHold / 20)
		}
		l.set(healthy)
		pass(time.Minute)
		equal(l.t, "billed", l.bill("alice"), bill{50, 50, 0})
	})
}

func TestWhatIsOwedIsBoundedAndBillsComeFirst(t *testing.T) {
	const room = 4 << 20
	withLink(t, Config{OwedBytes: room}, func(l *link) {
		l.trip(down)
		before := heapBytes()
		for i := range 10_000 {
			_, _ = l.Allow(l.t.Context(), "stranger"+strconv.Itoa(i), "search", OnFailure(Allow))
		}
		for i := range 10_000 {
			l.allow("customer"+strconv.Itoa(i), OnFailure(Allow))
		}
		if taken := heapBytes() - before; taken > room*11/10 {
			l.t.Errorf("the queue takes %d bytes", taken)
		}
		l.allow("customer0", OnFailure(Allow))
		counts := l.Backlog()
		equal(l.t, "owed or dropped", counts.Owed+counts.Dropped, 20_001)
		l.heal()
		equal(l.t, "caught up", l.Backlog(), Backlog{CaughtUp: counts.Owed, Dropped: counts.Dropped})
		equal(l.t, "the first customer", l.bill("customer0"), bill{2, 2, 0})
		equal(l.t, "the last", l.bill("customer9999"), bill{})
	})
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestWhatIsGivenUpIsCountedAndReported(t *testing.T) {
	var reported error
	withLink(t, Config{OnStoreFailure: func(err error) { reported = err }}, func(l *link) {
		l.allow("alice", ID("x"))
		l.trip(down)
		l.allow("alice", ID("x"), Cost(2), OnFailure(Allow))
		l.heal()
		equal(l.t, "after a refusal", l.Backlog(), Backlog{Dropped: 1})
		_, refused := errors.AsType[replyError](reported)
		equal(l.t, "reported", refused, true)

		l.trip(down)
		l.allow("bob")
		l.allow("bob")
		ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
		defer cancel()
		equal(l.t, "the error", fmt.Sprint(l.Close(ctx)), "ringlimit: store unavailable: it has not heard of 2 calls")
		l.allow("bob")
		equal(l.t, "after Close", l.Backlog(), Backlog{Dropped: 4})
	})
}

// With short outages, and ids on every call, nothing may be doubtful. Otherwise each wrong bill must have been counted.
func TestBillsMatchALedgerUnderRandomFaults(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			withLink(t, Config{}, func(l *link) {
				random, harsh := rand.New(rand.NewPCG(seed, 0)), seed%2 == 1
				ledger, longest := make([]bill, 150), map[bool]int{false: 20, true: 120}[harsh]
				var work sync.WaitGroup
				for i := range ledger {
					own := rand.New(rand.NewPCG(seed, uint64(i+1)))
					work.Go(func() { ledger[i] = l.spend(strconv.Itoa(i), own, harsh) })
				}
				for range 12 {
					l.set([]fault{down, late, deaf, full, split}[random.IntN(5)])
					pass(time.Duration(random.IntN(longest*1000)) * time.Millisecond)
					l.set(healthy)
					pass(time.Duration(2000+random.IntN(5000)) * time.Millisecond)
				}
				work.Wait()
				l.heal()
				wrong := int64(0)
				for i, want := range ledger {
					got := l.bill(strconv.Itoa(i))
					equal(l.t, "places", got.places, 0)
					if got != want {
						wrong++
					}
				}
				if counts := l.Backlog(); wrong > counts.Doubtful || !harsh && counts.Doubtful > 0 || counts.CaughtUp == 0 {
					l.t.Errorf("%d bills are wrong, with %+v", wrong, counts)
				}
			})
		})
	}
}

// spend makes a few calls, and returns what they should be billed.
func (l *link) spend(user string, random *rand.Rand, alsoWithoutID bool) (due bill) {
	for range 4 {
		time.Sleep(time.Duration(random.IntN(60_000)) * time.Millisecond)
		onFailure, cost := OnFailure(Policy(random.IntN(3))), random.Int64N(40)
		if alsoWithoutID && random.IntN(2) == 0 {
			if l.allow(user, Cost(cost), onFailure).Allowed {
				due.cost, due.calls = due.cost+cost, due.calls+1
			}
		} else if r := l.reserve(user, Cost(10), onFailure); r.Allowed {
			time.Sleep(time.Duration(random.IntN(1<<random.IntN(17))) * time.Millisecond)
			_ = r.Finish(l.t.Context(), cost)
			due.cost, due.calls = due.cost+cost, due.calls+1
		}
	}
	return due
}

func TestLocalCountsAndCachedDenialsFollowCallsAgesAndPolicies(t *testing.T) {
	withLink(t, Config{DenialCache: time.Minute}, func(l *link) {
		limits := LimitText("10 calls/1h")
		charge := func(user string) {
			l.allow(user, limits, Calls(3))
			l.allow(user, limits, Force(), Age(2*time.Hour))
			l.allow(user, limits, Force(), Age(time.Minute))
			l.allow(user, limits, OnlyPolicy("plan"))
			_ = l.reserve(user, limits).Finish(l.t.Context(), 0)
			_ = l.reserve(user, limits).Settle(l.t.Context(), 0)
			equal(l.t, "six more calls", l.allow(user, limits, Calls(6)).Allowed, false)
			equal(l.t, "two more", l.allow(user, limits, Calls(2)).Allowed, true)
		}
		left := func(want Source) {
			for _, user := range []string{"before", "during"} {
				result, _ := l.Peek(l.t.Context(), user, "llm", payer(user), limits)
				equal(l.t, "source", result.Source, want)
				equal(l.t, "left of the calls made "+user, result.Remaining, 3)
			}
		}
		charge("before")
		l.trip(down)
		charge("during")
		left(FromLocal)
		l.heal()
		left(FromStore)
	})
}
