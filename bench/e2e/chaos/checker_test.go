package chaos

import (
	"io"
	"strings"
	"testing"
	"time"
)

// The scenarios mean nothing unless the checker can tell a wrong history from a right one.
func TestChecker(t *testing.T) {
	hourly, brief := &user{"hourly", 2, time.Hour}, &user{"brief", 1, 2 * time.Second}
	during := func(second time.Duration) []span {
		return []span{{second * time.Second, second*time.Second + time.Millisecond}}
	}
	at := func(second time.Duration, u *user, o outcome, used int64) call {
		return call{span: during(second)[0], user: u, entry: "a", outcome: o, used: used}
	}
	first, broken := at(1, hourly, admitted, 1), at(1, hourly, unknown, 0)
	broken.err = io.EOF
	lost, doubled := []call{first, at(2, hourly, admitted, 1)}, []call{first, at(2, hourly, peeked, 2)}

	for name, tc := range map[string]struct {
		history
		want string
	}{
		"exact":              {history{calls: []call{first, at(2, hourly, admitted, 2), at(3, hourly, denied, 2)}}, ""},
		"lost":               {history{calls: lost}, "lost"},
		"lost in a crash":    {history{calls: lost, lossy: during(1)}, ""},
		"lost before it":     {history{calls: lost, lossy: during(2)}, "lost"},
		"doubled":            {history{calls: doubled}, "doubled"},
		"doubled in a crash": {history{calls: doubled, cuts: during(1)}, ""},
		"doubled at once":    {history{calls: doubled, silence: during(1)}, "doubled"},
		"denied too soon":    {history{calls: []call{first, at(2, hourly, denied, 1)}}, "below the limit"},
		"raced":              {history{calls: []call{first, first, first}}, "one window admitted 3"},
		"raced in a split":   {history{calls: []call{first, first, first}, splits: during(1)}, ""},
		"lost while cut off": {history{calls: lost, splits: during(2), cutOff: []string{"a"}}, ""},
		"lost beside a copy": {history{calls: lost, splits: during(2), cutOff: []string{"b"}}, "lost"},
		"lost in healing":    {history{calls: lost, splits: []span{{0, 1500 * time.Millisecond}}}, "went down"},
		"larger, not summed": {history{calls: []call{first, first, at(2, hourly, peeked, 1)}, splits: during(1)}, "lost"},
		"expired":            {history{calls: []call{at(1, brief, admitted, 1), at(4, brief, admitted, 1)}}, ""},
		"expired early":      {history{calls: []call{at(1, brief, admitted, 1), at(2, brief, admitted, 1)}}, "lost"},
		"expired late":       {history{calls: []call{at(1, brief, admitted, 1), at(4, brief, denied, 1)}}, "doubled"},
		"error":              {history{calls: []call{broken}, down: map[string][]span{"b": during(1)}}, "healthy node"},
		"error while down":   {history{calls: []call{broken}, down: map[string][]span{"a": during(1)}}, ""},
	} {
		got := strings.Join(tc.violations(), "\n")
		if (got == "") != (tc.want == "") || !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
