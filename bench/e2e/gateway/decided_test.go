package gateway

// Envoy lets a request through unless it gets a decision in time.

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const shared = `
domain: edge
descriptors:
  - {key: name, detailed_metric: true, rate_limit: {unit: hour, requests_per_unit: 3}}
  - {key: brief, rate_limit: {unit: second, requests_per_unit: 2}}
  - {key: price, rate_limit: {unit: second, requests_per_unit: 10}}
  - {key: prices, rate_limit: {unit: second, requests_per_unit: 10}}
  - {key: tokens, rate_limit: {unit: minute, requests_per_unit: 1000}}
`

// latin1 sends each "^^" as "f" and the byte 0xE9, which Envoy does and Go's protobuf will not.
type latin1 struct{}

func (latin1) Name() string { return "proto" }

func (latin1) Marshal(message any) ([]byte, error) {
	data, err := proto.Marshal(message.(proto.Message))
	return bytes.ReplaceAll(data, []byte("^^"), []byte{'f', 0xe9}), err
}

func (latin1) Unmarshal(data []byte, message any) error {
	return proto.Unmarshal(data, message.(proto.Message))
}

func TestWhateverAClientSendsIsDecided(t *testing.T) {
	t.Parallel()
	e, _ := startDomains(t, shared, "--envoy-metadata", "--envoy-headers", "gateway")
	e.service = rls.NewRateLimitServiceClient(dialGRPC(t, e.envoyAddr, // like Envoy, it takes a reply of any size
		grpc.WithDefaultCallOptions(grpc.ForceCodec(latin1{}), grpc.MaxCallRecvMsgSize(math.MaxInt32))))
	var most []*common.RateLimitDescriptor
	for i := range 128 {
		most = append(most, descriptor(fmt.Sprint("name=", i, strings.Repeat("x", 60<<10))))
	}
	equal(t, "five long descriptors", e.passes(most[:5]...), 3)
	equal(t, "as many as there can be", e.ask(most...).OverallCode, rls.RateLimitResponse_OVER_LIMIT)

	traced := metadata.AppendToOutgoingContext(t.Context(), "tracestate", strings.Repeat("x", 60<<10))
	_, err := e.service.ShouldRateLimit(traced, &rls.RateLimitRequest{Domain: "edge"})
	harness.Check(t, err)

	equal(t, "a value that is not UTF-8", e.passes(descriptor("name=ca^^"), descriptor("k^^=a")), 3)
	equal(t, "its hits, under its own bytes", e.used(t, "envoy:name=caf\xe9", "edge", "1h"), 3)
	equal(t, "its label", e.metric(t, "envoy_descriptors_total", "name_caf\uFFFD"), 8)
	e.domain = "^^"
	equal(t, "in a domain without a file", e.passes(descriptor("user=ca^^ path=/^^ host=^^ group=^^")), 5)
	equal(t, "a mistake there", e.passes(descriptor("user=a service=^^")), 0)
}

func TestShadowNeverRefuses(t *testing.T) {
	t.Parallel()
	e, _ := startDomains(t, shared, "--envoy-shadow", "--envoy-headers", "gateway", "--on-failure", "deny")
	equal(t, "over a limit", e.passes(descriptor("name=a")), 8)
	equal(t, "would be denied", e.metric(t, "envoy_descriptors_total", `result="denied"`), 5)
	e.domain = "another"
	equal(t, "in a domain without a file", e.passes(descriptor("user=alice")), 8)
	equal(t, "with keys that it does not know", e.passes(descriptor("name=a")), 8)
	reply := e.ask(descriptor("user=alice"))
	equal(t, "headers and a body", len(reply.ResponseHeadersToAdd)+len(reply.RawBody), 0)
	e.node.Kill()
	equal(t, "with the store away", e.passes(descriptor("user=bob")), 8)

	e = startEnvoyService(t, "192.0.2.1", "--envoy-shadow", "--max-connections", "10")
	for range 150 { // more calls than the port has memory for at once
		equal(t, "from an untrusted peer", e.passes(descriptor("user=a")), 8)
	}
	harness.Check(t, e.WaitLog("is not in --trusted-proxies"))
	equal(t, "connections dropped", e.metric(t, "connections_dropped_total"), 0)
}

