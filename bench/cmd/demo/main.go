// Command demo runs a cluster, a gateway, an application and its traffic on loopback until Ctrl-C.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/ringlimit/ringlimit/bench/cmd/demo/stage"
	"github.com/ringlimit/ringlimit/bench/harness"
)

func main() {
	var ports stage.Ports
	parsed := kong.Parse(&ports, kong.Description("Run a cluster, a gateway, an application and its traffic."))
	parsed.FatalIfErrorf(run(ports))
}

func run(ports stage.Ports) error {
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	program, err := harness.Binary("ringlimit")
	if err != nil {
		return err
	}
	s, err := stage.Start(ports)
	if err != nil {
		return err
	}
	defer s.Close()

	first, last := s.Cluster.Nodes[0], s.Cluster.Nodes[2]
	fmt.Printf(`Three nodes, a gateway and a sample application are running, with traffic.

  Status page: %[1]s

In another terminal:
  curl -i http://%[2]s/login -H 'X-User: you'
      The sixth call in a minute gets 429.
  %[3]s top --addr %[4]s
      Who is being throttled.
  redis-cli -p %[5]d RATELIMIT.RULE SET USER scraper LIMIT 0 1s FOR 1m
      Block a user for a minute.
  kill -9 %[6]d
      Crash the node in zone c. The traffic goes on.

Ctrl-C stops everything and keeps nothing.
`, first.URL("/"), s.GatewayAddr, program, first.Addr(), first.Port, last.PID())
	<-interrupted.Done()
	return nil
}
