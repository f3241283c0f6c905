package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/cmd/demo/stage"
	"github.com/ringlimit/ringlimit/bench/harness"
)

func deployed(t *testing.T, path string) string {
	root, err := harness.Root()
	harness.Check(t, err)
	return filepath.Join(root, "deploy", path)
}

func readDeployed(t *testing.T, path string) string {
	text, err := os.ReadFile(deployed(t, path))
	harness.Check(t, err)
	return string(text)
}

func TestPromtoolAcceptsTheFiles(t *testing.T) {
	for file, args := range map[string][]string{"prometheus.yml": {"check", "config"}, "alerts_test.yml": {"test", "rules"}} {
		if out, err := exec.Command(harness.Need(t, "promtool"), append(args, deployed(t, "prometheus/"+file))...).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", file, err, out)
		}
	}
	tests := readDeployed(t, "prometheus/alerts_test.yml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readDeployed(t, "prometheus/alerts.yml"), -1) {
		if !strings.Contains(tests, `"`+alert[1]+`"`) {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

func startDemo(t *testing.T) *stage.Stage {
	s, err := stage.Start(stage.Ports{Gateway: harness.PortFor(t), GatewayAdmin: harness.PortFor(t)})
	harness.Check(t, err)
	t.Cleanup(s.Close)
	return s
}

// A prometheus is the address of a running one.
type prometheus string

// startPrometheus runs the shipped files, with the demo's ports and a minute shortened to a second.
func startPrometheus(t *testing.T, s *stage.Stage) prometheus {
	changes := []string{"127.0.0.1:9080", s.GatewayAdminAddr, "interval: 15s", "interval: 250ms", "for: 1m", "for: 1s"}
	for i, n := range s.Cluster.Nodes {
		changes = append(changes, harness.Loopback(7001+i+harness.HTTPOffset), harness.Loopback(n.Port+harness.HTTPOffset))
	}
	dir, addr := t.TempDir(), harness.Loopback(harness.PortFor(t))
	for _, file := range []string{"prometheus.yml", "alerts.yml"} {
		harness.Check(t, os.WriteFile(filepath.Join(dir, file), []byte(strings.NewReplacer(changes...).Replace(readDeployed(t, "prometheus/"+file))), 0o600))
	}
	harness.ProcessFor(t, harness.Command{Args: []string{
		harness.Need(t, "prometheus"), "--config.file", filepath.Join(dir, "prometheus.yml"), "--storage.tsdb.path", dir, "--web.listen-address", addr,
	}})
	return prometheus(addr)
}

// await waits until a query returns a number.
func (p prometheus) await(t *testing.T, query string) {
	t.Helper()
	harness.Check(t, harness.Eventually(func() error {
		_, body, err := fetch(new(http.Transport), "http://"+string(p)+"/api/v1/query?query="+url.QueryEscape(query))
		if !strings.Contains(body, `"value":`) || strings.Contains(body, `"NaN"`) {
			return errors.Join(fmt.Errorf("%s gave %s", query, body), err)
		}
		return nil
	}))
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Check(t, json.Unmarshal([]byte(readDeployed(t, "grafana/ringlimit.json")), &dashboard))
	variables := strings.NewReplacer("$job", "ringlimit", "$gateway", "ringlimit-gateway", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}

const regionProblem = "ringlimit_region_problem"

func TestARegionOutOfReachSetsTheSeriesOfItsAlert(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{
		Args: []string{"--region", "eu", "--peer-region", "us=" + harness.Loopback(harness.PortFor(t)), "--region-secret", "shared"},
	})
	awaitMetric(t, n, regionProblem+`{peer_region="us"} 1`)
}

func TestPrometheusScrapesTheDemo(t *testing.T) {
	harness.Need(t, "prometheus")
	s := startDemo(t)
	p := startPrometheus(t, s)
	p.await(t, `sum(up) == 4 and sum(ringlimit_ready) == 3`)

	// A healthy cluster gives an alert no result, so ask for each series that it reads.
	selectors := regexp.MustCompile(`ringlimit_\w+(\{.*?\})?`).FindAllString(readDeployed(t, "prometheus/alerts.yml"), -1)
	selectors = slices.DeleteFunc(selectors, func(name string) bool { return name == regionProblem }) // the demo has one region
	queries := dashboardQueries(t)
	if len(queries) == 0 || len(selectors) == 0 {
		t.Fatal("found no queries")
	}
	for _, query := range append(queries, selectors...) {
		p.await(t, query)
	}
	t.Logf("%d queries of the dashboard and %d selectors of the alerts have data", len(queries), len(selectors))
	p.await(t, `absent(ALERTS{alertstate="firing"})`)

	s.Cluster.Nodes[2].Kill()
	p.await(t, `ALERTS{alertname="RinglimitNodeLost", zone="c", alertstate="firing"}`)
	p.await(t, `ALERTS{alertname="RinglimitZoneLost", zone="c", alertstate="firing"}`)
	harness.Check(t, s.Cluster.Nodes[2].Start())
	p.await(t, `absent(ALERTS{alertstate="firing"})`)
}
