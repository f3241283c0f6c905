package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/alecthomas/kong"
	"github.com/docker/go-units"
	"golang.org/x/net/http/httpguts"

	"github.com/ringlimit/ringlimit/node/logs"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// adminOffset is the distance from the proxy's port to the default admin port.
const adminOffset = 1000

type flags struct {
	Listen          string        `group:"Proxy" default:"127.0.0.1:8080" placeholder:"ADDR" help:"Where the proxy listens (${default})."`
	Upstream        []string      `group:"Proxy" placeholder:"URL" help:"Application servers, for requests whose route names none."`
	Config          string        `group:"Proxy" placeholder:"FILE" help:"Routes in YAML, reloaded when the file changes."`
	TLSCertFile     string        `group:"Proxy" and:"tls" placeholder:"FILE" help:"Serve TLS with this certificate."`
	TLSKeyFile      string        `group:"Proxy" and:"tls" placeholder:"FILE" help:"The certificate's key."`
	UpstreamTimeout time.Duration `group:"Proxy" default:"60s" help:"Longest wait for an application's response headers; 0 for none."`
	BodyTimeout     time.Duration `group:"Proxy" default:"60s" help:"Longest pause by a client in sending or reading a body; 0 for none."`
	ModelMemory     size          `group:"Proxy" default:"256mb" placeholder:"SIZE" help:"Memory for the large requests and responses of routes with an api (${default})."`
	MaxConnections  int           `group:"Proxy" default:"10000" help:"Connections to each port. Their requests' headers get 8 KiB each, in all."`

	TrustedProxies []httplimit.Proxies `group:"Identity" placeholder:"CIDR,..." help:"Peers whose forwarded headers are believed, or none. Required to listen beyond loopback."`
	UserHeader     string              `group:"Identity" placeholder:"NAME" help:"Header in which a trusted proxy names the user."`
	GroupHeader    string              `group:"Identity" placeholder:"NAME" help:"Header in which a trusted proxy names the user's group."`
	AccountHeader  string              `group:"Identity" placeholder:"NAME" help:"Header in which a trusted proxy names the account that pays."`
	APIKeyHeader   string              `group:"Identity" placeholder:"NAME" help:"Header that holds an API key. Keys that the store does not list also share a count for each address."`
	AddressHeader  string              `group:"Identity" placeholder:"NAME" help:"Header in which a trusted proxy gives the client's address, such as CF-Connecting-IP."`

	JWTKeys         []string `group:"Tokens" name:"jwt-keys" and:"jwt" placeholder:"URL|FILE" help:"Take the user from a token that a key of this JWKS signed. Give one for all issuers, or one for each in order."`
	JWTIssuer       []string `group:"Tokens" and:"jwt" placeholder:"ISS" help:"The issuers that a token may have."`
	JWTAudience     []string `group:"Tokens" and:"jwt" placeholder:"AUD" help:"A token needs one of these as its aud, or without one as its client_id or azp."`
	JWTUserClaim    string   `group:"Tokens" default:"sub" placeholder:"CLAIM" help:"The claim that names the user (${default})."`
	JWTGroupClaim   string   `group:"Tokens" placeholder:"CLAIM" help:"The claim that names the user's group."`
	JWTGroups       []string `group:"Tokens" placeholder:"GROUP" help:"The values of that claim that are groups. The first of these that a token has counts."`
	JWTAccountClaim string   `group:"Tokens" placeholder:"CLAIM" help:"The claim that names the account that pays."`

	CORSOrigins     []httplimit.Origins `group:"Browsers" placeholder:"ORIGIN,..." help:"Origins whose pages may read refusals and rate-limit headers, or *."`
	PreflightLimits string              `group:"Browsers" default:"200/10s" placeholder:"LIMIT,..." help:"Limits on each address's CORS preflights (${default})."`

	Redis           string        `group:"Store" default:"127.0.0.1:6379" placeholder:"ADDR,...|URL" help:"ringlimit nodes, or a redis:// or rediss:// URL (${default})."`
	RedisUsername   string        `group:"Store" placeholder:"NAME" help:"The gateway's name in the nodes' users file."`
	RedisPassword   string        `group:"Store" placeholder:"SECRET" help:"Its password, or else the nodes' --requirepass."`
	RedisCluster    bool          `group:"Store" help:"Send each call to its user's node even when --redis has one address."`
	RedisCACertFile string        `group:"Store" name:"redis-ca-cert-file" placeholder:"FILE" help:"Reach the nodes over TLS, trusting this authority."`
	RedisCertFile   string        `group:"Store" and:"redis-tls" placeholder:"FILE" help:"Client certificate for the nodes."`
	RedisKeyFile    string        `group:"Store" and:"redis-tls" placeholder:"FILE" help:"The client certificate's key."`
	StoreTimeout    time.Duration `group:"Store" default:"100ms" help:"Longest wait for the store."`
	OnFailure       client.Policy `group:"Store" default:"local" placeholder:"local|allow|deny" help:"What decides when the store does not answer (${default})."`
	OwedMemory      size          `group:"Store" default:"64mb" placeholder:"SIZE" help:"Memory for the calls that the store missed, until it is back (${default})."`
	DenialCache     time.Duration `group:"Store" default:"250ms" help:"Repeat a denial for up to this long without asking the store."`

	AuthListen string `group:"Other proxies" placeholder:"ADDR" help:"Serve forward-auth for nginx, Traefik and Caddy here."`

	EnvoyListen      string `group:"Envoy" placeholder:"ADDR" help:"Serve Envoy's RateLimitService v3, and gRPC's health service, here."`
	EnvoyTLS         bool   `group:"Envoy" help:"Serve TLS there too, with --tls-cert-file. It is on by itself if the gateway's own proxy is off."`
	EnvoyConfig      string `group:"Envoy" placeholder:"DIR" help:"The YAML files of envoyproxy/ratelimit, reloaded when they change."`
	EnvoyHeaders     string `group:"Envoy" enum:"auto,gateway,envoy" default:"auto" help:"Who writes rate-limit headers: gateway, envoy, or auto: Envoy in the domains of --envoy-config."`
	EnvoyCountDenied bool   `group:"Envoy" help:"Count a request under each descriptor that passes, even if another denies it."`
	EnvoyShadow      bool   `group:"Envoy" help:"Count, but refuse nothing that Envoy asks about."`
	EnvoyMetadata    bool   `group:"Envoy" help:"Reply with dynamic metadata in the domains of --envoy-config."`

	AdminListen  string        `group:"Operation" placeholder:"ADDR" help:"Serve /metrics, /healthz and /readyz here (loopback, at --listen's port + 1000)."`
	Pprof        bool          `group:"Operation" help:"Serve /debug/pprof/ on the admin port."`
	DrainDelay   time.Duration `group:"Operation" default:"0s" help:"After SIGTERM, go on serving this long with /readyz failing."`
	DrainTimeout time.Duration `group:"Operation" default:"25s" help:"Then wait this long for requests in flight."`
	Logs         logs.Flags    `group:"Operation" embed:""`

	Version kong.VersionFlag `env:"-" help:"Print the version."`
}

