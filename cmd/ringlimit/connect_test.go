package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/resp"
)

func TestAFailedLoginNamesTheFlagAndNoPassword(t *testing.T) {
	users, err := auth.Open(auth.Config{Passwords: []string{"right"}})
	if err != nil {
		t.Fatal(err)
	}
	n, listener := nodetest.StartWith(t, func(*node.Config) {})
	defer resp.Serve(listener, resp.Config{Node: n, Users: users, MaxClients: 10, Log: n.Config.Log}).Shutdown(time.Second)
	addr := listener.Addr().String()
	for flags, want := range map[string]string{
		addr:                              "Give --password",
		addr + " --password hunter2":      "with its --username",
		"redis://support:hunter2@" + addr: "not a URL",
	} {
		err := run(&invocation{t.Context(), io.Discard, io.Discard}, strings.Fields("status --addr "+flags))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", flags, err, want)
		}
	}
}
