package rules

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// script sends each line and expects the start of its reply.
func script(t *testing.T, client *redis.Client, steps ...[2]string) {
	t.Helper()
	for _, step := range steps {
		expect(t, client, step[0], step[1])
	}
}

func TestRulesDecide(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, from(sample))
	script(t, n.ClientFor(t), [][2]string{
		{"RATELIMIT carol search", "[1 100 99 0 10000 10000]"},
		{"RATELIMIT carol search GROUP premium", "[1 1000 "},
		{"RATELIMIT alice search GROUP free", "[1 1000 999 "},
		{"RATELIMIT alice login COST 5", "[1 5 0 0 60000 60000]"},
		{"RATELIMIT alice login", "[0 5 0 "},
		{"RATELIMIT.REFUND alice login COST 2", "[1 5 2 "},
		{"RATELIMIT alice login LIMIT 9 1d", "[1 9 8 "},
		{"RATELIMIT healthcheck login", "[1 -1 -1 0 0 0]"},
		{"RATELIMIT 007 export", "[0 0 0 -1 "},
		{"RATELIMIT {a}x search AND {a} login", "[1 5 4 "},

		{"RATELIMIT.RULE SET USER alice LIMIT 1 1h FOR 1h", "OK"},
		{"RATELIMIT alice search LIMIT 9 1d", "[1 1 0 "},
		{"RATELIMIT alice search LIMIT 9 1d", "[0 1 0 "},
		{"RATELIMIT bob search LIMIT 9 1d", "[1 9 8 "},
		{"RATELIMIT.RULE DEL USER alice OVERRIDE", "1"},
		{"RATELIMIT alice search LIMIT 9 1d", "[1 9 8 "},
		{"RATELIMIT.RULE DEL", "ERR the rules come from the file " + sample},
	}...)
}

func TestShadowCountsWhatItWouldDeny(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	client := n.ClientFor(t)
	expect(t, client, "RATELIMIT.RULE SET LIMIT 100 60s", "OK")
	expect(t, client, "RATELIMIT.RULE SET LIMIT 5 60s SHADOW", "OK")
	for range 20 {
		expect(t, client, "RATELIMIT u s", "[1 100 ")
	}
	script(t, client, [][2]string{
		{"RATELIMIT.PEEK u s", "[1 100 80 "},
		{"RATELIMIT u s LIMIT 9 1s", "[1 9 8 "},
		{"RATELIMIT.REFUND u s", "[1 100 81 "},
		{"RATELIMIT u s", "[1 100 80 "},
		{"RATELIMIT.RESET u s", "1"},
		{"RATELIMIT u s", "[1 100 99 "},
	}...)
	awaitInfo(t, n, "shadow_denied", "15")
}

func TestAdminPassword(t *testing.T) {
	t.Parallel()
	for _, password := range []string{"", "app"} {
		n := harness.NodeFor(t, harness.Options{Password: password, Args: []string{"--adminpass", "old", "--adminpass", "new"}})
		client := redis.NewClient(&redis.Options{Addr: n.Addr(), Password: password, PoolSize: 1})
		defer client.Close()
		script(t, client, [][2]string{
			{"RATELIMIT u s", "[1 100 99 "},
			{"RATELIMIT.RULE SET UNLIMITED", "NOPERM"},
			{"RATELIMIT.RULE SET UNLIMITED FOR 1h", "NOPERM"},
			{"RATELIMIT.RULE DEL", "NOPERM"},
			{"RATELIMIT.RULE UPLOAD id 0 x", "NOPERM"},
			{"RATELIMIT.GROUP ADD g u", "NOPERM"},
			{"RATELIMIT.GROUP REM g u", "NOPERM"},
			{"FLUSHALL", "NOPERM"},
			{"FLUSHDB", "NOPERM"},
			{"RATELIMIT.RULE LIST", "[]"},
			{"AUTH admin app", "WRONGPASS"},
			{"FLUSHALL", "NOPERM"},
			{"AUTH admin old", "OK"},
			{"RATELIMIT.RULE SET LIMIT 3 1h", "OK"},
			{"FLUSHALL", "OK"},
			{"RATELIMIT u s", "[1 3 2 "},
		}...)
		if password != "" {
			script(t, client, [2]string{"AUTH app", "OK"}, [2]string{"FLUSHALL", "NOPERM"})
		}
		file := writeFile(t, "rules: []")
		if out, err := runRules(t, "apply", file, "--addr", n.Addr(), "--password", password); err == nil {
			t.Errorf("apply worked without the admin password: %s", out)
		}
		mustRunRules(t, "apply", file, "--addr", n.Addr(), "--adminpass", "new")
	}
}
