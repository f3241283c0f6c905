package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/envoy"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/envoy/domains"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/front"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/routes"
	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/upstream"
	"github.com/ringlimit/ringlimit/node/watch"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
	"github.com/ringlimit/ringlimit/resp/client/httplimit/token"
)

// newGate reads the files that f names, and follows them until ctx ends.
func newGate(ctx context.Context, f *flags, rdb redis.UniversalClient, monitor *front.Monitor, log *slog.Logger) (*front.Gate, error) {
	defaults := routes.Defaults{
		Upstreams: f.Upstream, OnFailure: f.OnFailure, NeedUpstreams: f.proxies(),
		ForwardAuth: f.AuthListen != "", Envoy: f.EnvoyListen != "", Tokens: len(f.JWTKeys) > 0,
		Pools: upstream.NewPools(f.UpstreamTimeout),
	}
	source, err := routes.Open(f.Config, defaults)
	if err != nil {
		return nil, err
	}
	preflight, err := routes.Preflight(f.PreflightLimits, f.OnFailure)
	if err != nil {
		return nil, fmt.Errorf("--preflight-limits: %w", err)
	}
	identity, err := newIdentity(ctx, f, monitor, log)
	if err != nil {
		return nil, err
	}
	monitor.WatchStale("routes_stale", "1 while the routes file is missing or invalid.", source.Err)
	go follow(ctx, source, "routes", f.Config, log)
	config := client.Config{
		Timeout: f.StoreTimeout, DenialCache: f.DenialCache, OwedBytes: int64(f.OwedMemory), OnStoreFailure: monitor.StoreFailed,
	}
	limiter := &httplimit.Limiter{
		Client:   client.New(rdb, config),
		Identity: identity, Origins: slices.Concat(f.CORSOrigins...), Preflight: &preflight.Route, Log: log,
	}
	monitor.WatchBacklog(limiter.Client.Backlog)
	return &front.Gate{Limiter: limiter, Routes: source, PreflightRoute: preflight, Monitor: monitor}, nil
}

func newIdentity(ctx context.Context, f *flags, monitor *front.Monitor, log *slog.Logger) (httplimit.Identity, error) {
	identity := httplimit.Identity{
		Proxies: f.trusted(), AddressHeader: f.AddressHeader,
		UserHeader: f.UserHeader, GroupHeader: f.GroupHeader, AccountHeader: f.AccountHeader, KeyHeader: f.APIKeyHeader,
	}
	if len(f.JWTKeys) == 0 {
		return identity, nil
	}
	issuers := make([]token.Issuer, len(f.JWTIssuer))
	for i, name := range f.JWTIssuer {
		issuers[i] = token.Issuer{Name: name, Keys: f.JWTKeys[min(i, len(f.JWTKeys)-1)]}
	}
	verifier, err := token.New(ctx, token.Config{
		Keys: issuers[0].Keys, Issuer: issuers[0].Name, MoreIssuers: issuers[1:],
		Audience: f.JWTAudience[0], MoreAudiences: f.JWTAudience[1:],
		UserClaim: f.JWTUserClaim, GroupClaim: f.JWTGroupClaim, AccountClaim: f.JWTAccountClaim, Groups: f.JWTGroups,
		Log: log, OnBadToken: monitor.BadToken,
	})
	if err != nil {
		return identity, fmt.Errorf("--jwt-keys: %w", err)
	}
	identity.Tokens = verifier
	return identity, nil
}

// envoyOptions reads --envoy-config, and follows it until ctx ends.
func envoyOptions(ctx context.Context, f *flags, gate *front.Gate, log *slog.Logger) (envoy.Options, error) {
	options := envoy.Options{
		Identity: gate.Identity, OnFailure: f.OnFailure,
		Shadow: f.EnvoyShadow, Metadata: f.EnvoyMetadata, CountDenied: f.EnvoyCountDenied, Headers: f.EnvoyHeaders,
	}
	if verifier, ok := gate.Identity.Tokens.(*token.Verifier); ok {
		options.Identity.Tokens = verifier.Impatient() // Envoy lets a request through when the answer is late
	}
	source, err := openDomains(f.EnvoyConfig, log)
	if err != nil {
		return options, fmt.Errorf("--envoy-config: %w", err)
	}
	gate.Monitor.WatchStale("envoy_config_stale", "1 while a file in --envoy-config is invalid.", source.Err)
	go follow(ctx, source, "Envoy domains", f.EnvoyConfig, log)
	options.Domains = source.Current
	return options, nil
}

func openDomains(dir string, log *slog.Logger) (*watch.Source[domains.Set], error) {
	if dir == "" {
		return watch.Open(func() (domains.Set, error) { return nil, nil })
	}
	return watch.Open(func() (domains.Set, error) { return domains.Load(dir, log) }, dir)
}

// follow reloads what is read from path until ctx ends.
func follow[T any](ctx context.Context, source *watch.Source[T], what, path string, log *slog.Logger) {
	source.Run(ctx, func(err error) {
		if err != nil {
			log.Error("keeping the last good "+what, "error", err)
			return
		}
		log.Info(what+" reloaded", "file", path)
	})
}
