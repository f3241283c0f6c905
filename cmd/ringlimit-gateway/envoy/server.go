package envoy

import (
	"context"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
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
func NewServer(gate *front.Gate, port *intake.Port) *grpc.Server {
	port.GuardCalls()
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(maxHeaderBytes), grpc.ConnectionTimeout(handshakeTimeout),
		grpc.InTapHandle(callOpened), grpc.UnaryInterceptor(callReceived),
	)
	rls.RegisterRateLimitServiceServer(server, &service{gate: gate})
	return server
}

func callOpened(ctx context.Context, _ *tap.Info) (context.Context, error) {
	from, _ := peer.FromContext(ctx)
	intake.CallOpened(from.LocalAddr)
	return ctx, nil
}

func callReceived(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	from, _ := peer.FromContext(ctx)
	intake.CallReceived(from.LocalAddr, proto.Size(request.(proto.Message)))
	return next(ctx, request)
}
