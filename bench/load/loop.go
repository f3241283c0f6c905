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
		now, waiting := g.now(), g.inFlight
		if ctx.Err() != nil {
			g.span.Duration = min(g.span.Duration, now)
		}
		if waiting == 0 && !g.sending(g.nextDue(now)) {
			return nil
		}
		served, err := g.poll()
		if err != nil {
			return err
		}
		if served {
			heard = now
		} else if waiting > 0 && now-heard > patience {
			return fmt.Errorf("no reply to %d calls for %v", waiting, patience)
		}
	}
}

// nextDue gives the time of the next call: its place in an open loop's schedule, and otherwise now.
func (g *Generator) nextDue(now time.Duration) time.Duration {
	if g.config.Rate == 0 {
		return now
	}
	return time.Duration(float64(g.sent) * float64(time.Second) / float64(g.config.Rate))
}

// sending reports whether the span goes on. However short, it has one call to show.
func (g *Generator) sending(now time.Duration) bool {
	return g.sent < g.span.Calls && (now < g.span.Duration || g.sent == 0)
}

// poll waits for the ticker and the links, and reports whether it served a link.
func (g *Generator) poll() (served bool, err error) {
	const waitMs = 100 // how soon an ended context is noticed
	n, err := unix.EpollWait(g.epoll, g.events, waitMs)
	if errors.Is(err, unix.EINTR) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("epoll: %w", err)
	}
	for _, event := range g.events[:n] {
		if l := g.links[event.Fd]; l != nil {
			served, err = true, g.serve(l)
		} else if int(event.Fd) == g.ticker {
			err = g.sendDue()
		}
		if err != nil {
			break
		}
	}
	return served, err
}

// startTicker makes the timer that paces an open loop. The ticks are fixed so that the size of a batch
// depends on the rate alone, and not on how soon the server replies.
func (g *Generator) startTicker() (err error) {
	if g.ticker, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC); err != nil {
		return fmt.Errorf("timer: %w", err)
	}
	if g.config.Rate == 0 {
		return nil
	}
	tick := unix.NsecToTimespec(int64(time.Millisecond))
	return errors.Join(
		unix.TimerfdSettime(g.ticker, 0, &unix.ItimerSpec{Interval: tick, Value: tick}, nil),
		unix.EpollCtl(g.epoll, unix.EPOLL_CTL_ADD, g.ticker, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(g.ticker)}))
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
		n, err := g.result.count(&g.config.Command, rest)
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

// sendDue takes a tick, and sends the calls whose time has come.
func (g *Generator) sendDue() error {
	var ticks [8]byte
	if _, err := unix.Read(g.ticker, ticks[:]); err != nil {
		return fmt.Errorf("timer: %w", err)
	}
	for now := g.now(); ; g.sent++ {
		due := g.nextDue(now)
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
