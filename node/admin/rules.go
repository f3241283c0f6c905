package admin

import (
	"cmp"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/tally"
)

const ruleLines = 200

type ruleList struct {
	Source   string   `json:"source"`
	Location string   `json:"location"`
	BuiltIn  string   `json:"built_in"`
	Total    int      `json:"total"`
	Members  int      `json:"members"`
	Lines    []rule   `json:"lines"`
	Policies []policy `json:"policies"`
}

type policy struct {
	Name string `json:"name"`
	Per  string `json:"per"`
}

type rule struct {
	Kind    string     `json:"kind"`
	Policy  string     `json:"policy"`
	Address string     `json:"address,omitempty"`
	User    tally.Name `json:"user"`
	Group   tally.Name `json:"group"`
	Service tally.Name `json:"service"`
	Limits  string     `json:"limits"`
	LeftMs  int64      `json:"left_ms,omitempty"` // of an override
}

func (a *api) describe(e *rules.Entry) rule {
	r := rule{
		Kind: e.Kind.String(), Policy: cmp.Or(e.Policy, rules.DefaultPolicy), Address: rules.FormatRange(e.Address),
		User: tally.Name(e.User), Group: tally.Name(e.Group), Service: tally.Name(e.Service), Limits: e.Value(),
	}
	if e.Kind == rules.Override {
		r.LeftMs = e.UntilMs - a.node.Rules.NowMs()
	}
	return r
}

func (a *api) rules() ruleList {
	health := a.node.Rules.Health()
	list := ruleList{
		Source: health.Source, Location: health.Location, BuiltIn: rules.Default.String(),
		Total: health.Rules + health.Overrides, Members: health.Members, Lines: []rule{},
	}
	for _, p := range a.node.Rules.Set().Policies() {
		list.Policies = append(list.Policies, policy{p.String(), p.Per.String()})
	}
	for _, e := range a.firstRules() {
		list.Lines = append(list.Lines, a.describe(&e))
	}
	return list
}

// firstRules returns overrides and then the most general rules. There may be a million, so it looks once for each change.
func (a *api) firstRules() []rules.Entry {
	a.mu.Lock()
	defer a.mu.Unlock()
	if set := a.node.Rules.Set(); set != a.listedSet {
		a.listedSet = set
		a.listed = slices.Concat(first(set.Overrides, rules.Override), first(set.Stored, rules.Enforced, rules.Shadow))
	}
	return a.listed
}

func first(table *rules.Table, kinds ...rules.Kind) (kept []rules.Entry) {
	for e := range table.All(kinds...) {
		if len(kept) == ruleLines && e.Compare(kept[ruleLines-1].Key) > 0 {
			continue
		}
		at, _ := slices.BinarySearchFunc(kept, e.Key, rules.Entry.Compare)
		kept = slices.Insert(kept[:min(len(kept), ruleLines-1)], at, e)
	}
	return kept
}
