package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Every job reaches three slots: its user's, its account's and its service's. Only the service "scarce" denies any,
// in the last slot, so that the other two must give their charges back. The users of two services have no bill of
// their own, so the receipt in their slot is only there for the bills elsewhere.
const (
	billingRules = `
rules:
  - limits: [1000000000000/calendar year, 100000 concurrent]
  - {service: service1, limits: [100000 concurrent]}
  - {service: service2, limits: [100000 concurrent, 4000000000/1m]}
policies:
  default: {global: true}
  plan:
    per: [account]
    global: true
    rules: [{limits: [1000000000000/calendar year, 1000000000 calls/calendar year, 100000 concurrent]}]
  capacity:
    per: [service]
    global: true
    rules:
      - limits: [1000000000000/calendar year, 100000 concurrent]
      - {service: scarce, limits: [1000000000000/calendar year, 100000 concurrent, 3 calls/1s]}
`
	billingPlaces   = 100000
	billingUsers    = 2000
	billingAccounts = 200
	billingServices = 10
	scarceService   = "scarce"
)

var unbilledServices = []string{"service1", "service2"}

// A job is one piece of work, and all that its client was told about it.
type job struct {
	id, user, account, service string
	// Costs are large and random, so the amount by which a bill is wrong names the job.
	estimate, cost int64
	work           time.Duration

	served bool   // the client was told to go ahead, and so owes the cost
	doubt  string // why the contract lets the estimate be billed and a place be held, if it does
	told   []string
}

// newJob returns one of a user that is never denied.
func newJob(random *rand.Rand, number int) *job {
	user := random.IntN(billingUsers)
	j := &job{
		id: fmt.Sprint("job", number), user: fmt.Sprint("user", user),
		account: fmt.Sprint("account", user%billingAccounts), service: fmt.Sprint("service", user%billingServices),
		estimate: 1 + random.Int64N(1_000_000), work: time.Duration(random.IntN(300)) * time.Millisecond,
	}
	switch luck := random.IntN(10); {
	case luck == 0 || user%billingServices == 0: // undone; one service's counts thus keep coming back to 0
	case luck == 1:
		j.cost = j.estimate
	default:
		j.cost = 1 + random.Int64N(1_000_000)
	}
	return j
}

func (j *job) String() string {
	return fmt.Sprintf("%s of %s, %s, %s: estimate %d, cost %d, served %v. %s\n      %s",
		j.id, j.user, j.account, j.service, j.estimate, j.cost, j.served, j.doubt, strings.Join(j.told, "\n      "))
}

func (j *job) owes() int64 {
	if j.served {
		return j.cost
	}
	return 0
}

// A count names something that the store reports and the jobs add up to.
type count struct {
	unit                     unit
	policy, subject, service string
}

type unit string

const (
	inCosts  unit = "costs"
	inCalls  unit = "calls"
	inPlaces unit = "places"
)

// An entry is what one job adds to a count: at least owed, and if it is doubtful, up to extra more.
type entry struct {
	*job
	owed, extra int64
}

// books hold what the store must report, worked out from nothing but what clients were told.
type books map[count][]entry

func (byCost) books(jobs []*job) books {
	b := books{}
	for _, j := range jobs {
		costs, calls, places := entry{j, j.owes(), 0}, entry{j, min(j.owes(), 1), 0}, entry{j, 0, 0}
		if j.doubt != "" {
			costs.extra, calls.extra, places.extra = j.estimate, 1, 1
		}
		for _, c := range j.counts(inCosts) {
			if c.policy != "default" || !slices.Contains(unbilledServices, c.service) {
				b[c] = append(b[c], costs)
			}
		}
		for _, c := range j.counts(inPlaces) {
			b[c] = append(b[c], places)
		}
		c := count{inCalls, "plan", j.account, ""}
		b[c] = append(b[c], calls)
	}
	return b
}

func (j *job) counts(u unit) []count {
	return []count{{u, "default", j.user, j.service}, {u, "plan", j.account, ""}, {u, "capacity", "", j.service}}
}

// mismatches describes each count that is out of bounds, those with the fewest jobs first.
func (b books) mismatches(reported map[count]int64) (lines []string) {
	all := maps.Clone(b)
	for c := range reported {
		all[c] = b[c]
	}
	for _, c := range slices.SortedFunc(maps.Keys(all), func(x, y count) int { return len(b[x]) - len(b[y]) }) {
		var owed, extra int64
		for _, e := range b[c] {
			owed, extra = owed+e.owed, extra+e.extra
		}
		if over := reported[c] - owed; over < 0 || over > extra {
			lines = append(lines, fmt.Sprintf("%v is %d: off by %+d, with %d in doubt, after %d jobs%s",
				c, reported[c], over, extra, len(b[c]), suspects(b[c], over)))
		}
	}
	return lines
}

// suspects lists the jobs that explain an error by themselves, or else those that did not go smoothly, or else any.
func suspects(entries []entry, over int64) (text string) {
	const most = 5
	explains := func(e entry) bool {
		return slices.Contains([]int64{e.estimate, e.cost, e.estimate - e.cost, e.cost - e.estimate}, max(over, -over))
	}
	wasRough := func(e entry) bool { return len(e.told) > 2 || !e.served }
	for _, suspect := range []func(entry) bool{explains, wasRough, func(entry) bool { return true }} {
		found := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !suspect(e) })
		for _, e := range found[:min(len(found), most)] {
			text += "\n    " + e.String()
		}
		if text != "" {
			break
		}
	}
	return text
}
