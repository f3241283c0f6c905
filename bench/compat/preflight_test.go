package compat

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func wantPreflight(t *testing.T, url string, pass bool, parts ...string) string {
	t.Helper()
	output, err := exec.Command(harness.BinaryFor(t, "ringlimit"), "preflight", url).CombinedOutput()
	if (err == nil) != pass {
		t.Errorf("preflight ended with %v:\n%s", err, output)
	}
	for _, part := range parts {
		if !strings.Contains(string(output), part) {
			t.Errorf("preflight did not say %q:\n%s", part, output)
		}
	}
	return string(output)
}

func TestPreflight(t *testing.T) {
	server := harness.RedisFor(t, "redis-server", harness.Options{})
	url, w := "redis://"+server.Addr(), dial(t, server.Addr(), "2")
	w.want("INCR counter", ":1")
	w.want("EXPIRE counter 1000", ":1")
	w.want("SLOWLOG RESET", "+OK")
	for range 2 { // the second run sees the commands of the first
		wantPreflight(t, url, true, "Keys sampled: 1", "Nothing was found")
	}

	w.do("EVAL", "return redis.call('zadd', KEYS[1], 1, 'hit')", "1", "log")
	w.want("SET page "+strings.Repeat("v", 2000), "+OK")
	w.want("SELECT 3", "+OK")
	w.want("SET elsewhere 1", "+OK")
	wantPreflight(t, url, false, "ZADD (calls: 1)", "of type zset", "1 of 3 sampled keys hold over 1024 bytes", "db3", "never expire", "scripts are in use")

	w.want("CONFIG SET requirepass secret", "+OK")
	wantPreflight(t, url, false, "NOAUTH")
	wantPreflight(t, "redis://:secret@"+server.Addr(), false, "ZADD")
	if output := wantPreflight(t, "redis://:secret@"+server.Addr()+"x", false, "malformed"); strings.Contains(output, "secret") {
		t.Errorf("preflight showed the password: %s", output)
	}
}

func TestPreflightRefusesAReplica(t *testing.T) {
	master, replica := harness.RedisFor(t, "redis-server", harness.Options{}), harness.RedisFor(t, "redis-server", harness.Options{})
	dial(t, replica.Addr(), "2").want("REPLICAOF "+master.Host+" "+strconv.Itoa(master.Port), "+OK")
	wantPreflight(t, "redis://"+replica.Addr(), false, "give its master, "+master.Addr())
}

func TestPreflightVisitsEveryMaster(t *testing.T) {
	var servers []*harness.Server
	for _, slots := range []string{"0 8191", "8192 16383"} {
		bus := harness.PortFor(t)
		s := harness.RedisFor(t, "redis-server", harness.Options{Args: []string{"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus)}})
		dial(t, s.Addr(), "2").want("CLUSTER ADDSLOTSRANGE "+slots, "+OK")
		if servers = append(servers, s); len(servers) == 2 {
			dial(t, servers[0].Addr(), "2").want("CLUSTER MEET "+s.Host+" "+strconv.Itoa(s.Port)+" "+strconv.Itoa(bus), "+OK")
		}
	}
	harness.Check(t, harness.Eventually(func() error {
		// These keys are in the first and the second half of the slots.
		return errors.Join(servers[0].ClientFor(t).Incr(t.Context(), "b").Err(), servers[1].ClientFor(t).LPush(t.Context(), "a", 1).Err())
	}))
	wantPreflight(t, "redis://"+servers[0].Addr(), false, "Servers: 2", "LPUSH", "of type list")
}
