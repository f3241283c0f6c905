package main

import (
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/tally"
)

func TestNamesStayTextInASpreadsheet(t *testing.T) {
	const marked = `=1+1|+49 30|-x|@SUM(A1)| =1|'a|007|12345678901234567890|1e5|1/2|2027-01-01|10:30|50%|TRUE|MARCH1|1-Sep|＝1`
	for name := range strings.SplitSeq(marked, "|") {
		if got := asText(tally.Name(name)); got != "'"+name {
			t.Errorf("%q became %q", name, got)
		}
	}
	for name, want := range map[tally.Name]string{
		"": "", "acme": "acme", "a@example.com": "a@example.com", "ip:192.0.2.7": "ip:192.0.2.7", "mark": "mark", "\t=1": `"\t=1"`,
	} {
		if got := asText(name); got != want {
			t.Errorf("%q became %q; want %q", name, got, want)
		}
	}
}