// A size is a number of bytes, written as in 64mb.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := units.RAMInBytes(string(text))
	if err != nil || bytes < 1<<20 {
		return fmt.Errorf("%q is not a size of at least 1mb", text)
	}
	*s = size(bytes)
	return nil
}

// proxies reports whether the reverse proxy runs. A gateway that only answers other proxies has none.
func (f *flags) proxies() bool {
	return len(f.Upstream) > 0 || !f.answersProxies()
}

func (f *flags) answersProxies() bool { return f.AuthListen != "" || f.EnvoyListen != "" }

// trusted joins every --trusted-proxies.
func (f *flags) trusted() httplimit.Proxies { return slices.Concat(f.TrustedProxies...) }

// Validate is called by kong.
func (f *flags) Validate() error {
	return cmp.Or(f.checkSettings(), f.checkTokens(), f.checkHeaders(), f.checkListen())
}

func (f *flags) checkSettings() error {
	switch {
	case f.EnvoyListen == "" && (f.EnvoyConfig != "" || f.EnvoyShadow || f.EnvoyTLS):
		return errors.New("--envoy-config, --envoy-shadow and --envoy-tls need --envoy-listen, such as 127.0.0.1:8082")
	case len(f.Upstream) == 0 && f.Config == "" && !f.answersProxies():
		return errors.New("say where requests go, as in --upstream http://127.0.0.1:3000, or give --config, --auth-listen or --envoy-listen")
	case len(f.trusted()) == 0 && f.answersProxies():
		return errors.New("--auth-listen and --envoy-listen answer only --trusted-proxies; give your proxy's address, such as 127.0.0.1")
	case len(f.trusted()) == 0 && f.UserHeader+f.GroupHeader+f.AccountHeader != "":
		return errors.New("--user-header, --group-header and --account-header are believed only from --trusted-proxies; give the address of the proxy that sets them")
	case len(f.trusted()) == 0 && f.AddressHeader != "":
		return errors.New("--address-header is believed only from --trusted-proxies; give the networks of the proxy that sets it")
	case f.EnvoyConfig == "" && f.EnvoyMetadata:
		return errors.New("--envoy-metadata applies only to the domains of --envoy-config")
	case f.EnvoyTLS && f.TLSCertFile == "":
		return errors.New("--envoy-tls needs --tls-cert-file and --tls-key-file")
	case f.MaxConnections <= 0:
		return errors.New("--max-connections must be above zero")
	case f.StoreTimeout <= 0:
		return errors.New("--store-timeout must be above zero")
	case min(f.UpstreamTimeout, f.BodyTimeout, f.DenialCache, f.DrainDelay, f.DrainTimeout) < 0:
		return errors.New("a duration cannot be negative")
	}
	return nil
}

