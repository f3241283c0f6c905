package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

func from(address string) Option { return Address(netip.MustParseAddr(address)) }

func TestTheFallbackKeepsEachPolicysCount(t *testing.T) {
	acme, home := Account("acme"), from("192.0.2.1")
	for per, want := range map[string][5]int{
		// What is left, in turn, for: the same call; another key of the account; the same address; its subnet; a stranger.
		"user,service":    {2, 3, 3, 3, 3},
		"account":         {2, 0, 3, 3, 3},
		"address,service": {2, 3, 0, 3, 3},
		"subnet":          {2, 3, 0, 0, 3},
		"service":         {2, 0, 0, 0, 0},
		"none":            {2, 0, 0, 0, 0},
	} {
		withStub(t, Config{}, func(s *stub) {
			s.rows = []string{"default|100/1m|user,service", "p|3/1h|" + per}
			s.allow("alice", acme, home)
			s.fail(io.EOF)
			equal(s.t, per, [5]int{
				s.admitted("alice", acme, home), s.admitted("bob", acme, from("203.0.113.1")), s.admitted("ip:192.0.2.1"),
				s.admitted("dave", from("192.0.2.2")), s.admitted("erin", from("2001:db8::1")),
			}, want)
			_, _ = s.ResetPolicy(s.t.Context(), "p", "alice", "service", acme, home)
			equal(s.t, per+", after a reset", s.admitted("alice", acme, home), 3)
		})
	}
}

func TestTheFallbackKeepsEveryKindOfLimit(t *testing.T) {
	// The fake clock starts at midnight on the first of January.
	for text, want := range map[string]struct {
		admitted int
		retry    time.Duration
	}{
		"10/calendar month":             {4, 31 * 24 * time.Hour},
		"10/calendar day in Asia/Tokyo": {4, 15 * time.Hour},
		"1/1s burst 6":                  {2, 2 * time.Second},
		"3 calls/1m":                    {2, time.Minute},
		"4/1m lockout 1h":               {1, time.Hour},
		"1 concurrent":                  {0, time.Second},
	} {
		withStub(t, Config{}, func(s *stub) {
			s.rows = []string{"plan|" + text + "|account"}
			s.allow("alice", Cost(2), ID("first"))
			s.fail(io.EOF)
			equal(s.t, text, s.admitted("alice", Cost(2)), want.admitted)
			result := s.allow("alice", Cost(2), Detail())
			row := result.Rows()[0]
			equal(s.t, text, fmt.Sprintln(result.Source, row.Policy, row.Text, row.RetryAfter), fmt.Sprintln(FromLocal, "plan", text, want.retry))
			equal(s.t, text+", the repeat", s.allow("alice", Cost(2), ID("first")).Allowed, true)
		})
	}
}

func TestALockoutAtTheStoreHoldsInAnOutage(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.rows = []string{"guessing|1/1m lockout 1h|user"}
		for _, user := range []string{"alice", "bob", "bob"} { // bob was reset elsewhere
			s.allow(user)
		}
		s.answer(0, 1, 0, 3_600_000, 3_600_000, 60_000)
		s.allow("alice")
		pass(2 * time.Minute)
		s.fail(io.EOF)
		equal(s.t, "alice", s.admitted("alice"), 0)
		equal(s.t, "bob", s.admitted("bob"), 1)
	})
}

func TestAnExemptPairTeachesNothingAboutOthers(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		guard := AndAlike("guard", UnlessListed())
		s.rows = []string{"default|50/1m|user,service|0", "default|3/1m|user,service|1"}
		s.allow("made up", guard)
		s.rows = s.rows[:1]
		s.allow("listed", guard)
		s.fail(io.EOF)
		equal(s.t, "listed", s.admitted("listed", guard), 49)
		equal(s.t, "made up", s.admitted("also made up", guard), 2)
	})
}

func TestAStrangerGetsThePlanOfMostRecentCallers(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		see := func(max int64, users ...string) {
			s.answer(1, max, max-1, 0, 60_000, 60_000)
			for _, user := range users {
				s.allow(user)
			}
		}
		see(50, "premium", "downgraded")
		for user := range 3 * maxRecent {
			see(5, fmt.Sprint(user))
		}
		see(5, "downgraded")
		see(50, slices.Repeat([]string{"busy"}, 3*maxRecent)...)
		s.fail(io.EOF)
		equal(s.t, "admitted", [3]int{s.admitted("premium"), s.admitted("downgraded"), s.admitted("stranger")}, [3]int{49, 3, 5})
	})
}

func TestHoldsGoesByTheRows(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.allow("alice")
		equal(s.t, "holds", s.Holds("service"), false)
		s.rows = []string{"default|5/1m|user,service", "slots|9 concurrent|account"}
		s.allow("alice")
		equal(s.t, "holds, with a limit that does not bind", s.Holds("service"), true)
		equal(s.t, "an unseen service holds", s.Holds("other"), true)
	})
}

