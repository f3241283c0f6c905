package laws

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/ringbuf/fair"
)

const (
	shareWindowMs = 10_000
	tickMs        = 50
)

// A tenant asks for some of a shared limit, and notes what it gets in each window.
type tenant struct {
	name     string
	weight   int     // 1 or 3
	cost     int64   // of each call
	calls    float64 // that it tries in a window, a little unevenly
	polite   bool    // after a denial, it is silent for as long as it was told
	reserves int64   // how much more than its cost it reserves, and gives back a moment later
	from     int     // its first window

	nextMs        float64 // of its next call, since the market began
	silentUntilMs int64
	got           map[int]int64
	denied        map[int]int
}

func (t *tenant) String() string {
	return fmt.Sprintf("RATELIMIT %s chat WITH model m WITH weight %d COST input %d", t.name, t.weight, t.cost+t.reserves)
}

// A market is tenants on three nodes, under one fair limit. Each call first passes a count in its own slot.
type market struct {
	*store
	limit   int64
	tenants []*tenant
	random  *rand.Rand
	window  int
	ticks   []int64 // what was admitted in each
}

func newMarket(t *testing.T, s *store, limit int64, tenants ...*tenant) *market {
	s.t = t
	s.expect(t, fmt.Sprintf(`
		RATELIMIT.RULE SET LIMIT 1M/1s => OK
		RATELIMIT.POLICY SET provider PER model FAIR account => OK
		RATELIMIT.RULE SET POLICY provider LIMIT %[1]d~input/10s => OK
		RATELIMIT.RULE SET POLICY provider WITH weight 3 LIMIT %[1]d~input/10s WEIGHT 3 => OK`, limit))
	for _, each := range tenants {
		each.weight, each.got, each.denied = max(each.weight, 1), map[int]int64{}, map[int]int{}
	}
	return &market{store: s, limit: limit, tenants: tenants, random: rand.New(rand.NewPCG(1, 2))}
}

// run goes on until a window begins.
func (m *market) run(until int) {
	const ticks = shareWindowMs / tickMs
	for ; m.window < until; m.window++ {
		for range ticks {
			m.tick()
			if sum := total(m.ticks[max(len(m.ticks)-ticks, 0):]); sum > m.limit {
				m.t.Fatalf("%d were admitted in one window", sum)
			}
			m.pass(tickMs)
		}
	}
}

func total(amounts []int64) (sum int64) {
	for _, amount := range amounts {
		sum += amount
	}
	return sum
}

func (m *market) tick() {
	var callers []*tenant
	for _, t := range m.tenants {
		for ; t.nextMs < float64(len(m.ticks)*tickMs); t.nextMs += (0.5 + m.random.Float64()) * shareWindowMs / t.calls {
			if m.window >= t.from && m.nowMs >= t.silentUntilMs {
				callers = append(callers, t)
			}
		}
	}
	m.random.Shuffle(len(callers), func(i, j int) { callers[i], callers[j] = callers[j], callers[i] })
	var calls, settlements [][][]byte
	for i, t := range callers {
		calls = append(calls, nodetest.Words(t.String()+when(t.reserves > 0, "ID", fmt.Sprint(len(m.ticks), "-", i))))
	}
	conn, admitted := m.conns[len(m.ticks)%len(m.conns)], int64(0)
	for i, text := range conn.Send(calls...) {
		t, fields := callers[i], strings.Fields(strings.Trim(text, "[]"))
		switch fields[0] {
		case "1":
			t.got[m.window], admitted = t.got[m.window]+t.cost, admitted+t.cost
			if t.reserves > 0 {
				line := fmt.Sprintf("RATELIMIT.SETTLE %s chat ID %d-%d COST input %d", t.name, len(m.ticks), i, t.cost)
				settlements = append(settlements, nodetest.Words(line))
			}
		case "0":
			if t.denied[m.window]++; t.polite {
				t.silentUntilMs = m.nowMs + number(fields[3])
			}
		default:
			m.t.Fatal(text)
		}
	}
	if got := conn.Send(settlements...); slices.ContainsFunc(got, func(text string) bool { return text != "1" }) {
		m.t.Fatal(got)
	}
	m.ticks = append(m.ticks, admitted)
}

// fairShares finds the weighted max-min shares of the tenants' true demands, by bisection.
func (m *market) fairShares() []float64 {
	shares := make([]float64, len(m.tenants))
	for low, high := 0.0, float64(m.limit); high-low > 1e-6; {
		level, sum := (low+high)/2, 0.0
		for i, t := range m.tenants {
			shares[i] = min(t.calls*float64(t.cost), level*float64(t.weight))
			sum += shares[i]
		}
		if sum > float64(m.limit) {
			high = level
		} else {
			low = level
		}
	}
	return shares
}

