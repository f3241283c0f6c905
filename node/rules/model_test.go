package rules

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

var allKinds = []Kind{Enforced, Shadow, Override, Member, Definition, UserProfile, AccountProfile, StoredAttribute}

// model is the plainest statement of the rules.
type model map[Key]Entry

// attributes returns those of a call once it has its profiles.
func (m model) attributes(q Query) map[string]string {
	call := map[string]string{}
	for name, value := range q.All() {
		if _, stored := m[Key{Kind: StoredAttribute, Name: name}]; !stored {
			call[name] = string(value)
		}
	}
	own := m[Key{Kind: UserProfile, User: call["user"]}].Profile
	call["account"] = cmp.Or(own.Get("account"), call["account"], call["user"])
	maps.Insert(call, m[Key{Kind: AccountProfile, User: call["account"]}].Profile.All())
	maps.Insert(call, own.All())
	return call
}

// closeness says how closely a rule matches each attribute, or returns nil if it does not match.
func closeness(k Key, user string, call map[string]string) map[string]int {
	const exactly = 1000
	closest := map[string]int{}
	for name, want := range map[string]string{user: k.User, "group": k.Group, "service": k.Service} {
		if want != "" && want != call[name] {
			return nil
		} else if want != "" {
			closest[name] = exactly
		}
	}
	for name, want := range k.With.All() {
		switch prefix, isPrefix := strings.CutSuffix(want, "*"); {
		case !isPrefix && want == call[name]:
			closest[name] = exactly
		case isPrefix && call[name] != "" && strings.HasPrefix(call[name], prefix):
			closest[name] = max(closest[name], 1+len(prefix))
		default:
			return nil
		}
	}
	if address, _ := netip.ParseAddr(call["address"]); k.Address.IsValid() && !k.Address.Contains(address) {
		return nil
	}
	closest["address"] = 1 + k.Address.Bits()
	return closest
}

// best returns the rule of a kind that matches a call most closely in the order of the attributes, or nil.
func (m model) best(kind Kind, policy string, per attr.Per, call map[string]string) (winner *Entry) {
	user := "user"
	if per.Has("account") && !per.Has("user") {
		user = "account"
	}
	call = maps.Clone(call)
	call["group"] = cmp.Or(m[Key{Kind: Member, User: call[user]}].MemberOf, call["group"])
	inPer := slices.DeleteFunc(per.Names(), func(name string) bool { return name == "service" })
	slices.Reverse(inPer)
	order := slices.Concat([]string{"address", "user"}, inPer, []string{"service", "account", "model", "plan", "group"})
	var score []int
	for k, e := range m {
		if k.Kind != kind || k.Policy != policy {
			continue
		}
		closest := closeness(k, user, call)
		if closest == nil {
			continue
		}
		var own []int
		for _, name := range order {
			own = append(own, closest[name])
		}
		own = append(own, len(k.User)) // `user` beats the same in `with`
		if slices.Compare(own, score) > 0 {
			winner, score = &e, own
		}
	}
	return winner
}

func (m model) check(t *testing.T, set *Set, q Query) {
	t.Helper()
	call := m.attributes(q)
	set.Apply(&q)
	for _, name := range []string{"account", "model", "plan"} {
		if got := string(q.Get(name)); got != call[name] {
			t.Fatalf("%v has the %s %q", call, name, got)
		}
	}
	for _, policy := range []string{"", "a", "b"} {
		definition, defined := m[Key{Kind: Definition, Policy: policy}]
		if policy == "" {
			definition.Per, defined = attr.DefaultPer, true
		}
		p := set.Policy(policy)
		if defined != (p != nil) {
			t.Fatalf("policy %q is %v", policy, p)
		}
		if defined {
			m.checkWinners(t, p, definition.Per, q, call)
			checkMatchIsExplained(t, p, q)
		}
	}
}

func (m model) checkWinners(t *testing.T, p *Policy, per attr.Per, q Query, call map[string]string) {
	t.Helper()
	e := p.Explain(q)
	if e.BuiltIn {
		e.Rule = nil
	}
	if (per.Has("address") || per.Has("subnet")) && call["address"] == "" {
		m = nil // the policy skips the call
	}
	for kind, got := range map[Kind]*Entry{Enforced: e.Rule, Shadow: e.Shadow, Override: e.Override} {
		want := m.best(kind, p.Name, per, call)
		if kind == Shadow && want != nil && !m.wouldWin(*want, p.Name, per, call) {
			want = nil
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("per %s, %q gave %v; want %v", per, call, got, want)
		}
	}
}

// wouldWin reports whether a shadow rule would decide a call if it were enforced.
func (m model) wouldWin(shadow Entry, policy string, per attr.Per, call map[string]string) bool {
	m, shadow.Kind = maps.Clone(m), Enforced
	m[shadow.Key] = shadow
	return m.best(Enforced, policy, per, call).Key == shadow.Key
}

