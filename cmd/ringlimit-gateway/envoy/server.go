package envoy

import (
	"context"
	"net"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/front"
	"github.com/ringlimit/ringlimit/node/intake"
)

// gRPC fails a call that is past these, so they leave room for all that a client can make Envoy send. Envoy takes
// 60 KiB of headers by default.
const (
	maxRequestBytes = maxConfiguredDescriptors * (64 << 10)
	maxHeaderBytes  = 96 << 10 // a tracer passes on the client's tracestate
)

const (
	maxUntrustedHeaders = 64  // the port's estimate of a call's memory leaves them out
	workers             = 256 // keep their grown stacks; a call that finds none free gets a goroutine
	handshakeTimeout    = 10 * time.Second
)

// NewServer makes a gRPC server that decides through gate. It must serve a listener from port.
// It is healthy until ctx ends.
func NewServer(ctx context.Context, gate *front.Gate, options Options, port *intake.Port) *grpc.Server {
	s := &service{gate: gate, options: options}
	port.GuardCalls()
	transport := insecure.NewCredentials()
	if options.TLS != nil {
		transport = credentials.NewTLS(options.TLS)
	}
	server := grpc.NewServer(
		grpc.Creds(transport), grpc.ForceServerCodecV2(codec{encoding.GetCodecV2("proto")}),
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(maxHeaderBytes), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.InTapHandle(s.callOpened), grpc.UnaryInterceptor(s.callReceived), grpc.NumStreamWorkers(workers),
	)
	rls.RegisterRateLimitServiceServer(server, s)
	checks := health.NewServer()
	for _, name := range []string{"ratelimit", rls.RateLimitService_ServiceDesc.ServiceName} { // envoyproxy/ratelimit has the first
		checks.SetServingStatus(name, healthpb.HealthCheckResponse_SERVING)
	}
	healthpb.RegisterHealthServer(server, checks)
	context.AfterFunc(ctx, checks.Shutdown)
	return server
}

func (s *service) callOpened(ctx context.Context, call *tap.Info) (context.Context, error) {
	from, _ := peer.FromContext(ctx)
	if dropped := intake.CallOpened(from.LocalAddr); dropped {
		return nil, net.ErrClosed
	}
	if !s.trusts(from) && countValues(call.Header) > maxUntrustedHeaders {
		return nil, status.Error(codes.ResourceExhausted, "the call has too many headers")
	}
	return ctx, nil
}

func countValues(headers map[string][]string) (n int) {
	for _, values := range headers {
		n += len(values)
	}
	return n
}

func (s *service) callReceived(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	from, _ := peer.FromContext(ctx)
	intake.CallReceived(from.LocalAddr, proto.Size(request.(proto.Message)), s.trusts(from))
	return next(ctx, request)
}

func (s *service) trusts(from *peer.Peer) bool {
	return s.gate.Identity.Proxies.Trusts(from.Addr.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone(""))
}
