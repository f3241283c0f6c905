// Package admin is a node's HTTP port: health, metrics, profiles and the status page. Nothing here changes the node, but
// the fronts of package api share the port.
//
// Health and metrics never hold a user or a rule, and are open to whoever reaches the port. Everything else is
// behind the guard, which asks as much of a visitor as the client port does.
package admin

import (
	"crypto/tls"
	"embed"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"runtime"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/intake"
	"github.com/ringlimit/ringlimit/node/logs"
)

//go:embed page
var page embed.FS

// Config is what the HTTP port needs.
type Config struct {
	Node    *node.Node
	Log     *logs.Logger
	Clients func() Clients

	// These are the client port's.
	Users *auth.Users
	TLS   *tls.Config

	Hosts []string // names by which a browser may reach a node that has no password
	Pprof bool
	API   http.Handler // nil without --http-api
}

// Clients describes the client port.
type Clients struct {
	Connected, Max              int
	Rejected, Commands, Unknown uint64
}

// Serve answers on a listener until the server is closed.
func Serve(listener net.Listener, c Config) *http.Server {
	port := intake.New(maxConnections, c.Log.Logger)
	listener = port.Listen(listener)
	if c.TLS != nil {
		listener = acceptTLSToo(listener, c.TLS)
	}
	server := &http.Server{
		Handler: c.handler(), ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn),
		ReadTimeout: readTimeout, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
	}
	port.GuardHTTP(server)
	go func() { _ = server.Serve(listener) }()
	return server
}

const (
	readTimeout    = 10 * time.Second
	maxConnections = 1000
)

// mutexSampleEvery is how many waits for a lock one sample of the mutex profile stands for.
const mutexSampleEvery = 100

func (c *Config) handler() http.Handler {
	private := http.NewServeMux()
	files, _ := fs.Sub(page, "page") // the name is valid
	private.Handle("GET /", http.FileServerFS(files))
	(&api{node: c.Node, turns: make(chan struct{}, maxOverviews)}).route(private)
	if c.Pprof { // without /cmdline, which may hold secrets
		runtime.SetMutexProfileFraction(mutexSampleEvery)
		private.HandleFunc("GET /debug/pprof/", pprof.Index)
		private.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		private.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", c.ready)
	mux.Handle("GET /metrics", c.metrics())
	mux.Handle("GET /", c.guard(private))
	return c.withAPI(mux)
}

func (c *Config) ready(w http.ResponseWriter, _ *http.Request) {
	if cluster := c.Node.Cluster; !cluster.Ready() {
		http.Error(w, "not ready: "+cluster.View().Phase.String(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
}
