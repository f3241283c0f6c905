package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var jobsPerSecond = flag.Int("ledger-rate", 200, "how many jobs the ledger tests begin each second")

const maxOpenJobs = 500

// A business has clusters, one for each region, that bill the jobs of its callers.
type business struct {
	t       *testing.T
	tariff  tariff
	lan     *lan
	regions []*harness.Cluster
	random  *rand.Rand // for the test's own goroutine
	began   time.Time
	jobs    []*job // not to be read while there is load

	mu      sync.Mutex // guards the rest
	losses  []span     // when a node was lost with what it had in hand
	denials map[*job]span
}

// A tariff is how jobs are charged under some rules.
type tariff interface {
	// reservation and settlement are the arguments of those commands, but for the id's.
	reservation(*job) []any
	settlement(*job) []any
	books([]*job) books
	report(*business, *harness.Node) (map[count]int64, error)
}

// byCost is the tariff of billingRules.
type byCost struct{}

func (byCost) reservation(j *job) []any {
	return []any{j.user, j.service, "ACCOUNT", j.account, "COST", j.estimate}
}

func (byCost) settlement(j *job) []any { return []any{j.user, j.service, "COST", j.owes()} }

func newBusiness(t *testing.T, sizes ...int) *business {
	return newBusinessWith(t, billingRules, byCost{}, sizes...)
}

// newBusinessWith starts a region of each size.
func newBusinessWith(t *testing.T, rules string, tariff tariff, sizes ...int) *business {
	b := &business{t: t, tariff: tariff, lan: newLAN(t), random: seeded(t), denials: map[*job]span{}}
	names := []string{"eu", "us"}
	for i, size := range sizes {
		c := harness.ClusterFor(t, 0, regionOptions(t, names[i], rules))
		for range size {
			b.lan.add(c).Name = fmt.Sprint(names[i], len(c.Nodes))
		}
		b.regions = append(b.regions, c)
	}
	if len(sizes) > 1 {
		for i, c := range b.regions {
			other := b.regions[1-i].Nodes
			addPeerRegion(c, names[1-i], other[0].Addr()+","+other[1].Addr())
		}
	}
	startRegions(t, b.regions...)
	b.began = time.Now()
	return b
}

func (b *business) now() time.Duration { return time.Since(b.began) }

func (b *business) check(err error) {
	b.t.Helper()
	harness.Check(b.t, err)
}

func (b *business) tell(j *job, from time.Duration, by, what string) {
	j.told = append(j.told, fmt.Sprintf("%.3fs to %.3fs, %s: %s", from.Seconds(), b.now().Seconds(), by, what))
}

func (b *business) noteDenial(j *job, from time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.denials[j] = span{from, b.now()}
}

func (b *business) noteLoss(from time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.losses = append(b.losses, span{from - replicationGrace, b.now()})
}

// load gives jobs to the callers at a steady rate, however long those take, until stop is called. That waits for them.
// Of every hundred jobs, so many are for the scarce service.
func (b *business) load(scarcePercent int, callers ...caller) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	random, open := rand.New(rand.NewPCG(b.random.Uint64(), 0)), make(chan struct{}, maxOpenJobs)
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(time.Second / time.Duration(*jobsPerSecond)); ctx.Err() == nil; <-tick {
			j, do := newJob(random, len(b.jobs)), callers[len(b.jobs)%len(callers)]
			if random.IntN(100) < scarcePercent {
				j.service = scarceService
			}
			b.jobs = append(b.jobs, j)
			open <- struct{}{}
			running.Go(func() {
				do(j)
				<-open
			})
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	b.t.Cleanup(stop)
	time.Sleep(calm)
	return stop
}

// audit checks that every region comes to report what the clients' own books say.
func (b *business) audit() {
	b.t.Helper()
	for j, denial := range b.denials {
		if j.service == scarceService && denial.overlaps(b.losses...) {
			j.doubt = "A node that is lost while a call is denied across slots may leave the charge"
		}
	}
	b.logJobs()
	books := b.tariff.books(b.jobs)
	for _, c := range b.regions {
		b.check(harness.Eventually(func() error { // gateways and other regions may have yet to catch up
			reported, err := b.tariff.report(b, c.Nodes[0])
			if lines := books.mismatches(reported); err == nil && len(lines) > 0 {
				err = fmt.Errorf("%d counts are wrong at %s, among them:\n%s",
					len(lines), c.Nodes[0].Name, strings.Join(lines[:min(len(lines), 6)], "\n"))
			}
			if err != nil {
				time.Sleep(calm)
			}
			return err
		}))
	}
}

// logJobs also sees to it that the audit means something.
func (b *business) logJobs() {
	b.t.Helper()
	served, doubtful := 0, 0
	for _, j := range b.jobs {
		if j.served {
			served++
		}
		if j.doubt != "" {
			doubtful++
			b.t.Logf("doubtful: %s of %s, estimate %d. %s", j.id, j.user, j.estimate, j.doubt)
		}
	}
	b.t.Logf("%d jobs, %d served, %d doubtful", len(b.jobs), served, doubtful)
	if served < len(b.jobs)/4 || doubtful > len(b.jobs)/20 {
		b.t.Error("too few were served, or too many are doubtful")
	}
}

// report asks a node for the bills and the places that are held.
func (byCost) report(b *business, n *harness.Node) (map[count]int64, error) {
	reported := map[count]int64{}
	export := func(u unit, policy string, flags ...string) error {
		rows, err := n.Usage(policy, flags...)
		for _, row := range rows {
			reported[count{u, policy, row.Subject, row.Service}] += row.Used
		}
		return err
	}
	return reported, errors.Join(export(inCosts, "default"), export(inCosts, "plan"), export(inCosts, "capacity"),
		export(inCalls, "plan", "--calls"), b.reportPlaces(n, reported))
}

func (b *business) reportPlaces(n *harness.Node, reported map[count]int64) error {
	client := n.Client()
	defer client.Close()
	pipe, peeks := client.Pipeline(), map[[3]count]*redis.Cmd{}
	for _, j := range b.jobs {
		if counts := [3]count(j.counts(inPlaces)); peeks[counts] == nil {
			peeks[counts] = pipe.Do(b.t.Context(), "RATELIMIT.PEEK", j.user, j.service, "ACCOUNT", j.account, "DETAIL")
		}
	}
	if _, err := pipe.Exec(b.t.Context()); err != nil {
		return err
	}
	for counts, peek := range peeks {
		rows := peek.Val().([]any)[6].([]any)
		for _, c := range counts {
			at := slices.IndexFunc(rows, func(row any) bool {
				return row.([]any)[0] == c.policy && strings.HasSuffix(row.([]any)[1].(string), "concurrent")
			})
			reported[c] = billingPlaces - rows[at].([]any)[3].(int64)
		}
	}
	return nil
}