func TestACachedDenialEndsWhenItsCountGetsQuotaBack(t *testing.T) {
	acme, home := Account("acme"), from("192.0.2.1")
	giveBacks := map[string]func(*stub){
		"a stranger's refund":      func(s *stub) { _, _ = s.Refund(s.t.Context(), "bob", "other") },
		"the account's settlement": func(s *stub) { _ = s.Settle(s.t.Context(), "bob", "other", "id", 0, acme) },
		"the address's reset":      func(s *stub) { _, _ = s.ResetPolicy(s.t.Context(), "p", "ip:192.0.2.1", "service") },
		"a release":                func(s *stub) { _ = s.Release(s.t.Context(), "alice", "service", "id") },
	}
	const anyone = "a stranger's refund, the account's settlement, the address's reset"
	for per, endedBy := range map[string]string{
		"user": "", "project,user": "", "address": "the address's reset", "subnet": "the address's reset",
		"service": anyone, "account": anyone, "project": anyone, // a profile may put any user in an account or a project
	} {
		for name, giveBack := range giveBacks {
			withStub(t, Config{DenialCache: time.Second}, func(s *stub) {
				s.answer(0, 5, 0, 1500, 9000, 60_000)
				s.rows = []string{"p|5/1m|" + per}
				call := []Option{acme, home, Detail(), And("carol", "t")}
				s.allow("alice", call...)
				pass(400 * time.Millisecond)
				equal(s.t, "the row's wait", s.allow("alice", call...).Rows()[0].RetryAfter, 1100*time.Millisecond)
				giveBack(s)
				// Two subjects can share a slot by chance.
				if ended := s.allow("alice", call...).Source == FromStore; ended != strings.Contains(endedBy, name) && (!ended || !slotsCollide()) {
					s.t.Errorf("per %s, after %s: ended is %v", per, name, ended)
				}
			})
		}
	}
}

func slotsCollide() bool {
	slots, home := map[int]bool{}, &pair{user: "ip:192.0.2.1"}
	for _, name := range []string{"alice", "bob", home.user, ""} {
		slots[slotOf(&pair{user: name}, attr.User)] = true
	}
	slots[slotOf(home, attr.Subnet)] = true
	return len(slots) < 5
}

func TestSomeDenialsAreNotCached(t *testing.T) {
	withStub(t, Config{DenialCache: time.Second}, func(s *stub) {
		s.answer(0, 5, 0, 1000, 0, 0)
		s.rows = []string{"p|5 concurrent|user"}
		s.allow("alice")
		equal(s.t, "by a concurrent limit", s.allow("alice").Source, FromStore)

		s.answer(0, 5, 0, 1500, 9000, 60_000)
		s.rows = nil
		_, _ = s.Peek(s.t.Context(), "bob", "service")
		equal(s.t, "of a peek, for a call that may start a lockout", s.allow("bob").Source, FromStore)
		s.allow("carol", And("dave", "t", Force()))
		equal(s.t, "with a forced pair", s.allow("carol", And("dave", "t", Force())).Source, FromStore)

		s.freeze()
		var calls sync.WaitGroup
		calls.Go(func() { s.allow("erin") })
		s.drain()
		s.denials.forget(&newCall(opRefund, "erin", "service", nil).request)
		s.answer()
		calls.Wait()
		equal(s.t, "one that a refund overtook", s.allow("erin").Source, FromStore)
	})
}

func TestOnlyACallWithAnIDIsSentAgain(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.fail(io.EOF)
		s.allow("alice")
		equal(s.t, "without", len(s.pipelines), 1)
		s.allow("alice", ID("x"))
		equal(s.t, "with", len(s.pipelines), 3)
		s.answer()
		equal(s.t, "error", s.Close(s.t.Context()), nil)
		s.allow("bob")
		s.freeze()
		start := time.Now()
		s.allow("alice", ID("y"))
		equal(s.t, "time taken", time.Since(start), DefaultTimeout)
	})
}

func TestWaitTakesABucketsTokensAhead(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		s.fail(io.EOF)
		start, bucket := time.Now(), LimitText("1/1s burst 1")
		var waiters sync.WaitGroup
		for turn := range 5 {
			waiters.Go(func() {
				result, err := s.Wait(s.t.Context(), "alice", "service", bucket)
				equal(s.t, "result", fmt.Sprint(result.Allowed, result.RetryAfter, result.Rows(), err), "true 0s [] <nil>")
				equal(s.t, "turn", time.Since(start), time.Duration(turn)*time.Second)
			})
			s.drain()
		}
		soon, cancel := context.WithTimeout(s.t.Context(), 4*time.Second)
		defer cancel()
		_, err := s.Wait(soon, "alice", "service", bucket)
		equal(s.t, "too late", errors.Is(err, context.DeadlineExceeded), true)
		equal(s.t, "time taken to tell", time.Since(start), 0)
		equal(s.t, "the next turn", s.allow("alice", bucket).RetryAfter, 5*time.Second)
		waiters.Wait()
	})
}

func FuzzReply(f *testing.F) {
	s := &stub{reply: []int64{1, 5, 4, 0, 100, 100}, rows: []string{"p|50/1s burst 5|subnet,service", "q|9/calendar month|none"}}
	f.Add(s.replyTo([]any{"VERBOSE"}))
	labels, fallback := &labels{byText: newCache[*label](maxLabels)}, newLocal(1<<20)
	f.Fuzz(func(t *testing.T, reply []byte) {
		c := newCall(opAllow, "alice", "service", nil)
		c.command.reply = reply
		if c.readReply(labels) != nil {
			return
		}
		fallback.mirror(c)
		if _, err := fallback.run(c); err != nil && !errors.Is(err, ErrInvalid) {
			t.Error(err)
		}
	})
}