func TestEnvoysWaitIsNeverZero(t *testing.T) {
	t.Parallel()
	e, _ := startDomains(t, shared)
	for _, d := range []*common.RateLimitDescriptor{descriptor("brief=a"), descriptor("brief=a"), descriptor("brief=a"), costing("brief=b", 3)} {
		equal(t, "the time to the reset", e.ask(d).Statuses[0].DurationUntilReset.AsDuration(), time.Second)
	}
}

func TestEnvoyIsAnsweredWithinItsDeadline(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string]string{"local": "OK OVER_LIMIT", "deny": "OVER_LIMIT OVER_LIMIT", "allow": "OK OK"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			e, _ := startDomains(t, shared, "--on-failure", policy) // it would wait 20 s for the store
			request := &rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{costing("name=a", 2)}}
			harness.Check(t, e.node.Freeze())
			var codes []string
			for range 2 {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second) // long, for a busy machine
				reply, err := e.service.ShouldRateLimit(ctx, request)
				cancel()
				harness.Check(t, err)
				codes = append(codes, reply.OverallCode.String())
			}
			equal(t, "answers", strings.Join(codes, " "), want)
			harness.Check(t, e.WaitLog("within the deadline of Envoy's call"))
		})
	}
}

// A late turn on a busy machine can only move a pass into the next second, so the bounds are wide.
func TestRefusedCostsDoNotKeepAWindowFull(t *testing.T) {
	t.Parallel()
	e, _ := startDomains(t, shared)
	var fixed, mixed int
	start := time.Now()
	for i := range 40 {
		time.Sleep(time.Until(start.Add(time.Duration(i) * 127 * time.Millisecond))) // just off the window's edge
		if e.ask(costing("price=a", 2)).OverallCode == rls.RateLimitResponse_OK && i >= 8 {
			fixed++
		}
		if e.ask(costing("prices=a", uint64(2+i%2))).OverallCode == rls.RateLimitResponse_OK && i >= 8 {
			mixed++
		}
	}
	t.Logf("in four seconds after the first, %d passed at a cost of 2, and %d at 2 and 3 in turn", fixed, mixed)
	equal(t, "about five a second at a fixed cost", fixed >= 15 && fixed <= 25, true)
	equal(t, "some in each window at mixed costs", mixed >= 6 && mixed <= 20, true)

	for range 5 {
		e.ask(costing("tokens=a", 0))
	}
	for range 5 {
		e.ask(costing("tokens=a", 400))
	}
	reply, err := e.node.ClientFor(t).Do(t.Context(), "RATELIMIT.PEEK", "envoy:tokens=a", "edge", "LIMIT", 9000, "1m").Int64Slice()
	harness.Check(t, err)
	equal(t, "tokens recorded for five streams", 9000-reply[2], 2000)
}

func TestEnvoysPortHasTLS(t *testing.T) {
	t.Parallel()
	certificates := harness.CertificatesFor(t)
	files := []string{"--tls-cert-file", certificates.CertFile, "--tls-key-file", certificates.KeyFile}
	secure := grpc.WithTransportCredentials(credentials.NewTLS(certificates.ClientConfig()))

	e := startEnvoyService(t, "127.0.0.1", files...)
	equal(t, "without TLS beside a proxy that has it", e.passes(descriptor("user=a")), 5)

	alone := freeAddr(t)
	startGateway(t, e.node.Addr(), append(files, "--envoy-listen", alone, "--trusted-proxies", "127.0.0.1")...)
	e.service = rls.NewRateLimitServiceClient(dialGRPC(t, alone, secure))
	equal(t, "with no proxy", e.passes(descriptor("user=b")), 8)

	e = startEnvoyService(t, "127.0.0.1", append(files, "--envoy-tls")...)
	_, err := e.service.ShouldRateLimit(t.Context(), &rls.RateLimitRequest{})
	equal(t, "a call without TLS fails", err != nil, true)
	e.service = rls.NewRateLimitServiceClient(dialGRPC(t, e.envoyAddr, secure))
	equal(t, "with --envoy-tls", e.passes(descriptor("user=a")), 5)
}
