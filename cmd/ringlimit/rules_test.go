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

func TestCheckNotesRulesThatOnlyTheAlphabetSeparates(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	const text = "rules: [{with: {plan: pro}, limits: 9/s}, {with: {model: big}, limits: 1/s}]\nprofiles: {users: {k: {plan: pro}}}"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := run(&invocation{t.Context(), &out, &out}, []string{"rules", "check", path})
	const want = "note: [rule with model=big] beats [rule with plan=pro] only by the alphabet"
	if err != nil || !strings.HasPrefix(out.String(), want) || !strings.HasSuffix(out.String(), "profiles: 1\n") {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestExplainTakesAttributesAndCosts(t *testing.T) {
	var out strings.Builder
	err := run(&invocation{t.Context(), &out, &out}, strings.Fields("rules explain key-1 chat --with model=small-1,a=b --with modl=x "+
		"--cost input=900 --cost outptu=5 --file ../../node/rules/rulefile/testdata/model-api.yaml"))
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"budget:cost 135 ", "project:count account acme, project web, model small-1,a=b ",
		"ignored attribute modl (no rule uses it), unit outptu (no rule uses it)",
	} {
		if err != nil || !strings.Contains(got, want) {
			t.Errorf("got %s, %v; want %s", out.String(), err, want)
		}
	}
}
