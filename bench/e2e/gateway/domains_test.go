package gateway

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// startDomains serves one file of envoyproxy/ratelimit's, whose domain must be "edge".
func startDomains(t *testing.T, text string, args ...string) (e *envoy, file string) {
	file = writeFile(t, "config.yaml", text)
	e = startEnvoyService(t, "127.0.0.1", append(args, "--envoy-config", filepath.Dir(file))...)
	e.domain = "edge"
	return e, file
}

const edge = `
domain: edge
descriptors:
  - key: remote_address
    rate_limit: {unit: hour, requests_per_unit: 3, name: address}
  - {key: remote_address, value: 192.0.2.9, rate_limit: {unlimited: true}}
  - {key: tokens, rate_limit: {unit: MONTH, requests_per_unit: 1000}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: Year, requests_per_unit: 2}}
  - key: model
    value: small
    quota_mode: true
    metadata: {route: {to: small, weight: 2, zone: "1"}}
    rate_limit: {unit: day, requests_per_unit: 2}
  - {key: model, value: large, quota_mode: true, metadata: {route: {to: large}}, rate_limit: {unit: week, requests_per_unit: 5}}
`

func TestEnvoyConfig(t *testing.T) {
	t.Parallel()
	e, file := startDomains(t, edge, "--envoy-metadata")
	address := descriptor("remote_address=192.0.2.1")
	equal(t, "an address", e.passes(address), 3)
	equal(t, "its hits, by a readable name", e.used(t, "envoy:remote_address=192.0.2.1", "edge", "1h"), 3)
	refusal := e.ask(descriptor("nothing=here"), address, descriptor("remote_address=192.0.2.9"))
	equal(t, "headers and a body, which are Envoy's", len(refusal.ResponseHeadersToAdd)+len(refusal.RawBody), 0)
	var statuses []string
	for _, s := range refusal.Statuses {
		statuses = append(statuses, fmt.Sprint(s.Code, " ", s.CurrentLimit.GetName(), " ", s.CurrentLimit.GetUnit(), " ", s.LimitRemaining))
	}
	equal(t, "statuses", strings.Join(statuses, ", "), fmt.Sprint("OK  UNKNOWN 0, OVER_LIMIT address HOUR 0, OK  UNKNOWN ", math.MaxUint32))
	equal(t, "descriptors that matched nothing", e.metric(t, "envoy_descriptors_total", `result="unmatched"`), 1)
	equal(t, "a long value", e.passes(descriptor("remote_address="+strings.Repeat("é", 600))), 3)
	equal(t, "another with the same start", e.passes(descriptor("remote_address="+strings.Repeat("é", 601))), 3)

	equal(t, "in shadow mode", e.passes(descriptor("trial=a")), 8)
	equal(t, "would be denied", e.metric(t, "envoy_descriptors_total", `rule="trial"`, `result="shadow_denied"`), 6)
	checkReportedCost(t, e, "tokens=a")
	now := time.Now().UTC()
	untilNextMonth := time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC).Sub(now)
	wait := e.ask(descriptor("tokens=a")).Statuses[0].DurationUntilReset.AsDuration()
	equal(t, "a month ends with the calendar's", (wait-untilNextMonth).Abs() < time.Minute, true)

	var routed []string
	for range 6 {
		r := e.ask(descriptor("model=small"), descriptor("model=large"))
		routed = append(routed, fmt.Sprintf("%v %#v", r.OverallCode, r.DynamicMetadata.AsMap()["metadata"]))
	}
	contains(t, "while both quotas last", routed[1], `"to":"small", "weight":2, "zone":"1"`)
	contains(t, "on the second quota", routed[4], `OK map[string]interface {}{"route":map[string]interface {}{"to":"large"}}`)
	equal(t, "with both spent", routed[5], "OVER_LIMIT <nil>")

	harness.Check(t, os.WriteFile(file, []byte(strings.Replace(edge, "unit: hour", "unit: hours", 1)), 0o600))
	harness.Check(t, e.WaitLog(`config.yaml: line 5: the unit \"hours\" is not`))
	equal(t, "stale", e.metric(t, "envoy_config_stale"), 1)
	harness.Check(t, os.WriteFile(file, []byte(strings.Replace(edge, "requests_per_unit: 3", "requests_per_unit: 5", 1)), 0o600))
	harness.Check(t, e.WaitLog("Envoy domains reloaded"))
	equal(t, "under the raised limit", e.passes(address), 2)

	e.domain = "another"
	equal(t, "in a domain without a file", e.passes(descriptor("user=alice")), 5)
}

func TestWhoWritesEnvoysHeaders(t *testing.T) {
	t.Parallel()
	e, _ := startDomains(t, edge, "--envoy-headers", "gateway")
	contains(t, "the reply", e.ask(descriptor("remote_address=192.0.2.1")).String(), "X-Ratelimit-Remaining")

	e, _ = startDomains(t, edge, "--envoy-headers", "envoy")
	e.domain = "another"
	equal(t, "in a domain without a file", e.passes(descriptor("user=alice")), 5)
	refusal := e.ask(descriptor("user=alice"))
	equal(t, "headers and a body", len(refusal.ResponseHeadersToAdd)+len(refusal.RawBody), 0)
	equal(t, "the limit, for Envoy's own", refusal.Statuses[0].CurrentLimit.RequestsPerUnit, 5)
}

func TestEnvoysHealthCheck(t *testing.T) {
	t.Parallel()
	e := startEnvoyService(t, "192.0.2.1", "--drain-delay", "1m")
	checks := healthpb.NewHealthClient(dialGRPC(t, e.envoyAddr))
	status := func(service string) string {
		response, err := checks.Check(t.Context(), &healthpb.HealthCheckRequest{Service: service})
		harness.Check(t, err)
		return response.Status.String()
	}
	for _, service := range []string{"", "ratelimit", rls.RateLimitService_ServiceDesc.ServiceName} {
		equal(t, "the health of "+service, status(service), "SERVING")
	}
	harness.Check(t, e.Signal(syscall.SIGTERM))
	eventually(t, "it is draining", func() bool { return status("") == "NOT_SERVING" })
}

// checkReportedCost needs a limit of 1000 for the descriptor.
func checkReportedCost(t *testing.T, e *envoy, text string) {
	t.Helper()
	var codes []string
	for _, d := range []*common.RateLimitDescriptor{costing(text, 0), costing(text, 1), costing(text, 1200), costing(text, 0), costing(text, 1)} {
		codes = append(codes, e.ask(d).OverallCode.String())
	}
	equal(t, "two checks, a report of 1,200, and two more", strings.Join(codes, " "), "OK OK OVER_LIMIT OVER_LIMIT OVER_LIMIT")
}
