// Command cluster runs three nodes in three zones on loopback until Ctrl-C. They keep nothing afterwards.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func main() {
	port := flag.Int("port", 7001, "client port of the first node; the others take the next two")
	regions := flag.Int("regions", 1, "how many such clusters to run, as regions that share a limit")
	flag.Parse()
	if err := run(*port, *regions); err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func run(port, regions int) error {
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	program, err := harness.Binary("ringlimit")
	if err != nil {
		return err
	}
	if regions != 1 {
		return runRegions(interrupted, program, port, regions)
	}
	cluster, err := harness.StartCluster(3, harness.Options{Port: port})
	if err != nil {
		return err
	}
	defer cluster.Close()

	printGuide(program, cluster.Nodes)
	for _, n := range cluster.Nodes {
		go func() {
			<-n.Done()
			if interrupted.Err() == nil {
				fmt.Printf("The node on port %d has ended. Its last log line:\n  %s\n", n.Port, lastLine(n.Log()))
			}
		}()
	}
	<-interrupted.Done()
	return nil
}

func printGuide(program string, nodes []*harness.Node) {
	fmt.Println("Three nodes are running:")
	for _, n := range nodes {
		fmt.Printf("  %s  zone %s  process %d  %s\n", n.Addr(), n.Zone, n.PID(), n.URL("/"))
	}
	fmt.Printf(`
In another terminal, count one user through two nodes:
  redis-cli -p %[1]d RATELIMIT alice search LIMIT 5 1h
  redis-cli -p %[2]d RATELIMIT alice search LIMIT 5 1h

Crash a node. The count goes on from where it was:
  kill -9 %[4]d
  redis-cli -p %[3]d RATELIMIT alice search LIMIT 5 1h
  %[5]s status --addr %[6]s

Ctrl-C stops the nodes and discards their counts.
`, nodes[0].Port, nodes[1].Port, nodes[2].Port, nodes[0].PID(), program, nodes[2].Addr())
}

func lastLine(log string) string {
	log = strings.TrimSpace(log)
	return log[strings.LastIndex(log, "\n")+1:]
}
