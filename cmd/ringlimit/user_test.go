package main

import (
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/support"
	"github.com/ringlimit/ringlimit/node/tally"
)

func TestAVerdictComesWithItsCall(t *testing.T) {
	plan := support.Whose{Policy: "plan", Per: "account", Subject: "acme"}
	words := []tally.Name{"key 1", "llm", "ACCOUNT", "acme"}
	for want, shown := range map[string]report{
		"u has no denied call on record.\n\nNEXT": {Counts: []support.Count{{Call: support.NoCall, Kind: "window", WindowMs: 60_000}}},
		"u is not blocked.\n":                     {Calls: []support.Call{{Words: words}}},
		`u is blocked.

RATELIMIT "key 1" llm ACCOUNT acme
  denied 2m ago by the policy plan, per account: acme
  now blocked by 2 concurrent; next call when a call ends
`: {
			Blocked: true, Calls: []support.Call{{Words: words, Blocked: true, Denied: &support.Denial{AgoMs: 120_000, Whose: plan}}},
			Counts: []support.Count{{Whose: plan, Kind: "concurrent", Limit: "2 concurrent", Capacity: 2, Blocked: true, RetryMs: 1000}},
		},
	} {
		if shown.User = "u"; !strings.HasPrefix(shown.String(), want) {
			t.Errorf("got %q, want %q", shown, want)
		}
	}
}
