package admin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/limits"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/status"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const (
	topRows   = 12
	ruleLines = 200
)

// An api gives the status page its figures.
type api struct {
	node *node.Node

	mu        sync.Mutex // guards the rest
	listedSet *rules.Set
	listed    []rules.Entry
}

func (a *api) route(mux *http.ServeMux) {
	mux.HandleFunc("GET /api/overview", a.overview)
	mux.HandleFunc("GET /api/pair", a.pair)
}

func reply[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // it fails only if the browser has gone
}

type overview struct {
	status.Overview
	Self        string   `json:"self"`
	Second      int64    `json:"second"`      // the Unix time at which the history ends
	Millisecond int      `json:"millisecond"` // how far into the next second the answer was made
	Partitions  int      `json:"partitions"`
	Rules       ruleList `json:"rules"`
}

func (a *api) overview(w http.ResponseWriter, r *http.Request) {
	seconds, _ := strconv.Atoi(r.FormValue("seconds"))
	second := time.Now().Unix()
	all := a.node.Status.Overview(status.Question{Top: topRows, Seconds: seconds})
	reply(w, overview{all, a.node.Cluster.Name, second, time.Now().Nanosecond() / 1e6, ring.Partitions, a.rules()})
}

type ruleList struct {
	Source   string `json:"source"`
	Location string `json:"location"`
	BuiltIn  string `json:"built_in"`
	Total    int    `json:"total"`
	Members  int    `json:"members"`
	Lines    []rule `json:"lines"`
}

type rule struct {
	Kind    string     `json:"kind"`
	Policy  string     `json:"policy,omitempty"`
	Address string     `json:"address,omitempty"`
	User    tally.Name `json:"user"`
	Group   tally.Name `json:"group"`
	Service tally.Name `json:"service"`
	Limits  string     `json:"limits"`
	LeftMs  int64      `json:"left_ms,omitempty"` // of an override
}

func (a *api) describe(e *rules.Entry) rule {
	r := rule{
		Kind: e.Kind.String(), Policy: e.Policy, Address: rules.FormatRange(e.Address),
		User: tally.Name(e.User), Group: tally.Name(e.Group), Service: tally.Name(e.Service), Limits: e.Value(),
	}
	if e.Kind == rules.Override {
		r.LeftMs = e.UntilMs - a.node.Rules.NowMs()
	}
	return r
}

func (a *api) rules() ruleList {
	health := a.node.Rules.Health()
	list := ruleList{health.Source, health.Location, rules.Default.String(), health.Rules + health.Overrides, health.Members, []rule{}}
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
		a.listedSet, a.listed = set, slices.Concat(first(set.Overrides, rules.Override), first(set.Stored, rules.Enforced, rules.Shadow))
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

type pair struct {
	Rule    rule          `json:"rule"` // the one that holds unless the caller gives LIMIT or GROUP
	BuiltIn bool          `json:"built_in"`
	Group   tally.Name    `json:"group"`
	Limits  []shownLimit  `json:"limits"`
	Rings   []limits.Ring `json:"rings"`
	Owner   string        `json:"owner"`
}

type shownLimit struct {
	Max      int64  `json:"max"`
	WindowMs uint32 `json:"window_ms"`
}

func (a *api) pair(w http.ResponseWriter, r *http.Request) {
	user, service := string(tally.ParseName(r.FormValue("user"))), string(tally.ParseName(r.FormValue("service")))
	if err := cmp.Or(command.CheckName("user", []byte(user)), command.CheckName("service", []byte(service))); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	rings, err := limits.Inspect(a.node.Do, []byte(user), []byte(service))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	why := a.node.Rules.Set().Default().Explain(rules.Query{User: []byte(user), Service: []byte(service)})
	rule := why.Deciding()
	builtIn := why.BuiltIn && why.Override == nil
	p := pair{a.describe(rule), builtIn, tally.Name(why.Group), limitsOf(rule.Limits), rings, a.node.Cluster.Name}
	if peer, _ := a.node.Cluster.View().Route(ring.PartitionOf(ring.Slot([]byte(user)))); peer != nil {
		p.Owner = peer.Name
	}
	reply(w, p)
}

func limitsOf(limits []limit.Limit) []shownLimit {
	converted := make([]shownLimit, len(limits))
	for i, l := range limits {
		converted[i] = shownLimit{l.Max, l.WindowMs}
	}
	return converted
}
