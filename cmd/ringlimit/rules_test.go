package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCheckDoesNotCountAGlobalDefaultAsAnotherPolicy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	const text = "rules: []\npolicies: {default: {global: true}, plan: {rules: []}}\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := run(&invocation{t.Context(), &out, &out}, []string{"rules", "check", path})
	if err != nil || !strings.HasSuffix(out.String(), "policies besides default: 1\n") {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
