package admin

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/tally"
)

const (
	maxRuleRows = 1000
	// maxListings is how many answers are kept for the rules in force.
	maxListings = 16
	// profileSection is no policy's name.
	profileSection = " "
)

type ruleList struct {
	Source   string   `json:"source"`
	Location string   `json:"location"`
	Members  int      `json:"members"`
	Policies []policy `json:"policies"`
	Profiles section  `json:"profiles"`
}

type policy struct {
	Name   string   `json:"name"`
	Per    string   `json:"per"`
	Global bool     `json:"global"`
	Fair   string   `json:"fair"`
	Prices []string `json:"prices"`
	section
}

type section struct {
	Lines []rule `json:"lines"`
	More  int    `json:"more"`
}

type rule struct {
	Kind    string     `json:"kind"`
	Address string     `json:"address,omitempty"`
	Account tally.Name `json:"account,omitempty"`
	User    tally.Name `json:"user"`
	Group   tally.Name `json:"group"`
	Service tally.Name `json:"service"`
	With    string     `json:"with,omitempty"`
	Limits  string     `json:"limits"`            // with any weight; or a profile's attributes
	LeftMs  int64      `json:"left_ms,omitempty"` // of an override
}

// A ruleQuestion asks for the first rows of each section that hold a text in lower case.
type ruleQuestion struct {
	filter string
	rows   int
}

// A listing has the entries of each policy, and those of profileSection.
type listing map[string]*entries

type entries struct {
	first  []rules.Entry
	total  int
	prices []string
}

func (a *api) describe(e *rules.Entry) rule {
	r := rule{
		Kind: e.Kind.String(), Address: rules.FormatRange(e.Address), With: rules.FormatList(e.With),
		User: tally.Name(e.User), Group: tally.Name(e.Group), Service: tally.Name(e.Service), Limits: e.Value(),
	}
	switch e.Kind {
	case rules.Override:
		r.LeftMs = e.UntilMs - a.node.Rules.NowMs()
	case rules.AccountProfile:
		r.User, r.Account = "", r.User
	}
	return r
}

func (a *api) sectionOf(found *entries) section {
	s := section{Lines: []rule{}, More: found.total - len(found.first)}
	for _, e := range found.first {
		s.Lines = append(s.Lines, a.describe(&e))
	}
	return s
}

func (a *api) rules(q ruleQuestion) ruleList {
	health, set := a.node.Rules.Health(), a.node.Rules.Set()
	found := a.listing(set, q)
	list := ruleList{Source: health.Source, Location: health.Location, Members: health.Members, Profiles: a.sectionOf(found[profileSection])}
	for _, p := range set.Policies() {
		own := found[p.Name]
		list.Policies = append(list.Policies, policy{p.String(), p.Per.String(), p.Global, p.Fair, own.prices, a.sectionOf(own)})
	}
	if lines := &list.Policies[0].Lines; q.filter == "" && set.Default().Explain(rules.Query{}).BuiltIn {
		*lines = slices.Insert(*lines, 0, rule{Kind: "built-in", Limits: rules.Default.String()})
	}
	return list
}

// listing looks once for each change and question, as there may be a million rules.
func (a *api) listing(set *rules.Set, q ruleQuestion) listing {
	a.mu.Lock()
	defer a.mu.Unlock()
	if set != a.listedSet || len(a.listings) > maxListings {
		a.listedSet, a.listings = set, map[ruleQuestion]listing{}
	}
	if a.listings[q] == nil {
		a.listings[q] = list(set, q)
	}
	return a.listings[q]
}

func list(set *rules.Set, q ruleQuestion) listing {
	found := listing{profileSection: {}}
	for _, p := range set.Policies() {
		found[p.Name] = &entries{prices: []string{}}
	}
	stored := set.Stored.All(rules.Enforced, rules.Shadow, rules.Definition, rules.UserProfile, rules.AccountProfile)
	for _, some := range []iter.Seq[rules.Entry]{set.Overrides.All(rules.Override), stored} {
		for e := range some {
			own := found[e.Policy]
			if e.Kind == rules.UserProfile || e.Kind == rules.AccountProfile {
				own = found[profileSection]
			}
			switch {
			case own == nil: // an override may outlive its policy
			case e.Kind == rules.Definition:
				for _, row := range e.Prices {
					own.prices = append(own.prices, "price "+row.String())
				}
			case q.filter == "" || strings.Contains(strings.ToLower(e.String()+"\n"+e.User+"\n"+e.Group+"\n"+e.Service), q.filter):
				own.add(e, q.rows)
			}
		}
	}
	return found
}

// add keeps overrides and then the most general rules.
func (found *entries) add(e rules.Entry, rows int) {
	order := func(a, b rules.Entry) int {
		if isOverride := a.Kind == rules.Override; isOverride != (b.Kind == rules.Override) {
			return cmp.Compare(b.UntilMs, a.UntilMs) // which only an override has
		}
		return a.Compare(b.Key)
	}
	if found.total++; len(found.first) < rows || order(e, found.first[rows-1]) < 0 {
		at, _ := slices.BinarySearchFunc(found.first, e, order)
		found.first = slices.Insert(found.first[:min(len(found.first), rows-1)], at, e)
	}
}
