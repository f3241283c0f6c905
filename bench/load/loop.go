//go:build linux

package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// A call is sent, or about to be, and has no reply yet.
type call struct {
	id  uint64
	due time.Duration // since the start of the run
}

func (g *Generator) loop(ctx context.Context) error {
	for _, l := range g.links {
		if err := g.refill(l); err != nil {
			return err
		}
	}
	for heard := g.now(); ; {
		now := g.now()
		if ctx.Err() != nil {
			g.span.Duration = min(g.span.Duration, now)
		}
		if err := g.sendDue(now); err != nil {
			return err
		}
		if g.inFlight == 0 && !g.sending(now) {
			return nil
		}
		served, err := g.poll()
		if err != nil {
			return err
		}
		if served > 0 {
			heard = now
		} else if g.inFlight > 0 && now-heard > patience {
			return fmt.Errorf("no reply to %d calls for %v", g.inFlight, patience)
		}
	}
}

// sending reports whether the span goes on. However short, it has one call to show.
func (g *Generator) sending(now time.Duration) bool {
	return g.sent < g.span.Calls && (now < g.span.Duration || g.sent == 0)
}

// poll serves the links that are ready, waiting at most one tick of the open loop.
func (g *Generator) poll() (int, error) {
	waitMs := 100
	if g.config.Rate > 0 {
		waitMs = 1
	}
	n, err := unix.EpollWait(g.epoll, g.events, waitMs)
	if errors.Is(err, unix.EINTR) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("epoll: %w", err)
	}
	for _, event := range g.events[:n] {
		if l := g.links[event.Fd]; l != nil {
			if err := g.serve(l); err != nil {
				return 0, err
			}
		}
	}
	return n, nil
}

func (g *Generator) serve(l *link) error {
	broken := l.receive()
	if err := g.settle(l); err != nil {
		return fmt.Errorf("%s: %w", l.addr, err)
	}
	if broken != nil {
		return g.failOver(l, broken)
	}
	return g.refill(l)
}

// settle matches the replies that have arrived with their calls.
func (g *Generator) settle(l *link) error {
	now, rest, done := g.now(), l.in, 0
	for len(rest) > 0 {
		if done == len(l.calls) {
			return fmt.Errorf("a reply to no call: %.80q", rest)
		}
		n, err := g.result.count(g.config.Command.Check, rest)
		if err != nil {
			return err
		}
		if n == 0 {
			break
		}
		rest = rest[n:]
		done++
	}
	g.result.time(l.calls[:done], now)
	g.inFlight -= done
	l.calls = l.calls[:copy(l.calls, l.calls[done:])]
	l.in = l.in[:copy(l.in, rest)]
	return nil
}

// time records the latency of calls answered at now, once for each run that was due together.
func (r *Result) time(calls []call, now time.Duration) {
	first := 0
	for i, c := range calls {
		if i+1 == len(calls) || calls[i+1].due != c.due {
			us := min((now - c.due).Microseconds(), r.latencyUs.HighestTrackableValue())
			_ = r.latencyUs.RecordValues(us, int64(i+1-first)) // fails only out of range
			first = i + 1
		}
	}
}

// refill sends what the link has waiting: in a closed loop, its next pipeline once the last is answered.
func (g *Generator) refill(l *link) error {
	if now := g.now(); g.config.Rate == 0 && len(l.calls) == 0 && g.sending(now) {
		for len(l.calls) < g.config.Pipeline && g.sent < g.span.Calls {
			g.queue(l, call{g.drawFor(l), now})
			g.sent++
			g.inFlight++
		}
	}
	if err := l.flush(g.epoll); err != nil {
		return g.failOver(l, err)
	}
	return nil
}

// sendDue sends the calls of an open loop whose time has come.
func (g *Generator) sendDue(now time.Duration) error {
	if g.config.Rate == 0 {
		return nil
	}
	gap := float64(time.Second) / float64(g.config.Rate)
	for ; ; g.sent++ {
		due := time.Duration(float64(g.sent) * gap)
		if due > now || !g.sending(due) {
			break
		}
		c := call{g.draw(), due}
		g.queue(g.linkFor(c.id), c)
		g.inFlight++
	}
	for _, l := range g.links {
		if err := g.refill(l); err != nil {
			return err
		}
	}
	return nil
}

func (g *Generator) queue(l *link, c call) {
	l.calls = append(l.calls, c)
	l.out = g.template.stamp(l.out, c.id)
}

// failOver does what a cluster client does when a node dies: it sends the unanswered calls to another.
// They keep their due time. Only an open loop on a cluster survives a broken connection.
func (g *Generator) failOver(l *link, cause error) error {
	g.disconnect(l)
	if g.routes == nil || g.config.Rate == 0 || len(g.links) == 0 {
		return fmt.Errorf("%s: %w", l.addr, cause)
	}
	for _, c := range l.calls {
		g.queue(g.linkFor(c.id), c)
		g.result.Resent++
	}
	return nil
}
