package client_test

import (
	"log"
	"os"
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
	limits = client.New(redis.NewClient(&redis.Options{Addr: listener.Addr().String()}), client.Config{Timeout: time.Minute})
	m.Run()
}
