package client

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"
)

func (s *stub) reserve(options ...Option) *Reservation {
	s.t.Helper()
	r, err := s.Reserve(s.t.Context(), "alice", "llm", options...)
	equal(s.t, "error", err, nil)
	return r
}

func TestAReservationRenewsItselfAndSettlesOnce(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		ctx, cancel := context.WithCancel(s.t.Context())
		r, _ := s.Reserve(ctx, "alice", "llm", ID("x"), Cost(4))
		cancel()
		pass(DefaultHold)
		equal(s.t, "calls", strings.Count(s.drain(), "ratelimit alice llm COST 4 "), 1+renewalsPerHold)
		equal(s.t, "a bad cost", errors.Is(r.Settle(ctx, -1), ErrInvalid), true)
		equal(s.t, "errors", errors.Join(r.Settle(ctx, 9), r.Settle(ctx, 1), r.Release(ctx)), nil)
		pass(time.Hour)
		equal(s.t, "sent", s.drain(), "ratelimit.settle alice llm ID x COST 9")
	})
}

func TestADeniedReservationHasNothingToEnd(t *testing.T) {
	withStub(t, Config{DenialCache: time.Second}, func(s *stub) {
		s.answer(0, 5, 0, 1500, 9000, 60_000)
		denied := s.reserve()
		s.drain()
		equal(s.t, "the next", s.reserve().Source, FromCache)
		invalid, _ := s.Reserve(s.t.Context(), "", "llm")
		equal(s.t, "errors", errors.Join(denied.Settle(s.t.Context(), 9), invalid.Release(s.t.Context())), nil)
		pass(time.Hour)
		equal(s.t, "sent", s.drain(), "")
	})
}

func TestReservationsInAnOutage(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		limits := LimitText("2 concurrent, 100/1d")
		s.rows = []string{"default|2 concurrent|user,service", "default|100/1d|user,service"}
		before := s.reserve(limits, Cost(10))
		s.fail(io.EOF)
		during := s.reserve(limits, Cost(10), ID("x"))
		equal(s.t, "the second", during.Allowed, true)
		equal(s.t, "the third", s.reserve(limits).Allowed, false)
		_ = before.Settle(s.t.Context(), 0)
		pass(time.Hour)
		other := s.reserve(limits)
		equal(s.t, "in the place given up", other.Allowed, true)
		equal(s.t, "beside one that is renewed here", s.reserve(limits).Allowed, false)
		equal(s.t, "error", other.Settle(s.t.Context(), 0), nil)

		pass(time.Second)
		s.drain()
		s.answer()
		equal(s.t, "error", during.Settle(s.t.Context(), 30), nil)
		equal(s.t, "error", s.Close(s.t.Context()), nil)
		s.fail(io.EOF)
		result, _ := s.Peek(s.t.Context(), "alice", "llm", limits, Detail())
		equal(s.t, "left here", result.Rows()[0].Remaining, 70)
	})
}

func TestAReservationThatIsGivenUpKeepsNothing(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		for _, holdUp := range []func(){s.freeze, func() { s.answer(1, 5, 0, 5000, 9000, 100) }} {
			holdUp()
			ctx, cancel := context.WithTimeout(s.t.Context(), time.Millisecond)
			r, err := s.Reserve(ctx, "alice", "llm", Delay(time.Minute))
			cancel()
			equal(s.t, "error", err, context.DeadlineExceeded)
			equal(s.t, "allowed", r.Allowed, false)
			s.answer()
			pass(time.Hour)
			sent := s.drain()
			equal(s.t, sent, strings.HasSuffix(sent, "COST 0"), true)
		}
	})
}

func TestAForgottenReservationIsReleased(t *testing.T) {
	withStub(t, Config{}, func(s *stub) {
		lease := s.reserve(ID("x")).lease
		s.drain()
		for !lease.forgotten.Load() {
			runtime.GC()
		}
		pass(time.Hour)
		equal(s.t, "sent", s.drain(), "ratelimit.settle alice llm ID x")
	})
}
