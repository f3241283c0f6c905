package rules

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// rule takes conditions such as "user=bob model=big-*", where user is the rule's own field.
func rule(policy, conditions, text string) Entry {
	e := Entry{Key: Key{Policy: policy}}
	for name, value := range must(parseList(conditions)).All() {
		if name == attr.User {
			e.User = value
		} else if err := e.Match(name, value); err != nil {
			panic(err)
		}
	}
	return entry(e.Key, text)
}

func entry(k Key, text string) Entry {
	e := Entry{Key: k}
	if err := e.SetText(text); err != nil {
		panic(err)
	}
	return e
}

func define(policy, text string) Entry     { return entry(Key{Kind: Definition, Policy: policy}, text) }
func declare(kind Kind, name string) Entry { return Entry{Key: Key{Kind: kind, Name: name}} }
func profile(kind Kind, name, text string) Entry {
	return entry(Key{Kind: kind, User: name}, text)
}

func as(kind Kind, e Entry) Entry {
	e.Kind = kind
	return e
}

// tableOf passes the entries through the checks that those from a peer get.
func tableOf(entries ...Entry) *Table { return NewTable(must(ParseBatch(BatchOf(entries...)))) }

func setOf(entries ...Entry) *Set {
	table := tableOf(entries...)
	return NewSet(table, table)
}

// query returns a call that has its profiles.
func query(s *Set, attributes string) *Query {
	q := new(Query)
	for name, value := range must(parseList(attributes)).All() {
		if err := q.Set([]byte(name), []byte(value)); err != nil {
			panic(err)
		}
	}
	s.Apply(q)
	return q
}

func lookup(s *Set, policy, attributes string) (m Match) {
	s.Policy(policy).Lookup(query(s, attributes), &m)
	return m
}

// modelAPI has the rules of a company that sells one.
func modelAPI() *Set {
	return setOf(
		declare(DeclaredUnit, "input"), declare(DeclaredUnit, "output"), declare(DeclaredUnit, "spare"),
		declare(StoredAttribute, "plan"), declare(StoredAttribute, "billing_day"),
		define("project", "account, project, model"),
		rule("project", "service=chat", "200k input/1m"),
		rule("project", "service=chat plan=pro model=big-*", "2M input/1m"),
		define("budget", "account; price input=0.15 output=0.6 with model=small-*; price input=3 output=15"),
		rule("budget", "service=chat", "5M total"),
		rule("budget", "service=chat plan=pro", "500M/calendar month from billing_day soft"),
		define("provider", "model; fair account"),
		rule("provider", "service=chat", "2M input/1m"),
		rule("provider", "service=chat plan=pro", "2M input/1m; weight 3"),
		as(Override, rule("provider", "model=hot", "1M input/1m")),
		profile(UserProfile, "key-1", "account=acme project=web"),
		profile(AccountProfile, "acme", "plan=pro billing_day=15"),
	)
}

func TestAKeyLeadsToItsPlanPricesAndWeight(t *testing.T) {
	set := modelAPI()
	if err := set.Stored.Check(); err != nil {
		t.Fatal(err)
	}
	for call, want := range map[string]string{
		"user=key-1 model=big-2":               "2000000 input/1m, input=3 output=15, 3",
		"user=key-1 model=small-1 account=not": "200000 input/1m, input=0.15 output=0.6, 3",
		"user=key-1 model=hot":                 "200000 input/1m, input=3 output=15, 3",
		"user=other model=big-2 account=acme":  "2000000 input/1m, input=3 output=15, 3",
		"user=other model=big-2 plan=pro":      "200000 input/1m, input=3 output=15, 1",
		"user=other":                           "200000 input/1m, input=3 output=15, 1",
	} {
		call += " service=chat"
		got := fmt.Sprintf("%s, %s, %d", limit.FormatList(lookup(set, "project", call).Limits),
			PriceRow{Prices: lookup(set, "budget", call).Prices}, lookup(set, "provider", call).Weight)
		if got != want {
			t.Errorf("%s gave %s; want %s", call, got, want)
		}
	}
}

func TestWhatNoRuleUses(t *testing.T) {
	set := modelAPI()
	if got := set.Unused(query(set, "user=key-1 model=m modl=m region=eu")); !slices.Equal(got, []string{"modl", "region"}) {
		t.Errorf("unused are %v", got)
	}
	for name, want := range map[string]bool{"input": true, "output": true, "spare": false, "inptu": false} {
		if unit, used := set.Unit([]byte(name)); used != want || used && unit != limit.UnitOf(name) {
			t.Errorf("the unit %s gave %v, %v", name, unit, used)
		}
	}
	if got := fmt.Sprint(set.Units(), set.Policy("budget").attributes); got != "[input output spare] [account billing_day model plan service]" {
		t.Errorf("got %s", got)
	}
}

