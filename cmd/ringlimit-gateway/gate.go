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
		ForwardAuth: f.AuthListen != "", Envoy: f.EnvoyListen != "", Pools: upstream.NewPools(f.UpstreamTimeout),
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
	config := client.Config{Timeout: f.StoreTimeout, DenialCache: f.DenialCache, OnStoreFailure: monitor.StoreFailed}
	limiter := &httplimit.Limiter{
		Client:   client.New(rdb, config),
		Identity: identity, Origins: slices.Concat(f.CORSOrigins...), Preflight: &preflight.Route, Log: log,
	}
	return &front.Gate{Limiter: limiter, Routes: source, PreflightRoute: preflight, Monitor: monitor}, nil
}

func newIdentity(ctx context.Context, f *flags, monitor *front.Monitor, log *slog.Logger) (httplimit.Identity, error) {
	identity := httplimit.Identity{
		Proxies: f.trusted(), AddressHeader: f.AddressHeader,
		UserHeader: f.UserHeader, GroupHeader: f.GroupHeader, AccountHeader: f.AccountHeader, KeyHeader: f.APIKeyHeader,
	}
	if f.JWTKeys == "" {
		return identity, nil
	}
	verifier, err := token.New(ctx, token.Config{
		Keys: f.JWTKeys, Issuer: f.JWTIssuer, Audience: f.JWTAudience, Log: log, OnBadToken: monitor.BadToken,
		UserClaim: f.JWTUserClaim, GroupClaim: f.JWTGroupClaim, AccountClaim: f.JWTAccountClaim,
	})
	if err != nil {
		return identity, fmt.Errorf("--jwt-keys: %w", err)
	}
	identity.Tokens = verifier
	return identity, nil
}

// envoyOptions reads --envoy-config, and follows it until ctx ends.
func envoyOptions(ctx context.Context, f *flags, monitor *front.Monitor, log *slog.Logger) (envoy.Options, error) {
	options := envoy.Options{
		Domains: func() domains.Set { return nil }, OnFailure: f.OnFailure,
		Shadow: f.EnvoyShadow, Metadata: f.EnvoyMetadata, CountDenied: f.EnvoyCountDenied, Headers: f.EnvoyHeaders,
	}
	if f.EnvoyConfig == "" {
		return options, nil
	}
	source, err := watch.Open(func() (domains.Set, error) { return domains.Load(f.EnvoyConfig, log) }, f.EnvoyConfig)
	if err != nil {
		return options, fmt.Errorf("--envoy-config: %w", err)
	}
	monitor.WatchStale("envoy_config_stale", "1 while a file in --envoy-config is invalid.", source.Err)
	go follow(ctx, source, "Envoy domains", f.EnvoyConfig, log)
	options.Domains = source.Current
	return options, nil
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
