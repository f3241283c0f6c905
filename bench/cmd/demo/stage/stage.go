// Package stage is the demo: three nodes in three zones with the sample rules, a gateway, an application behind
// it, and users of that application.
package stage

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const routes = `routes:
  - {path: /login, service: login}
  - {path: /search, service: search}
  - {path: /export, service: export}
  - {path: /checkout, service: checkout}
  - {path: /llm, service: llm, cost: 20}
  - {path: /render, service: render}
  - {path: /, service: catalog}
`

// Ports say where the demo listens. The defaults are those of deploy/prometheus/prometheus.yml.
type Ports struct {
	Port         int `default:"7001" help:"Client port of the first node; the others take the next two. 0 picks free ones."`
	Gateway      int `default:"8080" help:"Port of the gateway."`
	GatewayAdmin int `default:"9080" help:"Port of the gateway's metrics."`
}

// A Stage is a running demo.
type Stage struct {
	Cluster                       *harness.Cluster
	GatewayAddr, GatewayAdminAddr string

	app     *httptest.Server
	gateway *harness.Process
	stop    context.CancelFunc
	traffic sync.WaitGroup
}

// Start returns once the traffic has begun.
func Start(ports Ports) (*Stage, error) {
	ctx, stop := context.WithCancel(context.Background())
	s := &Stage{
		Cluster:     harness.NewCluster(harness.Options{Port: ports.Port, Args: []string{"--maxmemory", "128mb"}}),
		GatewayAddr: harness.Loopback(ports.Gateway), GatewayAdminAddr: harness.Loopback(ports.GatewayAdmin),
		app: httptest.NewServer(http.HandlerFunc(greet)), stop: stop,
	}
	for _, step := range []func() error{s.startNodes, s.applyRules, s.startGateway} {
		if err := step(); err != nil {
			s.Close()
			return nil, err
		}
	}
	s.traffic.Go(func() { drive(ctx, "http://"+s.GatewayAddr) })
	return s, nil
}

func greet(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	fmt.Fprintf(w, "The sample application served %s.\n", r.URL.Path)
}

func (s *Stage) startNodes() error {
	for range 3 {
		n, err := s.Cluster.Add()
		if err != nil {
			return err
		}
		n.Name = "node-" + n.Zone
		if err := n.Start(); err != nil {
			return err
		}
	}
	return s.Cluster.WaitSettled()
}

func (s *Stage) applyRules() error {
	root, err := harness.Root()
	if err != nil {
		return err
	}
	program, err := harness.Binary("ringlimit")
	if err != nil {
		return err
	}
	file := filepath.Join(root, "deploy", "rules.yaml")
	out, err := exec.Command(program, "rules", "apply", file, "--addr", s.Cluster.Nodes[0].Addr()).CombinedOutput()
	if err != nil {
		return fmt.Errorf("applying the sample rules: %w\n%s", err, out)
	}
	return nil
}

// startGateway turns the denial cache off, so that the status page shows every denial.
func (s *Stage) startGateway() error {
	program, err := harness.Binary("ringlimit-gateway")
	if err != nil {
		return err
	}
	file := filepath.Join(s.Cluster.Nodes[0].Dir, "routes.yaml")
	if err := os.WriteFile(file, []byte(routes), 0o600); err != nil {
		return err
	}
	s.gateway, err = harness.Start(harness.Command{Args: []string{
		program, "--listen", s.GatewayAddr, "--admin-listen", s.GatewayAdminAddr, "--upstream", s.app.URL, "--config", file,
		"--redis", strings.Join(s.Cluster.Addrs(), ","), "--trusted-proxies", "127.0.0.1/32", "--user-header", userHeader, "--denial-cache", "0s",
	}})
	if err != nil {
		return err
	}
	// Its own word, as another program may be what answers on the port.
	return s.gateway.WaitLog(`"msg":"ready"`)
}

// Close stops everything and removes its files.
func (s *Stage) Close() {
	s.stop()
	s.traffic.Wait()
	if s.gateway != nil {
		s.gateway.Kill()
	}
	s.app.Close()
	s.Cluster.Close()
}