func (f *flags) checkTokens() error {
	switch {
	case len(f.JWTKeys) == 0 && f.JWTGroupClaim+f.JWTAccountClaim != "":
		return errors.New("claims are read only from tokens that --jwt-keys verifies")
	case len(f.JWTKeys) > 0 && min(len(f.JWTIssuer), len(f.JWTAudience)) == 0:
		return errors.New("--jwt-keys needs --jwt-issuer and --jwt-audience")
	case len(f.JWTKeys) > 1 && len(f.JWTKeys) != len(f.JWTIssuer):
		return errors.New("give one --jwt-keys for all issuers, or one for each --jwt-issuer, in the same order")
	case len(f.JWTGroups) > 0 && f.JWTGroupClaim == "":
		return errors.New("--jwt-groups needs --jwt-group-claim")
	}
	return nil
}

func (f *flags) checkHeaders() error {
	for _, name := range []string{f.UserHeader, f.GroupHeader, f.AccountHeader, f.APIKeyHeader, f.AddressHeader} {
		if name != "" && !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("no request has the header %q; give only its name, such as X-Api-Key", name)
		}
	}
	return nil
}

// checkListen also gives --admin-listen its default, which follows from --listen.
func (f *flags) checkListen() error {
	address, err := net.ResolveTCPAddr("tcp", f.Listen)
	if err != nil {
		return fmt.Errorf("--listen must be like 127.0.0.1:8080: %w", err)
	}
	if len(f.TrustedProxies) == 0 && !address.IP.IsLoopback() {
		return errors.New("listening beyond loopback needs --trusted-proxies: your load balancer's network, " +
			"or all users would share its address; or none, if clients connect directly")
	}
	if f.AdminListen == "" {
		port := address.Port + adminOffset
		if address.Port == 0 {
			port = 0
		}
		f.AdminListen = net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	}
	return nil
}
