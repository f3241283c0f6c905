//go:build linux

package suite

import (
	"github.com/ringlimit/ringlimit/bench/cmd/bench/report"
	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/load"
)

const (
	traefik          = "Traefik with Redis"
	threeDescriptors = "ringlimit, three descriptors"
	gatewayUsers     = 100_000
)

// gatewayRows count the CPU of the proxy and its store together.
func gatewayRows() []trial.Row {
	entry := func(name, store string, conns int) trial.Entry {
		return trial.Entry{Name: name, Server: trial.Server{Program: store}, Load: load.Config{Keys: gatewayUsers, Conns: conns}}
	}
	proxies := func(conns int) []trial.Entry {
		peer := entry(traefik, trial.Redis, conns)
		peer.Needs = "traefik"
		return []trial.Entry{entry(ours, trial.Ringlimit, conns), peer}
	}
	one, three := entry(ours, trial.Ringlimit, 64), entry(threeDescriptors, trial.Ringlimit, 64)
	one.Descriptors, three.Descriptors = 1, 3
	return []trial.Row{
		row("proxy, 64 connections", trial.Proxy, proxies(64), beats(traefik, 2)),
		row("proxy, one request at a time", trial.Proxy, proxies(1), near(report.P50, traefik, 1)),
		row("Envoy's calls", trial.Envoy, []trial.Entry{one, three},
			report.Target{Metric: report.CPU, Of: threeDescriptors, Over: ours, Bound: 1.4}),
	}
}
