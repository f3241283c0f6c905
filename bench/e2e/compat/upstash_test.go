package compat

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// The answers for analytics and deny lists are those that Redis gives to the same programs.
func TestUpstashPackagesOverHTTP(t *testing.T) {
	needJavaScript(t, "@upstash/ratelimit")
	nodes := harness.ClusterFor(t, 2, harness.Options{Password: "secret", Args: []string{"--http-api"}}).Nodes
	for i, c := range []struct{ program, want string }{
		{"algorithms", "true true false true true false true true false"},
		{"analytics", "3001 4 2 alice 2 3004 2"},
		{"denyLists", "denyList denyList 50001 true denyList 10.0.0.1 mallory"},
		{"commands", "k n"},
	} {
		t.Run(c.program, func(t *testing.T) {
			url := nodes[i%2].URL(fmt.Sprint("/redis/", i+1))
			cmd := exec.CommandContext(t.Context(), harness.Need(t, "node"), "testdata/heavy.js", c.program, url)
			cmd.Stderr, cmd.Env = t.Output(), append(os.Environ(), "TOKEN=secret")
			if got, err := cmd.Output(); strings.TrimSpace(string(got)) != c.want {
				t.Errorf("got %q and error %v, want %q", got, err, c.want)
			}
		})
	}
}
