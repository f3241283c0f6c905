package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/envoy"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/front"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/model"
	"github.com/ringlimit/ringlimit/node/intake"
	"github.com/ringlimit/ringlimit/resp/keypair"
)

const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 64 << 10
	// idleTimeout outlasts that of common load balancers, which would otherwise reuse a connection as it closes.
	idleTimeout         = 11 * time.Minute
	maxAdminConnections = 1000
)

// A door is one listening server.
type door struct {
	flag, address string
	port          *intake.Port
	serve         func(net.Listener) error
	drain         func() // stops accepting, and returns when the last request has ended
}

// serve runs every door until ctx ends, and then drains them.
func serve(ctx context.Context, f *flags, gate *front.Gate, options envoy.Options, registry *prometheus.Registry, log *slog.Logger) error {
	doors, err := trafficDoors(ctx, f, gate, options, log)
	if err != nil {
		return err
	}
	// The admin door opens last and is never drained, so /readyz speaks for the others throughout.
	adminPort := intake.New(maxAdminConnections, log)
	admin := httpDoor("admin-listen", f.AdminListen, adminPort, adminHandler(ctx, registry, f.Pprof), nil)
	failed := make(chan error, len(doors)+1)
	addresses := []any{"version", version}
	for _, d := range append(doors, admin) {
		listener, err := net.Listen("tcp", d.address)
		if err != nil {
			return fmt.Errorf("--%s: %w", d.flag, err)
		}
		defer listener.Close()
		addresses = append(addresses, d.flag, listener.Addr().String())
		gate.Monitor.CountDropped(d.flag, d.port.Dropped)
		go func() { failed <- d.serve(listener) }()
	}
	log.Info("ready", addresses...)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("draining")
	time.Sleep(f.DrainDelay)
	if !drain(doors, f.DrainTimeout) {
		log.Warn("ending the requests still in flight after --drain-timeout")
	}
	return nil
}

func trafficDoors(ctx context.Context, f *flags, gate *front.Gate, options envoy.Options, log *slog.Logger) (doors []door, err error) {
	newPort := func() *intake.Port { return intake.New(f.MaxConnections, log) }
	config, err := serverTLS(f, log)
	if err != nil {
		return nil, err
	}
	if f.proxies() {
		proxy := front.NewProxy(gate, model.NewMeter(int64(f.ModelMemory)), f.BodyTimeout)
		doors = append(doors, httpDoor("listen", f.Listen, newPort(), proxy, config))
	}
	if f.AuthListen != "" {
		doors = append(doors, httpDoor("auth-listen", f.AuthListen, newPort(), front.NewForwardAuth(gate), nil))
	}
	if f.EnvoyListen != "" {
		if f.EnvoyTLS || !f.proxies() {
			options.TLS = config
		}
		port := newPort()
		server := envoy.NewServer(ctx, gate, options, port)
		serve := func(listener net.Listener) error { return server.Serve(port.Listen(listener)) }
		doors = append(doors, door{"envoy-listen", f.EnvoyListen, port, serve, server.GracefulStop})
	}
	return doors, nil
}

func serverTLS(f *flags, log *slog.Logger) (*tls.Config, error) {
	if f.TLSCertFile == "" {
		return nil, nil
	}
	pair, err := keypair.Open(f.TLSCertFile, f.TLSKeyFile, log)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert-file: %w", err)
	}
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.Current(), nil },
		NextProtos:     []string{"h2", "http/1.1"},
	}, nil
}

func httpDoor(flag, address string, port *intake.Port, handler http.Handler, config *tls.Config) door {
	var running sync.WaitGroup // Shutdown does not wait for WebSockets
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			running.Add(1)
			defer running.Done()
			handler.ServeHTTP(w, r)
		}),
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	port.GuardHTTP(server)
	serve := func(listener net.Listener) error {
		if config != nil {
			return server.Serve(port.ListenTLS(listener, config))
		}
		return server.Serve(port.Listen(listener))
	}
	return door{flag: flag, address: address, port: port, serve: serve, drain: func() {
		_ = server.Shutdown(context.Background()) // an error in closing the listener changes nothing
		running.Wait()
	}}
}

// drain reports whether every door emptied in time.
func drain(doors []door, timeout time.Duration) bool {
	var all sync.WaitGroup
	for _, d := range doors {
		all.Go(d.drain)
	}
	empty := make(chan struct{})
	go func() {
		all.Wait()
		close(empty)
	}()
	select {
	case <-empty:
		return true
	case <-time.After(timeout):
		return false
	}
}

// adminHandler is ready until ctx ends, whatever the store's state: an outage there must not take every gateway out.
func adminHandler(ctx context.Context, registry *prometheus.Registry, profiles bool) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if ctx.Err() != nil {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	if profiles { // without /cmdline, which would show a password
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return mux
}
