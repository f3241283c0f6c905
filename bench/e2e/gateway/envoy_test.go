package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// descriptor reads "key=value key=value".
func descriptor(text string) *common.RateLimitDescriptor {
	d := &common.RateLimitDescriptor{}
	for entry := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(entry, "=")
		d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
	}
	return d
}

func costing(text string, cost uint64) *common.RateLimitDescriptor {
	d := descriptor(text)
	d.HitsAddend = wrapperspb.UInt64(cost)
	return d
}

type envoy struct {
	*stack
	t                 *testing.T
	service           rls.RateLimitServiceClient
	envoyAddr, domain string
}

func startEnvoyService(t *testing.T, trusted string, args ...string) *envoy {
	addr := freeAddr(t)
	s := startStack(t, `[{path: /login, service: login, limits: 2/1m}, {path: /org, service: org, limits: 10/1h}, 
		{path: /llm, service: llm, limits: 1000/1m}, {path: /healthz, limits: unlimited}, {limits: 5/1h}]`,
		nil, append(args, "--envoy-listen", addr, "--trusted-proxies", trusted)...)
	return &envoy{s, t, rls.NewRateLimitServiceClient(dialGRPC(t, addr)), addr, "ringlimit"}
}

func (e *envoy) ask(descriptors ...*common.RateLimitDescriptor) *rls.RateLimitResponse {
	e.t.Helper()
	response, err := e.service.ShouldRateLimit(e.t.Context(), &rls.RateLimitRequest{Domain: e.domain, Descriptors: descriptors})
	harness.Check(e.t, err)
	return response
}

// passes counts the OKs among eight requests.
func (e *envoy) passes(descriptors ...*common.RateLimitDescriptor) (n int) {
	e.t.Helper()
	for range 8 {
		if e.ask(descriptors...).OverallCode == rls.RateLimitResponse_OK {
			n++
		}
	}
	return n
}

func TestEnvoyService(t *testing.T) {
	t.Parallel()
	e := startEnvoyService(t, "127.0.0.1")
	login := descriptor("remote_address=192.0.2.1 host=a method=POST path=//LOGIN?a=b")
	equal(t, "logins, with the descriptor sent twice", e.passes(login, login), 2)
	equal(t, "their hits", e.used(t, "ip:192.0.2.1", "login", "1m"), 2)

	refusal, headers := e.ask(login), http.Header{}
	for _, h := range refusal.ResponseHeadersToAdd {
		headers.Add(h.Key, h.Value)
	}
	status := refusal.Statuses[0]
	retry, err := time.ParseDuration(headers.Get("Retry-After") + "s")
	if wait := status.DurationUntilReset.AsDuration(); err != nil || wait <= 0 || retry < wait || retry > time.Minute {
		t.Errorf("Retry-After is %v for a wait of %v", retry, wait)
	}
	equal(t, "nanoseconds, which Envoy would cut off", status.DurationUntilReset.Nanos, 0)
	equal(t, "limit", status.CurrentLimit.RequestsPerUnit, 2)
	equal(t, "unit", status.CurrentLimit.Unit, rls.RateLimitResponse_RateLimit_MINUTE)
	contains(t, "the body", string(refusal.RawBody), "#quota-exceeded")

	org := descriptor("user=acme generic_key=org")
	equal(t, "alice within her organisation", e.passes(org, descriptor("user=alice")), 5)
	equal(t, "bob, who loses nothing to her denials", e.passes(org, descriptor("user=bob")), 5)

	costly := costing("user=carol", 2)
	equal(t, "at a cost of 2", e.passes(costly), 2)
	costly.IsNegativeHits = true
	equal(t, "a refund", e.ask(costly).OverallCode, rls.RateLimitResponse_OK)
	equal(t, "hits after it, as each reported cost is recorded", e.used(t, "carol", "default", "1h"), 8*2-2)

	overridden := descriptor("user=dave")
	overridden.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 3, Unit: typev3.RateLimitUnit_DAY}
	equal(t, "under Envoy's own limit", e.passes(overridden), 3)

	e.node.Kill()
	equal(t, "a refund with the store away", e.ask(costly).OverallCode, rls.RateLimitResponse_OK)
}

