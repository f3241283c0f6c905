package region

import (
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A pair is two regions of one node and one partition, with a link from eu to us on which frames move when a test says so.
// The random schedules are with custody's simulator.
type pair struct {
	t            *testing.T
	now          time.Duration
	eu, us       *Machine
	tenure       uint64 // of us
	out          *Outlet
	in           *Inlet
	counts, news [][]byte
}

func newPair(t *testing.T) *pair {
	p := &pair{t: t, now: time.Hour, tenure: 1}
	p.eu, p.us = p.newMachine("us", new(uint64(1))), p.newMachine("eu", &p.tenure)
	p.out = p.eu.OpenOutlet("us", func(frame []byte) { p.counts = append(p.counts, slices.Clone(frame)) })
	p.in = p.us.OpenInlet("eu", func(frame []byte) { p.news = append(p.news, slices.Clone(frame)) })
	return p
}

func (p *pair) check(err error) {
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *pair) newMachine(peer string, tenure *uint64) *Machine {
	table, err := ringbuf.New(1, 1<<20)
	p.check(err)
	p.t.Cleanup(func() { _ = table.Close() })
	table.Shard(0).SetOrigin(uint64(peer[0]))
	m := New(Config{Table: table, Peers: []string{peer}, Tenure: func(int) uint64 { return *tenure }}, p.now)
	m.SetScope(p.now, ringbuf.Scope{Counted: true})
	return m
}

func (p *pair) decide(m *Machine, action limit.Action) (used int64) {
	shard := m.Table.Shard(0)
	shard.Lock(p.now.Milliseconds())
	defer shard.Unlock()
	key, d := m.Table.Key(ringbuf.Counted, []byte("alice"), nil), limit.Decision{}
	pairs := []limit.Pair{{Key: key, Cost: 1, ByRule: true, Limits: []limit.Limit{{Max: 9, WindowMs: 60_000}}}}
	p.check(limittest.Decide(shard, action, pairs, &d))
	return d.Limit - d.Remaining
}

func (p *pair) tick() {
	p.now += TickInterval
	p.eu.Tick(p.now)
	p.us.Tick(p.now)
}

// exchange runs the link for a while. Its frames are those of a later release.
func (p *pair) exchange(d time.Duration) {
	for range d / TickInterval {
		p.tick()
		for _, frame := range p.counts {
			p.check(p.us.ReceiveCounts(p.now, p.in, p.laterCounts(frame)))
		}
		for _, frame := range p.news {
			p.check(p.eu.ReceiveNews(p.out, laterNews(frame)))
		}
		p.counts, p.news = nil, nil
	}
}

func (p *pair) laterCounts(packed []byte) []byte {
	frame, err := s2.Decode(nil, packed)
	p.check(err)
	r := wire.NewReader(frame)
	later := wire.Append(nil, r.Uint())
	for r.More() {
		later = wire.AppendBytes(later, wire.AppendBytes(r.Bytes(), "a new field"))
		later = wire.AppendBytes(later, r.Bytes())
	}
	return s2.Encode(nil, later)
}

func laterNews(frame []byte) (later []byte) {
	for r := wire.NewReader(frame); r.More(); {
		later = appendNews(later, r.Uint(), wire.AppendBytes(r.Bytes(), "a new field"))
	}
	return appendNews(later, 200, []byte("a new kind"))
}

func TestWhatALaterReleaseAddsIsSkipped(t *testing.T) {
	p := newPair(t)
	for want := range int64(3) {
		p.decide(p.eu, limit.Take)
		p.exchange(beatInterval)
		if got := p.decide(p.us, limit.Peek); got != want+1 {
			t.Fatalf("the other region counts %d hits, want %d", got, want+1)
		}
	}
}

func TestRegionIsBehindUntilItHasSentAllAndWhileItIsSilent(t *testing.T) {
	p := newPair(t)
	want := func(when string, behind bool) {
		t.Helper()
		if got := p.us.Status(p.now)[0].Behind; got != behind {
			t.Errorf("%s, Behind is %t", when, got)
		}
	}
	p.tick()
	want("on a new link", true)
	p.exchange(2 * maxSilence)
	want("on an idle link", false)
	p.tenure++
	p.tick()
	want("after a takeover", true)
	p.exchange(beatInterval)
	want("once all has come again", false)
	for range maxSilence / TickInterval {
		p.tick()
	}
	want("on a silent link", true)
}