func checkMatchIsExplained(t *testing.T, p *Policy, q Query) {
	t.Helper()
	var got, want Match
	p.Lookup(&q, &got)
	e := p.Explain(q)
	if e.Rule != nil {
		want = Match{Limits: e.Rule.Limits, Found: true}
		want.Blocked = e.Rule.Address.IsValid() && slices.Equal(e.Rule.Limits, perSecond(0))
	}
	if e.Override != nil {
		want = Match{Limits: e.Override.Limits, Lifted: want.Limits, Found: true, Override: true}
	}
	if e.Shadow != nil {
		want.Shadow = e.Shadow.Limits
	}
	want.Reach, want.ShadowReach, want.pattern = got.Reach, got.ShadowReach, got.pattern // they have tests of their own
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("policy %s, %q gave %+v; want %+v", p, maps.Collect(q.All()), got, want)
	}
}

func TestTableMatchesModel(t *testing.T) {
	for seed := range uint64(24) {
		rng := rand.New(rand.NewPCG(seed, 0))
		table, m := new(Table), model{}
		for range 40 {
			var change Batch
			for range rng.IntN(12) {
				e := randomEntry(rng)
				if seed%3 == 0 {
					e.With = "" // leaves the policies their quickest way
				}
				if m[e.Key] = e; e.Deleted {
					delete(m, e.Key)
				}
				change.Add(e)
			}
			table, _ = table.With(must(ParseBatch(change)))
			set := NewSet(table, table)
			for range 10 {
				q := randomQuery(rng)
				if rng.IntN(2) == 0 {
					warm(set, &q)
				}
				m.check(t, set, q)
			}
		}
		if got, want := sorted(table.All(allKinds...)), sorted(maps.Values(m)); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: holds %v; want %v", seed, got, want)
		}
		if afresh := NewTable(table.Encode()); !reflect.DeepEqual(table.total, afresh.total) {
			t.Fatalf("seed %d: the summary is %+v; want %+v", seed, table.total, afresh.total)
		}
	}
}

func warm(s *Set, q *Query) {
	var w Warmer
	w.Add(s, q)
	w.Run()
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// randomName draws all values from one pool, so that a mix-up between attributes shows.
func randomName(rng *rand.Rand) string { return oneOf(rng, "a", "a", "ab", "a:b", "\x00", "a*") }

func randomAddress(rng *rand.Rand) netip.Addr {
	return netip.MustParseAddr(oneOf(rng, "10.0.0.1", "10.0.0.2", "10.1.0.1", "192.0.2.7", "2001:db8::1", "2001:db8:1::1", "a00:1::"))
}

func someOf(rng *rand.Rand, most int, names ...string) []string {
	rng.Shuffle(len(names), reflect.Swapper(names))
	return names[:rng.IntN(most+1)]
}

func randomRuleKey(rng *rand.Rand, kind Kind) Key {
	k := Key{Kind: kind, Policy: oneOf(rng, "", "a", "b"), Service: oneOf(rng, "", "", randomName(rng))}
	switch rng.IntN(6) {
	case 0:
		k.User = randomName(rng)
	case 1:
		k.Group = randomName(rng)
	case 2:
		k.Address, _ = randomAddress(rng).Prefix(oneOf(rng, 128, 64, 33, 32, 30, 8, 0))
	}
	for _, name := range someOf(rng, 2, "user", "account", "service", "group", "model", "plan") {
		_ = k.Match(name, oneOf(rng, randomName(rng), "*", "a*", "ab*", "a**")) // the caller validates the key
	}
	return k
}

func randomEntry(rng *rand.Rand) Entry {
	e := Entry{Key: Key{Kind: oneOf(rng, oneOf(rng, allKinds...), Enforced)}, Deleted: rng.IntN(3) == 0}
	switch e.Kind {
	case Member:
		e.User, e.MemberOf = randomName(rng), randomName(rng)
	case Definition:
		e.Policy = oneOf(rng, "a", "b")
		e.Per = must(attr.PerOf(someOf(rng, 3, "user", "account", "address", "subnet", "service", "group", "model", "plan")...))
	case UserProfile, AccountProfile:
		e.User = randomName(rng)
		for _, name := range someOf(rng, 2, "account", "model", "plan") {
			e.Profile = e.Profile.Put(name, randomName(rng))
		}
	case StoredAttribute:
		e.Name = oneOf(rng, "account", "plan")
	default:
		e.Key, e.Limits = randomRuleKey(rng, e.Kind), oneOf(rng, nil, perSecond(0), perSecond(rng.IntN(1000)), perSecond(rng.IntN(1000)))
	}
	if e.Validate() != nil || e.User != "" && e.With.Get("account") != "" && e.Policy != "" { // which Admit may refuse
		return randomEntry(rng)
	}
	return e
}

func randomQuery(rng *rand.Rand) (q Query) {
	for _, name := range append(someOf(rng, 4, "group", "account", "model", "plan"), "user", "service") {
		q.Put([]byte(name), []byte(randomName(rng)))
	}
	q.Address = oneOf(rng, netip.Addr{}, randomAddress(rng))
	return q
}
