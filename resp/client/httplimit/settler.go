package httplimit

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A settler reads the true cost of a request from its response.
type settler struct {
	http.ResponseWriter
	Admission
	ctx    context.Context
	begun  bool
	costs  client.Costs // those that the response has given so far
	undone bool
	grpc   *grpcResponse // set while its status is still to come
}

func (s *settler) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		s.begin(status)
	}
	s.ResponseWriter.WriteHeader(status)
}

func (s *settler) Write(p []byte) (int, error) {
	s.begin(http.StatusOK)
	if s.grpc != nil {
		s.grpc.scan(p)
	}
	return s.ResponseWriter.Write(p)
}

func (s *settler) Flush() { _ = s.FlushError() }

func (s *settler) FlushError() error {
	s.begin(http.StatusOK)
	return http.NewResponseController(s.ResponseWriter).Flush()
}

func (s *settler) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	s.begin(http.StatusSwitchingProtocols)
	return http.NewResponseController(s.ResponseWriter).Hijack()
}

func (s *settler) Unwrap() http.ResponseWriter { return s.ResponseWriter }

// begin settles as soon as it can, so that the client's next request finds the true count.
func (s *settler) begin(status int) {
	if s.begun {
		return
	}
	s.begun = true
	if status == http.StatusOK && len(s.route.CountStatuses) > 0 {
		s.grpc = newGRPCResponse(s.Header())
	}
	if s.grpc == nil {
		s.judge(status)
	}
	s.judgeGRPC()
	for unit, header := range s.route.CostHeaders {
		s.takeCost(unit, header)
		s.unannounce(header)
	}
	s.restate()
	known := s.undone || s.grpc == nil && len(s.costs) == s.route.costHeaderCount() && s.route.Usage == nil
	if known && !s.isConcurrent() {
		s.settle()
	}
}

func (s *settler) end() {
	s.judgeGRPC()
	for unit, header := range s.route.CostHeaders {
		s.takeCost(unit, header)
	}
	if s.route.Usage != nil {
		maps.Copy(s.costs, s.route.Usage())
	}
	s.settle()
}

func (s *settler) judge(status int) {
	counts := len(s.route.CountStatuses) == 0 || slices.Contains(s.route.CountStatuses, status)
	s.undone = !counts && s.ctx.Err() == nil // or hanging up would make a guess free
}

// judgeGRPC leaves a call charged until its status has come.
func (s *settler) judgeGRPC() {
	if s.grpc == nil {
		return
	}
	if status, ok := s.grpc.status(s.Header()); ok {
		s.grpc = nil
		s.judge(status)
	}
}

// restate gives the rate-limit headers for the true cost.
func (s *settler) restate() {
	if s.reservation == nil || !s.setsHeaders && s.Header()[headerKeys[0]] == nil {
		return
	}
	if s.undone || len(s.costs) > 0 {
		s.charge(s.change)
	} else if !s.setsHeaders {
		return
	}
	s.SetHeaders(s.Header())
}

// change is what the response so far adds to a limit's count. It may be negative.
func (s *settler) change(l *limit.Limit) int64 {
	unit := cmp.Or(l.Unit.String(), client.PlainCost)
	cost, given := s.costs[unit]
	switch {
	case l.Calls && s.undone:
		return -1
	case l.Calls:
		return 0
	case s.undone:
		return -s.reservation.CostOf(unit)
	case given || s.costsNothing():
		return cost - s.reservation.CostOf(unit)
	}
	return 0
}

// costsNothing reports whether the plain cost is 0, which takes back each named cost that the response does not give.
func (s *settler) costsNothing() bool {
	cost, given := s.costs[client.PlainCost]
	return given && cost == 0
}

// takeCost removes the cost's header or trailer. Its largest value is the cost unless that is known.
func (s *settler) takeCost(unit, header string) {
	_, known := s.costs[unit]
	for key, values := range s.Header() {
		if !isField(key, header) {
			continue
		}
		delete(s.Header(), key)
		for i := 0; i < len(values) && !known; i++ {
			cost, err := parseCost(values[i])
			if err != nil {
				s.limiter.warn("a response's cost cannot be read, so the charge stays", s.Service, err)
				continue
			}
			s.costs[unit] = max(s.costs[unit], cost)
		}
	}
}

// isField reports whether a key of a response's headers is the header or the trailer of that name.
func isField(key, name string) bool {
	key = strings.TrimPrefix(key, http.TrailerPrefix)
	return len(key) == len(name) && strings.EqualFold(key, name)
}

// parseCost reads a decimal number as any language prints one. It rounds up, to at most the largest cost.
func parseCost(text string) (int64, error) {
	cost, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	isDecimal := strings.Trim(text, "0123456789.eE+- \t") == "" // and not NaN, Inf or hexadecimal
	if !isDecimal || cost < 0 || err != nil && !math.IsInf(cost, 1) {
		return 0, fmt.Errorf("%.40q is not a number of 0 or more", text)
	}
	return int64(min(math.Ceil(cost), limit.MaxCount)), nil
}

// unannounce takes the cost out of the list of trailers to come.
func (s *settler) unannounce(header string) {
	announced := strings.Join(s.Header()["Trailer"], ",")
	delete(s.Header(), "Trailer")
	for name := range strings.SplitSeq(announced, ",") {
		if name = strings.TrimSpace(name); name != "" && !strings.EqualFold(name, header) {
			s.Header().Add("Trailer", name)
		}
	}
}

func (s *settler) settle() {
	var err error
	switch {
	case s.reservation == nil:
	case s.undone:
		err = s.reservation.Settle(s.ctx, 0)
	default:
		err = s.reservation.FinishCosts(s.ctx, s.costs)
		_ = s.reservation.Release(s.ctx) // does something only if those costs were refused
	}
	if s.attempts != nil {
		s.attempts.leave(true)
	}
	s.reservation, s.attempts = nil, nil
	if err != nil {
		s.limiter.warn("a request's cost is not settled yet", s.Service, err)
	}
}
