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

func TestUnblockSaysWhatEndsABan(t *testing.T) {
	got := unblocked{Blocking: []support.Count{{Limit: "0/1s", Source: support.FromOverride, Blocked: true, RetryMs: 7_200_000}}}.String()
	if want := "\nAn override holds until it ends or is deleted.\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got %q, want it to end in %q", got, want)
	}
}

func TestAnAttributeNeedsItsValue(t *testing.T) {
	var out strings.Builder
	err := run(&invocation{t.Context(), &out, &out}, strings.Fields("user show alice --with model"))
	if err == nil || !strings.Contains(err.Error(), `"model" is not NAME=VALUE`) {
		t.Errorf("got %v", err)
	}
}