func TestWhoIsListed(t *testing.T) {
	set := setOf(
		declare(StoredAttribute, "plan"), member("member", "g"),
		profile(UserProfile, "key", "account=small"), profile(UserProfile, "solo", "project=web"), profile(AccountProfile, "acme", "plan=pro"),
		rule("", "user=ruled model=a", "1/1s"), as(Shadow, rule("", "user=tried", "1/1s")),
		define("account", "account, project"), rule("account", "account=big", "1/1s"), rule("account", "account=t*", "1/1s"),
		define("model", "model, plan"), rule("model", "model=a", "1/1s"), rule("model", "model=b*", "1/1s"),
		define("address", "user, address"),
	)
	for call, want := range map[string]string{
		"user=x model=b2":                     "",
		"user=tried model=b2":                 "",
		"user=ruled model=b2":                 "",
		"user=ruled model=a":                  "default account model",
		"user=member model=c address=1.2.3.4": "default account",
		"user=member account=x model=c":       "default",
		"user=key model=c":                    "default account",
		"user=solo model=c":                   "default account",
		"user=x account=acme model=a":         "account model",
		"user=acme model=c":                   "account", // an account's name is no API key
		"user=big model=c":                    "account",
		"user=x account=big":                  "account model",
	} {
		var listed []string
		q := query(set, call)
		for _, p := range set.Policies() {
			var m Match
			if p.Lookup(q, &m); set.Lists(p, q, &m) {
				listed = append(listed, p.String())
			}
		}
		if got := strings.Join(listed, " "); got != want || set.Names(q) != strings.HasPrefix(want, "default") {
			t.Errorf("%s is listed in %q, and named: %v; want %q", call, got, set.Names(q), want)
		}
	}
}

func TestACountPerGroupFollowsTheMembership(t *testing.T) {
	set := setOf(define("p", "group"), member("u", "stored"))
	var key attr.Key
	if set.Policy("p").Key(&key, nil, query(set, "user=u group=claimed"), limit.Unit{}); string(key.User) != "stored" {
		t.Errorf("the count is that of %q", key.User)
	}
}

func TestAWindowIsNarrowUnlessAllRulesForItsCountCoverTheSameCalls(t *testing.T) {
	for _, c := range []struct {
		definition, other string
		narrow            bool
	}{
		{"account", "user=v", true},
		{"account", "service=b", true},
		{"account", "user=v service=a", false},
		{"account", "account=v service=a", false},
		{"account", "group=g service=a", false},
		{"account", "plan=pro service=a", false},
		{"account", "model=m service=a", true},
		{"account, model", "model=m* service=a", false},
		{"account, service", "service=b", false},
		{"service", "user=v service=a", true},
		{"model", "plan=pro service=a", true},
		{"model; fair account", "plan=pro service=a", false},
	} {
		set := setOf(define("p", c.definition), declare(StoredAttribute, "plan"), rule("p", "address=10.0.0.0/8", "0/1s"),
			rule("p", "service=a", "5/1m"), rule("p", c.other, "5/1m"))
		if m := lookup(set, "p", "user=u service=a"); !m.Found || m.Narrow != c.narrow {
			t.Errorf("per %s, beside %s: %+v", c.definition, c.other, m)
		}
	}
}

func TestRulesForOtherCallsOfOneCountHaveOtherCovers(t *testing.T) {
	set := setOf(define("p", "account"), rule("p", "", "1 total"), rule("p", "model=a", "2 total"), rule("p", "model=b", "3 total"),
		rule("p", "account=x model=a", "4 total"))
	cover := func(call string) uint32 { return lookup(set, "p", call).Cover }
	if a, b := cover("user=u model=a"), cover("user=u model=b"); cover("user=u") != 0 || a == 0 || a == b || a != cover("user=x model=a") {
		t.Errorf("the covers are %d and %d", a, b)
	}
}

func TestTheLongestValuesMatchWithoutAllocating(t *testing.T) {
	long := strings.Repeat("v", attr.MaxValueBytes)
	fits := "a=" + long + " b=" + long[:maxWithBytes-len(long)-11] + "*"
	set := setOf(rule("", fits, "1/1s"), rule("", "a=x b=x c=x", "2/1s"))
	q, m := query(set, fmt.Sprintf("user=u a=%s b=%[1]s c=%[1]s", long)), new(Match)
	if n := testing.AllocsPerRun(10, func() { set.Default().Lookup(q, m) }); n != 0 || m.Limits[0].Max != 1 {
		t.Errorf("gave %v, with %v allocations", m.Limits, n)
	}
	if rule("", strings.Replace(fits, "*", "v*", 1), "1/1s").Validate() == nil {
		t.Error("a longer rule is valid")
	}
}

func TestLookupAllocatesNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 0))
	var b Batch
	for range 3000 {
		b.Add(randomEntry(rng))
	}
	b.Add(define("a", "subnet, group, address; fair plan; price input=1 with model=z*; price input=2"))
	table := NewTable(b)
	for _, set := range []*Set{NewSet(table, table), modelAPI()} {
		var w Warmer
		var q Query
		buffer, unit := make([]byte, 0, 200), limit.UnitOf("input")
		for _, user := range []string{"a", "key-1", "ip:10.0.0.1", "ip:2001:db8::/64"} {
			words := bytes.Fields([]byte("user " + user + " service chat model ab address 2001:db8::1"))
			if n := testing.AllocsPerRun(20, func() {
				q.Reset()
				for pair := range slices.Chunk(words, 2) {
					_ = q.Set(pair[0], pair[1])
				}
				w.Add(set, &q)
				w.Run()
				set.Apply(&q)
				for _, p := range set.Policies() {
					var m Match
					p.Lookup(&q, &m)
					p.Key(new(attr.Key), buffer, &q, unit)
					set.Lists(p, &q, &m)
				}
			}); n != 0 {
				t.Errorf("a look-up of %s allocates %v times", user, n)
			}
		}
	}
}

func TestMadeUpServicesGetTheirRulesAndTakeBoundedMemory(t *testing.T) {
	set := setOf(rule("", "service=late", "1/1s"), rule("", "group=g", "2/1s"))
	var m Match
	q := query(set, "user=u group=g")
	next := func() {
		q.Service = strconv.AppendUint(q.Service[:0], rand.Uint64(), 10)
		if set.Default().Lookup(q, &m); m.Limits[0].Max != 2 {
			t.Fatalf("%s has %v", q.Service, m.Limits)
		}
	}
	for range 20 * memoPlaces {
		next()
	}
	if n := testing.AllocsPerRun(100, next); n != 0 || lookup(set, "", "user=u service=late group=g").Limits[0].Max != 1 {
		t.Errorf("a call allocates %v times, or a named service has lost its rule", n)
	}
}

// manyProfiles gives ten keys to each account.
func manyProfiles(keys int) *Table {
	b := modelAPI().Stored.Encode()
	for i := range keys {
		b.Add(profile(UserProfile, fmt.Sprintf("key-%016d", i), fmt.Sprintf("account=acct-%07d project=web", i/10)))
		if i%10 == 0 {
			b.Add(profile(AccountProfile, fmt.Sprintf("acct-%07d", i/10), "plan=pro billing_day=15"))
		}
	}
	return NewTable(b)
}

func TestAProfileTakesAHundredBytesAtMost(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	table := manyProfiles(300_000)
	each := (heap() - before) / (table.Count(UserProfile) + table.Count(AccountProfile))
	if t.Log(each, "bytes each"); each > 100 {
		t.Fail()
	}
}

// benchmark looks up all policies for calls that are warmed in batches, as a node's are.
func benchmark(b *testing.B, table *Table, with []attr.Attr, call func(rng *rand.Rand) (user, service []byte)) {
	set, rng := NewSet(table, table), rand.New(rand.NewPCG(5, 0))
	var users, services [1 << 16][]byte
	for i := range users {
		users[i], services[i] = call(rng)
	}
	var m Match
	var w Warmer
	var queries [64]Query
	for n := 0; b.Loop(); n++ {
		if n%len(queries) == 0 {
			for j := range queries {
				q := &queries[j]
				q.User, q.Service, q.Hint = users[uint16(n+j)], services[uint16(n+j)], Hint{}
				if with != nil {
					q.Account, q.With = nil, append(q.With[:0], with...)
				}
				if set.NeedsWarming() {
					w.Add(set, q)
				}
			}
			w.Run()
		}
		q := &queries[n%len(queries)]
		set.Apply(q)
		for _, p := range set.Policies() {
			p.Lookup(q, &m)
		}
	}
}

func anyUser(rng *rand.Rand) (user, service []byte) {
	return fmt.Append(nil, "user:", rng.IntN(1_000_000)), fmt.Append(nil, "service", rng.IntN(100))
}

// BenchmarkLookup calls for a million users, of whom none, a tenth or all have a rule.
func BenchmarkLookup(b *testing.B) {
	for _, ruled := range []int{0, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(ruled), func(b *testing.B) { benchmark(b, manyUsers(ruled), nil, anyUser) })
	}
}

func BenchmarkPolicies(b *testing.B) {
	table, _ := manyUsers(0).With(BatchOf(define("plan", "account"), rule("plan", "", "9/calendar month"),
		define("cap", "service"), rule("cap", "service=service1", "9/1s")))
	benchmark(b, table, nil, anyUser)
}

func BenchmarkProfiles(b *testing.B) {
	for _, keys := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			with := []attr.Attr{{Name: []byte("model"), Value: []byte("big-2")}}
			benchmark(b, manyProfiles(keys), with, func(rng *rand.Rand) (user, service []byte) {
				return fmt.Appendf(nil, "key-%016d", rng.IntN(keys)), []byte("chat")
			})
		})
	}
}

// BenchmarkWrite adds one rule after another to a table, and prepares each table for look-ups.
func BenchmarkWrite(b *testing.B) {
	for _, users := range []int{1000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(users), func(b *testing.B) {
			table := manyUsers(users)
			for i := 0; b.Loop(); i++ {
				table, _ = table.With(BatchOf(Entry{Key: Key{User: fmt.Sprint("new", i)}}))
				NewSet(table, table)
			}
		})
	}
}
