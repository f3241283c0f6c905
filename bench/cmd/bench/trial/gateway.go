//go:build linux

package trial

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/harness"
)

// traefikRouters gives each X-User 100 requests in 10 seconds, as ringlimit's default rule does.
const traefikRouters = `http:
  routers: {app: {rule: "PathPrefix(%[1]c/%[1]c)", middlewares: [limit], service: app}}
  middlewares:
    limit:
      rateLimit: {average: 100, period: 10s, burst: 100, sourceCriterion: {requestHeaderName: X-User}, redis: {endpoints: [%q]}}
  services: {app: {loadBalancer: {servers: [{url: "http://%s"}]}}}
`

// Proxy measures a reverse proxy that limits by a header: the gateway on a node, or Traefik on Redis.
func Proxy(ctx context.Context, t *Trial) (report.Sample, error) {
	app, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer app.Close()
	go serveHello(app)
	front, addr, err := t.startFront(func(addr string) ([]string, error) {
		if t.Server.Program != Ringlimit {
			return t.traefikArgs(addr, app.Addr().String())
		}
		return t.gatewayArgs("--listen", addr, "--upstream", "http://"+app.Addr().String(), "--user-header", "X-User")
	})
	if err != nil {
		return nil, err
	}
	defer front.Kill()
	var requesters []requester
	for range t.Load.Conns {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		requesters = append(requesters, getter(conn))
	}
	if err := front.WaitFor(func() error { return requesters[0](0) }); err != nil { // Traefik listens before it has routers
		return nil, err
	}
	return t.measureFront(ctx, front, requesters)
}

// Envoy measures the gateway's RateLimitService, with calls in flight on one connection as Envoy has them.
func Envoy(ctx context.Context, t *Trial) (report.Sample, error) {
	front, addr, err := t.startFront(func(addr string) ([]string, error) { return t.gatewayArgs("--envoy-listen", addr) })
	if err != nil {
		return nil, err
	}
	defer front.Kill()
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	requesters := make([]requester, t.Load.Conns)
	for i := range requesters {
		requesters[i] = asker(ctx, rls.NewRateLimitServiceClient(conn), t.Descriptors)
	}
	return t.measureFront(ctx, front, requesters)
}

// startFront runs a program on the servers' cores, and waits until it listens.
func (t *Trial) startFront(argsFor func(addr string) ([]string, error)) (*harness.Process, string, error) {
	port, err := harness.FreePort()
	if err != nil {
		return nil, "", err
	}
	addr := harness.Loopback(port)
	args, err := argsFor(addr)
	if err != nil {
		return nil, "", err
	}
	front, err := harness.Start(harness.Command{Args: args, CPUs: t.serverCPUs})
	if err != nil {
		return nil, "", err
	}
	if err := front.WaitAccepting(addr); err != nil {
		front.Kill()
		return nil, "", err
	}
	return front, addr, nil
}

// gatewayArgs takes a baseline's gateway from beside its node. Without an answer it denies, so the store decides every figure.
func (t *Trial) gatewayArgs(args ...string) (all []string, err error) {
	program := filepath.Join(filepath.Dir(t.Server.Binary), "ringlimit-gateway")
	if t.Server.Binary == "" {
		program, err = harness.Binary("ringlimit-gateway")
	}
	return append([]string{
		program, "--redis", t.Load.Addr, "--admin-listen", "127.0.0.1:0", "--trusted-proxies", "127.0.0.1",
		"--store-timeout", "20s", "--on-failure", "deny",
	}, args...), err
}

func (t *Trial) traefikArgs(addr, app string) ([]string, error) {
	path := filepath.Join(t.dir, "routers.yaml")
	return []string{
		"traefik", "--entrypoints.web.address=" + addr, "--providers.file.filename=" + path,
		"--global.checknewversion=false", "--global.sendanonymoususage=false",
	}, os.WriteFile(path, fmt.Appendf(nil, traefikRouters, '`', t.Load.Addr, app), 0o600)
}

// serveHello is an application that costs the load's core next to nothing.
func serveHello(listener net.Listener) {
	hello := []byte("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 5\r\n\r\nhello")
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() {
			defer conn.Close()
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if len(lines.Bytes()) == 0 {
					_, _ = conn.Write(hello) // if it fails, so does the next read
				}
			}
		}()
	}
}

func getter(conn net.Conn) requester {
	in := bufio.NewReader(conn)
	return func(user uint64) error {
		if _, err := fmt.Fprintf(conn, "GET /items HTTP/1.1\r\nHost: api.example.com\r\nX-User: user%d\r\n\r\n", user); err != nil {
			return err
		}
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); err != nil || string(body) != "hello" {
			return errors.Join(fmt.Errorf("the proxy answered %s: %s", response.Status, body), err)
		}
		return nil
	}
}

// asker gives each descriptor a user of its own.
func asker(ctx context.Context, service rls.RateLimitServiceClient, descriptors int) requester {
	return func(user uint64) error {
		request := &rls.RateLimitRequest{Domain: "ringlimit"}
		for i := range descriptors {
			entry := &common.RateLimitDescriptor_Entry{Key: "user", Value: string(rune('a'+i)) + strconv.FormatUint(user, 10)}
			request.Descriptors = append(request.Descriptors, &common.RateLimitDescriptor{Entries: []*common.RateLimitDescriptor_Entry{entry}})
		}
		response, err := service.ShouldRateLimit(ctx, request)
		if err == nil && (response.OverallCode != rls.RateLimitResponse_OK || len(response.Statuses) != descriptors) {
			err = fmt.Errorf("the gateway answered %v", response)
		}
		return err
	}
}
