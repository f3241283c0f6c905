package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const (
	maxRegions = 9
	// regionPorts is how far apart the ports of two regions are.
	regionPorts = 10
	globalRules = "rules: [{limits: [5/1h]}]\npolicies: {default: {global: true}}\n"
)

func runRegions(interrupted context.Context, program string, port, regions int) error {
	if regions < 1 || regions > maxRegions {
		return fmt.Errorf("--regions must be from 1 to %d", maxRegions)
	}
	dir, err := os.MkdirTemp("", "ringlimit-regions")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	rules := filepath.Join(dir, "rules.yaml")
	if err := os.WriteFile(rules, []byte(globalRules), 0o600); err != nil {
		return err
	}
	for i := range regions {
		args := []string{"--rules", rules, "--region", fmt.Sprint("r", i+1), "--region-secret", "for this trial only"}
		for j := range regions {
			if j != i {
				args = append(args, "--peer-region", fmt.Sprintf("r%d=%s", j+1, harness.Loopback(port+j*regionPorts)))
			}
		}
		cluster, err := harness.StartCluster(3, harness.Options{Port: port + i*regionPorts, Args: args})
		if err != nil {
			return err
		}
		defer cluster.Close()
		fmt.Printf("The region r%d is running: %v\n", i+1, cluster.Addrs())
	}
	fmt.Printf(`
Each user has 5 calls an hour in all regions together, by the rules in %s. In another terminal:
  redis-cli -p %d RATELIMIT alice search
  redis-cli -p %d RATELIMIT alice search
  %s status --addr %s

Ctrl-C stops the nodes and discards their counts.
`, rules, port, port+regionPorts, program, harness.Loopback(port))
	<-interrupted.Done()
	return nil
}
