package clients

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// sampleUsers is enough for each of three nodes to hold some. In a call, # stands for each one's number.
const sampleUsers = 20

// callForUsers makes a call for each user, or once, and passes on the number and the reply.
func callForUsers(t *testing.T, n *harness.Node, call string, got func(number, reply string)) {
	client := n.ClientFor(t)
	for i := range sampleUsers {
		var args []any
		for word := range strings.FieldsSeq(call) {
			args = append(args, strings.ReplaceAll(word, "#", strconv.Itoa(i)))
		}
		reply, err := client.Do(t.Context(), args...).Result()
		if err != nil {
			t.Fatalf("%v: %v", args, err)
		}
		got(strconv.Itoa(i), fmt.Sprint(reply))
		if !strings.Contains(call, "#") {
			return
		}
	}
}

func callAll(t *testing.T, n *harness.Node, calls ...string) {
	for _, call := range calls {
		callForUsers(t, n, call, func(_, _ string) {})
	}
}

// wantReplies checks how the reply to each call starts. In that, … stands for any text.
func wantReplies(t *testing.T, n *harness.Node, callsAndStarts ...[2]string) {
	t.Helper()
	for _, read := range callsAndStarts {
		callForUsers(t, n, read[0], func(number, reply string) {
			want := strings.ReplaceAll(read[1], "#", number)
			if !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*")).MatchString(reply) {
				t.Fatalf("%s, for %s: got %s, want %s", read[0], number, reply, want)
			}
		})
	}
}

// mustOperate returns the output of a subcommand that must succeed.
func mustOperate(t *testing.T, n *harness.Node, args ...string) string {
	t.Helper()
	out, err := n.Operate(args...)
	harness.Check(t, err)
	return out.Stdout + out.Stderr
}
