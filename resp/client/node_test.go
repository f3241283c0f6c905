package client_test

import (
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/resp"
	"github.com/ringlimit/ringlimit/resp/client"
)

// limits is the examples' client, of a node in this process.
var limits *client.Client

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "ringlimit-examples")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	n, listener, err := nodetest.Open(dir)
	if err != nil {
		log.Panic(err)
	}
	resp.Serve(listener, resp.Config{Node: n, MaxClients: 100, Log: n.Config.Log})
	nodetest.Call(n, "RATELIMIT.UNIT ADD input output")
	for _, command := range []string{
		"RATELIMIT.POLICY SET capacity PER service", "RATELIMIT.RULE SET POLICY capacity SERVICE render LIMIT 500/1m",
		"RATELIMIT.POLICY SET plan PER account", "RATELIMIT.RULE SET POLICY plan USER acme SERVICE render LIMIT 1000/calendar~month",
		"RATELIMIT.POLICY SET tokens PER account,model", "RATELIMIT.RULE SET POLICY tokens SERVICE chat LIMIT 50k~output/1m",
	} {
		if reply := nodetest.Call(n, command); reply != "OK" {
			log.Panic(reply)
		}
	}
	limits = client.New(redis.NewClient(&redis.Options{Addr: listener.Addr().String()}), client.Config{Timeout: time.Minute})
	m.Run()
}

// The manual's first block is a whole program, which bench/e2e/gateway builds.
func TestTheManualShowsTheExamples(t *testing.T) {
	read := func(file string) string {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Join(strings.Fields(string(text)), " ")
	}
	examples := read("example_test.go")
	for _, block := range strings.Split(read("../../docs/client.md"), "```go")[2:] {
		if code, _, _ := strings.Cut(block, "```"); !strings.Contains(examples, code) {
			t.Errorf("no example has%s", code)
		}
	}
}
