// Command ringlimit-gateway is a stateless reverse proxy that limits requests with ringlimit. It also gives the same
// decision to nginx, Traefik, Caddy and Envoy.
package main

import (
	"context"
	"fmt"
	stdlog "log"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/cmd/internal/release"
	"github.com/ringlimit/ringlimit/cmd/internal/variables"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/front"
	"github.com/ringlimit/ringlimit/node/logs"
)

// ballastBytes are never touched, so they take no memory. They keep the collector from running many times a second
// on a small heap, where a higher GOGC would also multiply a large one.
const ballastBytes = 24 << 20

// version is set by the linker, or else by main.
var version string

func main() {
	version = release.Version(version)
	variables.UnsetEmpty()
	var f flags
	command := kong.Parse(&f, flagOptions()...)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	log := logs.New(os.Stderr, f.Logs)
	redis.SetLogger(redisLog{log.Logger})
	ballast := make([]byte, ballastBytes)
	err := run(ctx, &f, log.Logger)
	log.Close()
	runtime.KeepAlive(ballast)
	command.FatalIfErrorf(err)
}

func flagOptions() []kong.Option {
	return []kong.Option{
		kong.Name("ringlimit-gateway"),
		kong.Description("A reverse proxy that limits requests with ringlimit."),
		kong.DefaultEnvars("RINGLIMIT_GATEWAY"),
		kong.Vars{"version": version},
	}
}

func run(ctx context.Context, f *flags, log *slog.Logger) error {
	rdb, err := connect(f, log)
	if err != nil {
		return err
	}
	defer rdb.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	monitor := front.NewMonitor(registry, log)
	stdlog.SetFlags(0)
	stdlog.SetOutput(monitor)
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx)) // routes and keys are still needed in a drain
	defer end()
	gate, err := newGate(lifetime, f, rdb, monitor, log)
	if err != nil {
		return err
	}
	options, err := envoyOptions(lifetime, f, gate, log)
	if err != nil {
		return err
	}
	if err := checkStore(lifetime, gate.Client); err != nil {
		return err
	}
	defer deliverOwed(gate.Client, log)
	return serve(ctx, f, gate, options, registry, log)
}

// redisLog keeps go-redis's line for each failed dial out of the log, which reports failures in summary.
type redisLog struct{ log *slog.Logger }

func (l redisLog) Printf(ctx context.Context, format string, args ...any) {
	l.log.DebugContext(ctx, fmt.Sprintf(format, args...))
}
