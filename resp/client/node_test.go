package client_test

import (
	"log"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/replication"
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
	var addr string
	for range 50 { // the node's other ports lie at offsets from this one, and may be taken
		if addr, err = startNode(dir); err == nil {
			break
		}
	}
	if err != nil {
		log.Panic(err)
	}
	limits = client.New(redis.NewClient(&redis.Options{Addr: addr}), client.Config{Timeout: time.Minute})
	m.Run()
}

func startNode(dir string) (addr string, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	addr, quiet := listener.Addr().String(), slog.New(slog.DiscardHandler)
	if dir, err = os.MkdirTemp(dir, ""); err != nil {
		return "", err
	}
	n, err := node.New(node.Config{MaxMemory: 16 << 20, Log: quiet, Cluster: replication.Config{
		Name: "examples", Bind: "127.0.0.1", Addr: addr, ClientAddr: addr, Dir: dir,
	}})
	if err != nil {
		return "", err
	}
	resp.Serve(listener, resp.Config{Node: n, MaxClients: 100, Log: quiet})
	if err := n.Start(); err != nil {
		return "", err
	}
	return addr, nil
}
