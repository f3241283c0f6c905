package chaos

import (
	"flag"
	"strings"
	"sync"
	"testing"
	"time"
)

var ledgerFor = flag.Duration("ledger-for", 0, "how long the ledger tests go on, beyond one fault of each kind")

// outage is long enough for a silent node to be replaced.
const outage = 2 * time.Second

func TestLedgerOnThreeNodes(t *testing.T) {
	t.Parallel()
	newBusiness(t, 3).weather(crash, freeze, split, restart, replace)
}

func TestLedgerInTwoRegions(t *testing.T) {
	onlyInLongForm(t)
	t.Parallel()
	newBusiness(t, 3, 2).weather(crash, freeze, split, restart, replace, isolate)
}

// weather goes through rounds of faults in random order, under every kind of caller, and then audits the bills.
func (b *business) weather(faults ...fault) {
	var callers []caller
	for _, c := range b.regions {
		withOnce := b.plainClient(hasty, c.Nodes...)
		callers = append(callers, withOnce.do, withOnce.do, b.plainClient(patient, c.Nodes...).do,
			b.gateway("local", c.Nodes...), b.gateway("deny", c.Nodes[0]))
	}
	b.weatherWith(callers, faults...)
}

func (b *business) weatherWith(callers []caller, faults ...fault) {
	stop := b.load(4, callers...)
	for round := 0; round == 0 || b.now() < *ledgerFor && !b.t.Failed(); round++ {
		for _, i := range b.random.Perm(len(faults)) {
			n := b.lan.nodes[b.random.IntN(len(b.lan.nodes))]
			length := time.Duration(b.random.Int64N(int64(2 * outage))).Round(time.Millisecond)
			if round == 0 {
				length = faults[i].usual
			}
			b.suffer(faults[i], n, length)
		}
	}
	stop()
	b.audit()
}

// Each call is sent once, at a node that stays up, so none is doubtful.
func TestCallsWithIDsAreBilledOnceThroughAFreezeAndACrash(t *testing.T) {
	t.Parallel()
	b := newBusiness(t, 3)
	nodes := b.regions[0].Nodes
	stop := b.load(0, b.plainClient(patient, nodes[1:]...).do)
	b.suffer(freeze, nodes[0], 3*time.Second)
	b.suffer(crash, nodes[0], 0)
	stop()
	b.audit()
	if countJobs(b.jobs, func(j *job) bool { return j.doubt != "" }) > 0 {
		t.Error("some calls went unanswered")
	}
}

func TestSettlementsThroughACutOffNodeHold(t *testing.T) {
	t.Parallel()
	b := newBusiness(t, 3)
	nodes := b.regions[0].Nodes
	anywhere, cutOff := b.plainClient(patient, nodes...), b.plainClient(patient, nodes[0])
	for i := range 300 {
		j := newJob(b.random, i)
		j.estimate, j.cost = 1000, 10
		anywhere.reserve(j)
		b.jobs = append(b.jobs, j)
	}
	b.lan.cut(nodes[:1], nodes[1:])
	awaitMembers(t, 1, nodes[0])
	var settling sync.WaitGroup
	for _, j := range b.jobs {
		settling.Go(func() { cutOff.settle(j) })
	}
	time.Sleep(calm)
	b.lan.heal()
	settling.Wait()
	b.audit()

	atOnce := countJobs(b.jobs, func(j *job) bool { return len(j.told) == 2 })
	unavailable := countJobs(b.jobs, func(j *job) bool { return strings.Contains(j.told[1], "ERR unavailable") })
	if atOnce == 0 || unavailable == 0 {
		t.Errorf("%d were settled at once, and %d had to wait for the heal; want some of each", atOnce, unavailable)
	}
}

func TestGatewaysBillWhatTheyServedWhileANodeWasFrozen(t *testing.T) {
	t.Parallel()
	b := newBusiness(t, 3)
	nodes := b.regions[0].Nodes
	stop := b.load(0, b.gateway("local", nodes...), b.gateway("local", nodes[0]), b.gateway("deny", nodes...))
	b.suffer(freeze, nodes[0], 3*time.Second)
	stop()
	b.audit()
	if countJobs(b.jobs, func(j *job) bool { return !j.served }) == 0 {
		t.Error("--on-failure deny refused nothing")
	}
}

func countJobs(jobs []*job, counts func(*job) bool) (n int) {
	for _, j := range jobs {
		if counts(j) {
			n++
		}
	}
	return n
}
