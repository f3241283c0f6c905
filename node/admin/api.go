package admin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/status"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ring"
)

// maxOverviews is how many are made at once.
const maxOverviews = 16

// An api gives the status page its figures.
type api struct {
	node  *node.Node
	turns chan struct{} // for overviews, each of which can take megabytes on every node

	mu        sync.Mutex // guards the rest
	listedSet *rules.Set
	listings  map[ruleQuestion]listing
}

func (a *api) route(mux *http.ServeMux) {
	mux.HandleFunc("GET /api/overview", a.overview)
	mux.HandleFunc("GET /api/user", a.user)
}

func reply[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // it fails only if the browser has gone
}

type overview struct {
	status.Overview
	More         bool     `json:"more"` // throttled pairs than those in Top
	Self         string   `json:"self"`
	Region       string   `json:"region"`
	Second       int64    `json:"second"`        // the Unix time at which the history ends
	Millisecond  int      `json:"millisecond"`   // how far into the next second the answer was made
	WholeSeconds int64    `json:"whole_seconds"` // how many of the last seconds lack no node's figures
	Partitions   int      `json:"partitions"`
	Rules        ruleList `json:"rules"`
}

func (a *api) overview(w http.ResponseWriter, r *http.Request) {
	seconds, _ := strconv.Atoi(r.FormValue("seconds"))
	rows, _ := strconv.Atoi(r.FormValue("rows"))
	rows = min(max(rows, 1), tally.MaxTop)
	question := status.Question{Top: min(rows+1, tally.MaxTop), Seconds: seconds}
	filter := strings.ToLower(r.FormValue("filter"))
	if filter != "" {
		question.Top = tally.MaxTop
	}
	ruleRows, _ := strconv.Atoi(r.FormValue("rule_rows"))
	o := overview{
		Self: a.node.Cluster.Name, Region: a.node.Cluster.Region.Name, Second: time.Now().Unix(), Partitions: ring.Partitions,
		Rules: a.rules(ruleQuestion{strings.ToLower(r.FormValue("rule_filter")), min(max(ruleRows, 1), maxRuleRows)}),
	}
	a.turns <- struct{}{}
	o.Overview = a.node.Status.Overview(question)
	<-a.turns
	if a.refuseIfStopping(w) {
		return
	}
	o.Top = slices.DeleteFunc(o.Top, func(row tally.Throttled) bool {
		return !strings.Contains(strings.ToLower(row.User.String()+"\n"+row.Service.String()+"\n"+row.Policy), filter)
	})
	o.Top, o.More = o.Top[:min(rows, len(o.Top))], len(o.Top) > rows
	o.WholeSeconds = wholeSeconds(o.Nodes, a.node.Cluster.View().LastDeparture)
	o.Millisecond = time.Now().Nanosecond() / 1e6
	reply(w, o)
}

// refuseIfStopping comes after the work. A node that stops loses touch with its peers, and must not call them down.
func (a *api) refuseIfStopping(w http.ResponseWriter) bool {
	stopping := a.node.Support.Context.Err() != nil || a.node.Cluster.Status().Phase.String() == "leaving"
	if stopping {
		http.Error(w, "This node is stopping", http.StatusServiceUnavailable)
	}
	return stopping
}

// wholeSeconds ends where a node's figures are missing. Each keeps its own in memory, so they go when it stops.
func wholeSeconds(nodes []status.NodeOverview, lastDeparture time.Time) int64 {
	const (
		startTogetherSeconds = 5
		marginSeconds        = 2 // the newest second of the history began up to this long ago
	)
	whole := min(int64(time.Since(lastDeparture).Seconds()), tally.HistorySeconds+marginSeconds)
	var oldest int64
	for _, n := range nodes {
		oldest = max(oldest, n.Seconds)
	}
	for _, n := range nodes {
		if n.Phase == "lost" || n.Phase == "unreachable" || n.Seconds < oldest-startTogetherSeconds {
			whole = min(whole, n.Seconds) // since it started or was lost; 0 if it did not answer
		}
	}
	return max(whole-marginSeconds, 0)
}

// user gives the answer of RATELIMIT.USER SHOW.
func (a *api) user(w http.ResponseWriter, r *http.Request) {
	query, err := queryOf(r)
	if err != nil {
		http.Error(w, strings.TrimPrefix(err.Error(), "ERR "), http.StatusBadRequest)
		return
	}
	report, err := a.node.Support.Show(query)
	if a.refuseIfStopping(w) {
		return
	}
	if err != nil {
		http.Error(w, strings.TrimPrefix(err.Error(), "ERR "), http.StatusServiceUnavailable)
		return
	}
	reply(w, report)
}

func queryOf(r *http.Request) (q rules.Query, err error) {
	name := func(field string) []byte {
		value := []byte(tally.ParseName(r.FormValue(field)))
		if len(value) > 0 || field == "user" {
			err = cmp.Or(err, command.CheckName(field, value))
		}
		return value
	}
	q = rules.Query{Call: attr.Call{User: name("user"), Service: name("service"), Group: name("group"), Account: name("account")}}
	if address := []byte(strings.TrimSpace(r.FormValue("address"))); len(address) > 0 && err == nil {
		q.Address, err = attr.ParseAddress(address)
		err = command.BadValue("address", address, err)
	}
	for item := range strings.SplitSeq(r.FormValue("with"), ",") {
		if attribute, value, _ := strings.Cut(strings.TrimSpace(item), "="); attribute != "" && err == nil {
			err = q.Set([]byte(attribute), []byte(value))
		}
	}
	return q, err
}
