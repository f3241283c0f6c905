package gossip

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

const (
	// A round comes after one to two of these pauses.
	lonelyJoinPause  = 75 * time.Millisecond
	settledJoinPause = 250 * time.Millisecond
	// maxJoins bounds the joins under way. Other addresses wait for their turn.
	maxJoins = 32
	// aliasPause rests an address that answers but is no member's own, such as
	// that of a load balancer.
	aliasPause = 5 * time.Second
	// A lost peer rests between joins for the time it has been lost, over this.
	lostBackOff = 600
)

// joiner joins, for ever, the seeds and lost peers that are not members now.
// Memberlist itself never looks for a node that it has declared dead.
type joiner struct {
	*Gossip
	busy    map[netip.AddrPort]bool
	last    map[netip.AddrPort]attempt
	results chan attempt
	greeted bool
}

// attempt is a finished join.
type attempt struct {
	addr netip.AddrPort
	at   time.Time
	err  error
}

func newJoiner(g *Gossip) *joiner {
	return &joiner{g, map[netip.AddrPort]bool{}, map[netip.AddrPort]attempt{}, make(chan attempt, maxJoins), false}
}

// run does not wait for joins under way when it ends: they time out unheard.
func (j *joiner) run(ctx context.Context) {
	for next := time.After(0); ; {
		select {
		case <-ctx.Done():
			return
		case a := <-j.results:
			delete(j.busy, a.addr)
			j.last[a.addr] = a
			j.seeds.record(a.addr, a.err)
			if a.err == nil && !j.greeted {
				j.greet(ctx)
			}
		case <-next:
			pause := j.round(ctx)
			next = time.After(pause + rand.N(pause))
		}
	}
}

// greet tells every member of this node directly, once. Gossip alone now and
// then misses one, which would not hear of it until an exchange seconds later.
func (j *joiner) greet(ctx context.Context) {
	live, _ := j.roster.addrs()
	j.greeted = len(live) > 0
	for some := range slices.Chunk(live, len(live)/maxJoins+1) {
		go func() {
			for _, addr := range some {
				if ctx.Err() == nil {
					_ = j.join(addr) // gossip is the retry
				}
			}
		}()
	}
}

// round starts the joins that are due, and returns the pause before the next.
func (j *joiner) round(ctx context.Context) time.Duration {
	live, lost := j.roster.addrs()
	lonely := len(live) == 0
	rest := map[netip.AddrPort]time.Duration{}
	for addr, since := range lost {
		rest[addr] = time.Since(since) / lostBackOff
	}
	for _, addr := range j.seeds.addrs() {
		rest[addr] = 0
		if _, wasMember := lost[addr]; !lonely && !wasMember && j.last[addr].err == nil {
			rest[addr] = aliasPause
		}
	}
	for _, addr := range live {
		delete(rest, addr)
		j.seeds.record(addr, nil)
	}
	maps.DeleteFunc(j.last, func(addr netip.AddrPort, _ attempt) bool {
		_, wanted := rest[addr]
		return !wanted
	})
	longestWaiting := func(a, b netip.AddrPort) int { return j.last[a].at.Compare(j.last[b].at) }
	for _, addr := range slices.SortedFunc(maps.Keys(rest), longestWaiting) {
		if len(j.busy) < maxJoins && !j.busy[addr] && time.Since(j.last[addr].at) >= rest[addr] {
			j.busy[addr] = true
			go func() {
				err := j.vetAndJoin(ctx, addr)
				j.results <- attempt{addr, time.Now(), err}
			}()
		}
	}
	if lonely {
		return lonelyJoinPause
	}
	return settledJoinPause
}

func (g *Gossip) join(addr netip.AddrPort) error {
	_, err := g.list.Join([]string{addr.String()})
	if err == nil && g.roster.isLost(addr) {
		// The first exchange told each side that it was given up for dead. This
		// one carries their denials.
		_, err = g.list.Join([]string{addr.String()})
	}
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause // without the list, of several lines, that memberlist puts it in
	}
	if why := explain(err.Error()); why != "" {
		g.log.limited(slog.LevelWarn, "cannot join a node: "+why, nodeAddr(addr))
		return errors.New(why)
	}
	return err
}
