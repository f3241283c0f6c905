package main

import (
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/support"
)

func TestAUserIsNotClearedWhileALimitIsUnknown(t *testing.T) {
	for limit, want := range map[string]string{"": "alice may be blocked", "5/1m": "alice is not blocked"} {
		shown := report{User: "alice", Counts: []support.Count{{Kind: "window", WindowMs: 60_000, Used: 3, Limit: limit}}}
		if got := shown.String(); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
