package gateway

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// issue appends a credential to a users file as the manual does, and returns its password.
func issue(t *testing.T, path, args string) string {
	file, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	harness.Check(t, err)
	defer file.Close()
	var said bytes.Buffer
	cmd := exec.Command(harness.BinaryFor(t, "ringlimit"), strings.Fields("credential "+args)...)
	cmd.Stdout, cmd.Stderr = file, &said
	harness.Check(t, cmd.Run())
	words := strings.Fields(said.String())
	return words[len(words)-1]
}

func TestEveryProgramTakesANamedCredential(t *testing.T) {
	t.Parallel()
	users := writeFile(t, "users.yaml", "users:\n")
	passwords := map[string]string{
		"edge":    issue(t, users, "edge --services web*"),
		"support": issue(t, users, "support --can read,unblock"),
		"deploy":  issue(t, users, "deploy --can rules"),
	}
	node := harness.NodeFor(t, harness.Options{Password: "for the harness", Args: []string{"--users", users}})
	run := func(name, args, want string) {
		t.Helper()
		words := append(strings.Fields(args), "--addr", node.Addr(), "--username", name, "--password", passwords[name])
		if out, _ := exec.Command(harness.BinaryFor(t, "ringlimit"), words...).CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("%s as %s printed %s, want %s", args, name, out, want)
		}
	}
	rules := writeFile(t, "rules.yaml", "rules: [{limits: [2/1h]}]")
	run("support", "rules apply "+rules, "lacks the right rules")
	run("deploy", "rules apply "+rules, "2/1h")
	run("deploy", "status", "lacks the right read")

	upstream, routes := startApp(t, nil).URL, writeFile(t, "routes.yaml", "routes: [{service: web}]")
	for _, store := range [][]string{
		{"redis://edge:" + passwords["edge"] + "@" + node.Addr()},
		{node.Addr(), "--redis-cluster", "--redis-username", "edge", "--redis-password", passwords["edge"]},
	} {
		g := startGateway(t, store[0], append(store[1:], "--upstream", upstream, "--config", routes)...)
		equal(t, "passed", passes(t, 3, g.addr, "/"), 2)
		run("support", "user unblock ip:127.0.0.1", "2/1h")
	}

	page := strings.TrimPrefix(node.URL(""), "http://")
	for name, want := range map[string]int{"support": http.StatusOK, "edge": http.StatusUnauthorized} {
		header := "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+passwords[name]))
		equal(t, "the status page for "+name, get(t, page, "/api/overview", "Authorization: "+header).status, want)
	}
}
