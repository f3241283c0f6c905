package envoy

import (
	"context"
	"net"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/front"
	"github.com/ringlimit/ringlimit/node/intake"
)

const (
	maxRequestBytes  = 256 << 10
	maxHeaderBytes   = 16 << 10
	handshakeTimeout = 10 * time.Second
)

// NewServer makes a gRPC server that decides through gate. It must serve a listener from port.
// It is healthy until ctx ends.
func NewServer(ctx context.Context, gate *front.Gate, options Options, port *intake.Port) *grpc.Server {
	s := &service{gate: gate, options: options}
	port.GuardCalls()
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(maxHeaderBytes), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.InTapHandle(callOpened), grpc.UnaryInterceptor(s.callReceived),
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

func callOpened(ctx context.Context, _ *tap.Info) (context.Context, error) {
	from, _ := peer.FromContext(ctx)
	if dropped := intake.CallOpened(from.LocalAddr); dropped {
		return nil, net.ErrClosed
	}
	return ctx, nil
}

func (s *service) callReceived(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	from, _ := peer.FromContext(ctx)
	if s.trusts(from) { // the estimate is generous, so anyone else could hide unfinished calls among whole ones
		intake.CallReceived(from.LocalAddr, proto.Size(request.(proto.Message)))
	}
	return next(ctx, request)
}

func (s *service) trusts(from *peer.Peer) bool {
	return s.gate.Identity.Proxies.Trusts(from.Addr.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone(""))
}