func TestEnvoysDescriptors(t *testing.T) {
	t.Parallel()
	e := startEnvoyService(t, "127.0.0.1,203.0.113.0/24", "--account-header", "X-Account")
	checkReportedCost(t, e, "user=alice service=llm")
	equal(t, "a check beside a charge", e.passes(costing("user=alice service=llm", 0), descriptor("user=alice")), 0)
	equal(t, "hits that the charge kept", e.used(t, "alice", "default", "1h"), 0)

	both := []*common.RateLimitDescriptor{descriptor("remote_address=192.0.2.1 generic_key=org"), descriptor("remote_address=192.0.2.1 path=/org/1")}
	equal(t, "two descriptors of one count, under 10", e.passes(both...)+e.passes(both...), 10)

	reply := e.ask(descriptor("user=bob path=/login"), descriptor("user=bob path=/healthz"), descriptor("user=bob account=acme"), both[0])
	var statuses []string
	for _, s := range reply.Statuses {
		statuses = append(statuses, fmt.Sprint(s.Code, " ", s.CurrentLimit.GetRequestsPerUnit()))
	}
	equal(t, "each descriptor's status", strings.Join(statuses, ", "), "OK 2, OK 0, OK 5, OVER_LIMIT 10")

	var many []*common.RateLimitDescriptor
	for i := range 15 {
		many = append(many, descriptor(fmt.Sprint("generic_key=org user=u", i)))
	}
	equal(t, "sixteen descriptors", e.passes(append(many, descriptor("user=carol"))...), 5)
	equal(t, "hits of the first", e.used(t, "u0", "org", "1h"), 5)

	equal(t, "a key", e.passes(descriptor("user=org service=org"), descriptor("remote_address=192.0.2.2 api_key=a")), 5)
	equal(t, "a made-up key after it", e.passes(descriptor("remote_address=192.0.2.2 api_key=b")), 0)
	equal(t, "preflights", e.passes(descriptor("remote_address=192.0.2.3 method=OPTIONS preflight=POST path=/login")), 8)
	e.ask(descriptor("remote_address=203.0.113.1 forwarded_for=198.51.100.1,198.51.100.2,203.0.113.1"))
	e.ask(descriptor("remote_address=192.0.2.4 forwarded_for=198.51.100.2,192.0.2.4"))
	equal(t, "hits of a CDN's visitor, whom another client names", e.used(t, "ip:198.51.100.2", "default", "1h"), 1)
}

func TestEnvoyMistakesNeverFailOpen(t *testing.T) {
	t.Parallel()
	e := startEnvoyService(t, "127.0.0.1")
	for text, want := range map[string]string{
		"":                                 "no user and no IP address",
		"remote_address=nonsense":          "no user and no IP address",
		"user=" + strings.Repeat("x", 513): "513 bytes",
		"user=a service=invented":          "no route has the service",
		"user=a tenant=b":                  "is not remote_address",
		"user=a path=/x/../login":          "segment",
	} {
		response := e.ask(descriptor(text))
		equal(t, text, response.OverallCode, rls.RateLimitResponse_OVER_LIMIT)
		contains(t, "the body", string(response.RawBody), want)
	}
	for window := range 8 {
		e.node.ClientFor(t).Do(t.Context(), "RATELIMIT", "crowded", "default", "LIMIT", 1, 1000+window)
	}
	equal(t, "a ninth window, which the store refuses", e.passes(descriptor("user=crowded")), 0)
	equal(t, "from an untrusted peer", startEnvoyService(t, "192.0.2.1").passes(descriptor("user=a")), 0)
}
