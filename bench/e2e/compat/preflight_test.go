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
		wantPreflight(t, url, true, "Keys sampled: 1", "6379/0 for the clients of database 0", "Nothing was found")
	}

	w.do("EVAL", "return redis.call('xadd', KEYS[1], '*', 'hit', 1)", "1", "log")
	w.want("SELECT 3", "+OK")
	w.want("SET page "+strings.Repeat("v", 4<<20+1), "+OK")
	w.do("EVAL", "for i = 0, 200000 do redis.call('rpush', KEYS[1], i) end", "1", "queue")
	wantPreflight(t, url, false, "XADD (calls: 1)", "of type stream", "1 of 4 sampled keys hold over 4194304 bytes",
		"1 of 4 sampled keys hold over 200000 members", "database 3 (keys: 2)", "never expire", "scripts are in use")

	w.want("CONFIG SET requirepass secret", "+OK")
	wantPreflight(t, url, false, "NOAUTH")
	wantPreflight(t, "redis://:secret@"+server.Addr(), false, "XADD")
	if output := wantPreflight(t, "redis://:secret@"+server.Addr()+"x", false, "malformed"); strings.Contains(output, "secret") {
		t.Errorf("preflight showed the password: %s", output)
	}
}

func TestPreflightGivesNoSilentAllClear(t *testing.T) {
	const sampling, oneSlot, twoSlots = "CONFIG SET cluster-compatibility-sample-ratio 100", "EVAL return 1 a", "EVAL return 2 a b"
	for name, c := range map[string]struct {
		commands []string
		pass     bool
		says     []string
	}{
		"an idle server":    {nil, true, []string{"no key was sampled"}},
		"an empty database": {[]string{"SELECT 1", "GET a"}, true, []string{"SELECT (calls: 1)", "6379/1 for the clients of database 1"}},
		"sampling is off":   {[]string{twoSlots}, true, []string{sampling, "6379/1 for the clients of database 0"}},
		"one slot":          {[]string{sampling, oneSlot}, true, []string{"cluster_incompatible_ops is 0", "6379/0 for"}},
		"two slots":         {[]string{sampling, twoSlots}, false, []string{"cluster_incompatible_ops counts 1", "6379/1 for"}},
		"database 1 is taken": {
			[]string{sampling, "SET a 1", twoSlots, "SELECT 1", "SET a 1"}, true,
			[]string{"also counts SELECT", "6379/2 for the clients of database 0", "6379/1 for the clients of database 1"},
		},
		"database 16":  {[]string{"SELECT 16", "SET a 1"}, false, []string{"ringlimit has 0 to 15", "6379/1 for the clients of database 16"}},
		"a named user": {[]string{"ACL SETUSER app on nopass +@all ~*", "AUTH app x", "GET a"}, true, []string{`log in as "app"`, "--users"}},
		"pub/sub":      {[]string{"SUBSCRIBE news"}, false, []string{"SUBSCRIBE (calls: 1)"}},
		".NET":         {[]string{"SUBSCRIBE __Booksleeve_MasterChanged"}, true, []string{"StackExchange.Redis is connected"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.RedisFor(t, "redis-server", harness.Options{Args: []string{"--databases", "17"}})
			w := dial(t, server.Addr(), "2")
			for _, command := range c.commands {
				if reply := w.do(strings.Fields(command)...); reply[0] == '-' {
					t.Fatalf("%s: %s", command, reply)
				}
			}
			if output := wantPreflight(t, "redis://"+server.Addr(), c.pass, c.says...); strings.Contains(output, "Nothing was found") {
				t.Errorf("preflight gave an all-clear:\n%s", output)
			}
		})
	}
}

func TestPreflightRefusesAReplica(t *testing.T) {
	master, replica := harness.RedisFor(t, "redis-server", harness.Options{}), harness.RedisFor(t, "redis-server", harness.Options{})
	dial(t, replica.Addr(), "2").want("REPLICAOF "+master.Host+" "+strconv.Itoa(master.Port), "+OK")
	wantPreflight(t, "redis://"+replica.Addr(), false, "give its master, "+master.Addr())
}

func TestPreflightVisitsEveryMaster(t *testing.T) {
	t.Parallel()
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
		return errors.Join(servers[0].ClientFor(t).Incr(t.Context(), "b").Err(), servers[1].ClientFor(t).PFAdd(t.Context(), "a", 1).Err())
	}))
	wantPreflight(t, "redis://"+servers[0].Addr(), false, "Servers: 2", "Keys sampled: 2", "PFADD")
}
