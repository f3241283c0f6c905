package tally

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules"
)

const (
	// TopSeconds is how far Top looks back.
	TopSeconds = 60
	// MaxTop is the most rows that Top gives.
	MaxTop        = 1000
	rowsPerSecond = 256
	// MaxLogLines is the most pairs that the log can name in a second.
	MaxLogLines = rowsPerSecond
)

// Throttled is a pair that has been denied. Its limit and retry are those of the last denial.
type Throttled struct {
	User       Name   `json:"user"`
	Service    Name   `json:"service"`
	Denied     uint64 `json:"denied"`
	Limit      int64  `json:"limit"`
	WindowMs   int64  `json:"window_ms"`
	RetryMs    int64  `json:"retry_after_ms"`
	SecondsAgo int    `json:"seconds_ago"`
	Policy     string `json:"policy"`
	LimitText  string `json:"limit_text"`
}

func (w *watch) appendRows(rows []Throttled) []Throttled {
	if w == nil {
		return rows
	}
	w.each(func(e *entry) {
		names := Name(e.names)
		why := &e.denial
		rows = append(rows, Throttled{
			User: names[:e.userBytes], Service: names[e.userBytes:], Denied: e.count,
			Limit: why.Capacity, WindowMs: why.WindowMs, RetryMs: why.RetryMs,
			Policy:    cmp.Or(why.Policy, rules.DefaultPolicy),
			LimitText: strings.TrimSuffix(why.Limit.String(), "/"), // an INCREX may have no window
		})
	})
	return rows
}

func (s *sheet) watchOf(result Result) *watch {
	if result == ShadowDenied {
		return s.shadows
	}
	return &s.denials
}

// Top returns the n pairs denied most in the last TopSeconds, of one service or, if that is empty, of all.
func (t *Tally) Top(n int, service Name) []Throttled { return t.top(Denied, n, service) }

// TopShadow is Top for the calls that shadow rules would have denied.
func (t *Tally) TopShadow(n int, service Name) []Throttled { return t.top(ShadowDenied, n, service) }

func (t *Tally) top(result Result, n int, service Name) []Throttled {
	t.mu.Lock()
	var rows []Throttled
	t.eachSheet(func(s *sheet) { rows = s.watchOf(result).appendRows(rows) })
	for age := range min(t.ticks, TopSeconds) {
		for _, row := range t.seconds[(t.ticks-age)%TopSeconds][result] {
			row.SecondsAgo = age + 1
			rows = append(rows, row)
		}
	}
	t.mu.Unlock()
	return Merge(slices.DeleteFunc(rows, func(row Throttled) bool { return service != "" && row.Service != service }), n)
}

// Merge adds up the rows of each pair, and returns the n largest in order. It overwrites rows.
func Merge(rows []Throttled, n int) []Throttled {
	places, merged := make(map[[2]Name]int, len(rows)), rows[:0]
	for _, row := range rows {
		pair := [2]Name{row.User, row.Service}
		at, seen := places[pair]
		if !seen {
			places[pair], merged = len(merged), append(merged, row)
			continue
		}
		denied := merged[at].Denied + row.Denied
		if row.SecondsAgo < merged[at].SecondsAgo {
			merged[at] = row
		}
		merged[at].Denied = denied
	}
	slices.SortFunc(merged, func(a, b Throttled) int {
		if a.Denied != b.Denied {
			return cmp.Compare(b.Denied, a.Denied)
		}
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Service, b.Service))
	})
	return append([]Throttled{}, merged[:min(len(merged), n)]...)
}

// logThrottled gives each of the pairs denied most in a second a line, and the rest one line together.
func (t *Tally) logThrottled(rows []Throttled, denied uint64) {
	if t.logLines == 0 {
		return
	}
	for _, row := range rows[:min(len(rows), t.logLines)] {
		t.log.Info("throttled", "user", row.User, "service", row.Service, "limit", row.Limit,
			"window_ms", row.WindowMs, "retry_after_ms", row.RetryMs, "count", row.Denied, "policy", row.Policy, "limit_text", row.LimitText)
		denied -= row.Denied
	}
	if denied > 0 {
		t.log.Info("throttled others", "count", denied)
	}
}
