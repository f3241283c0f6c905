package main

import (
	"io"
	"strings"
	"testing"
)

func TestACredentialIsLimitedAsAsked(t *testing.T) {
	for _, c := range [][3]string{
		{"--services", "", "neither a name nor a prefix"},
		{"--policies", "", "a policy with no name"},
		{"--services", "search-*, images", `services: ["search-*","images"]}`},
		{"--policies", "a,b", `policies: ["a","b"]}`},
	} {
		var out strings.Builder
		if err := run(&invocation{t.Context(), &out, io.Discard}, []string{"credential", "app", "--can=decide,rules", c[0], c[1]}); err != nil {
			out.WriteString(err.Error())
		}
		if !strings.Contains(out.String(), c[2]) {
			t.Errorf("%s %q gave %s, want %s", c[0], c[1], &out, c[2])
		}
	}
}
