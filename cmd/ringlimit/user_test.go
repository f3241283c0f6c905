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

func TestAWordWithASpaceStaysReadable(t *testing.T) {
	for word, want := range map[tally.Name]string{
		"علی\u200cرضا احمدی": "\"علی\u200cرضا احمدی\"",
		"山田\u3000太郎 様":       "\"山田\u3000太郎 様\"",
		`a "b" \`:            `"a \"b\" \\"`,
		"a \x1b":             `"a \x1b"`,
		"a \u200c":           `"a \u200c"`,
	} {
		if got := formatWord(word); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnAttributeNeedsItsValue(t *testing.T) {
	var out strings.Builder
	err := run(&invocation{t.Context(), &out, &out}, strings.Fields("user show alice --with model"))
	if err == nil || !strings.Contains(err.Error(), `"model" is not NAME=VALUE`) {
		t.Errorf("got %v", err)
	}
}

func TestUnblockSaysWhatLiftsTheRest(t *testing.T) {
	for want, count := range map[string]support.Count{
		"An override holds until":       {Source: support.FromOverride, RetryMs: 7_200_000},
		"An admin's --calendar forgets": {Kind: "calendar", Capacity: 5, Used: 5, RetryMs: -1, ResetMs: -1},
		"below the call's cost":         {Kind: "calendar", Capacity: 5, Used: 1, RetryMs: -1, ResetMs: 1000},
		"such as --group":               {Kind: "calendar", Capacity: 5, Used: 9, RetryMs: 1000, Unsure: true},
	} {
		counts := []support.Count{count}
		_, advice, _ := strings.Cut(unblocked{Blocking: counts}.String(), formatCounts(counts))
		if !strings.Contains(advice, want) || strings.Count(advice, "\n") != 1 {
			t.Errorf("got %q, want one line with %q", advice, want)
		}
	}
	if got := (unblocked{Withheld: &support.Withheld{Lifted: 2, Blocking: 1}}).String(); !strings.HasPrefix(got, "Lifted: 2. Still blocking: 1.") {
		t.Errorf("without the right read: %q", got)
	}
}

func TestABanShowsItsEnd(t *testing.T) {
	ban := support.Count{Call: support.NoCall, Source: support.FromOverride, Rule: "override user=k: 0/1s", LeftMs: 7_199_500}
	if got := formatCounts([]support.Count{ban}); !strings.HasSuffix(got, "override user=k: 0/1s, 2h left\n") {
		t.Errorf("got %q", got)
	}
}