// judge compares the windows since one with the contract.
func (m *market) judge(from int, leastUse float64) {
	m.t.Helper()
	used, lowest, highest := 0.0, math.Inf(1), 0.0
	for i, share := range m.fairShares() {
		t, got := m.tenants[i], 0.0
		for window := from; window < m.window; window++ {
			got += float64(t.got[window]) / float64(m.window-from)
		}
		used, lowest, highest = used+got/float64(m.limit), min(lowest, got/share), max(highest, got/share)
		if math.Abs(got-share) > max(0.15*share, float64(t.cost)) {
			m.t.Errorf("%s got %.1f of its share of %.1f", t.name, got, share)
		}
	}
	m.t.Logf("windows %d to %d: %.1f%% of the limit used; tenants got %.0f%% to %.0f%% of their shares",
		from+1, m.window, 100*used, 100*lowest, 100*highest)
	if used < leastUse {
		m.t.Error("too much was left idle")
	}
}

func crowd(size int, each tenant) (tenants []*tenant) {
	for i := range size {
		t := each
		t.name, t.calls, t.polite = fmt.Sprint(each.name, i), each.calls*float64(1+i%3), i%2 == 0
		tenants = append(tenants, &t)
	}
	return tenants
}

func mixedTenants() []*tenant {
	return []*tenant{
		{name: "greedy", cost: 10, calls: 2000}, {name: "polite", cost: 10, calls: 400, polite: true},
		{name: "light", cost: 5, calls: 60}, {name: "large", cost: 100, calls: 100},
	}
}

func TestFairShares(t *testing.T) {
	s := newStore(t, 3)
	for name, tenants := range map[string][]*tenant{
		"greedy, polite and light": mixedTenants(),
		"weights": {
			{name: "pro", weight: 3, cost: 10, calls: 400, polite: true}, {name: "free", cost: 10, calls: 1000}, {name: "b", cost: 7, calls: 200},
		},
		"reservations":          {{name: "reserving", cost: 10, reserves: 20, calls: 300}, {name: "exact", cost: 10, calls: 600}},
		"calls of a twentieth":  append(crowd(12, tenant{name: "t", cost: 100, calls: 20}), &tenant{name: "greedy", cost: 100, calls: 500}),
		"a crowd of light ones": append(crowd(20, tenant{name: "t", cost: 1, calls: 20}), &tenant{name: "greedy", cost: 10, calls: 1000}),
	} {
		t.Run(name, func(t *testing.T) {
			m := newMarket(t, s, 2000, tenants...)
			m.run(13)
			m.judge(3, 0.9)
		})
	}
	t.Run("1,000 tenants", func(t *testing.T) {
		m := newMarket(t, s, 5000, crowd(1000, tenant{name: "t", cost: 1, calls: 12})...)
		m.run(12)
		m.judge(2, 0.9)
	})
	t.Run("alone", func(t *testing.T) {
		m := newMarket(t, s, 2000, &tenant{name: "a", cost: 95, calls: 400})
		m.run(10)
		m.judge(0, 0.95)
	})
	t.Run("a newcomer", func(t *testing.T) {
		m := newMarket(t, s, 2000, &tenant{name: "greedy", cost: 10, calls: 2000}, &tenant{name: "late", cost: 10, calls: 300, polite: true, from: 3})
		m.run(6)
		m.judge(5, 0.9)
	})
	for _, demand := range []float64{5400, 5880} {
		t.Run(fmt.Sprint("demand falls to ", demand, " of 6000"), func(t *testing.T) {
			big, small := &tenant{name: "big", cost: 1, calls: 9000}, &tenant{name: "small", cost: 1, calls: 600}
			m := newMarket(t, s, 6000, big, small)
			m.run(2)
			big.calls = demand - small.calls
			m.run(9)
			for window := 5; window < m.window; window++ {
				if denied := big.denied[window] + small.denied[window]; denied > 0 {
					t.Errorf("%d calls were denied in window %d", denied, window)
				}
			}
		})
	}
	t.Run("past the bound on tenants", func(t *testing.T) {
		m := newMarket(t, s, 6000, crowd(fair.MaxTenants+500, tenant{name: "t", cost: 1, calls: 1.5})...)
		m.run(3)
		if used := total(m.ticks); 10*used < 9*3*m.limit {
			t.Errorf("only %d were admitted", used)
		}
	})
}

func TestFairSharesOutlastATakeover(t *testing.T) {
	m := newMarket(t, newCopiedStore(t, 3, 1), 2000, mixedTenants()...)
	m.run(4)
	const look = "RATELIMIT.PEEK greedy chat WITH model m POLICY provider DETAIL"
	remaining := func() (all []string) {
		for _, found := range regexp.MustCompile(`input/10s . (\d+)`).FindAllStringSubmatch(m.send(0, look), -1) {
			all = append(all, found[1])
		}
		return all
	}
	before := remaining()
	m.lose("m")
	if after := remaining(); len(after) != 2 || number(after[0]) > number(before[0]) || number(after[1]) > 100 {
		t.Errorf("the count and the greedy tenant had %v left, and after the takeover %v", before, after)
	}
	m.run(8)
	m.judge(4, 0.9)
}
