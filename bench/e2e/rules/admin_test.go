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
