package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/keypair"
)

// connect makes the go-redis client. It dials on first use.
func connect(f *flags, log *slog.Logger) (redis.UniversalClient, error) {
	options, err := storeAddresses(f.Redis)
	if err != nil {
		return nil, fmt.Errorf("--redis: %w", err)
	}
	if err := secure(options, f, log); err != nil {
		return nil, err
	}
	options.Username, options.Password = cmp.Or(f.RedisUsername, options.Username), cmp.Or(f.RedisPassword, options.Password)
	options.IsClusterMode = f.RedisCluster
	// No request waits this long. These free the connections to a silent node, and let a new slot map be fetched.
	patience := max(time.Second, 2*f.StoreTimeout)
	options.DialTimeout, options.ReadTimeout, options.WriteTimeout = patience, patience, patience
	options.DialerRetries = 1
	return redis.NewUniversalClient(options), nil
}

func storeAddresses(text string) (*redis.UniversalOptions, error) {
	if strings.Contains(text, "://") {
		parsed, err := redis.ParseClusterURL(text)
		if _, malformed := errors.AsType[*url.Error](err); malformed { // its text would show the password
			return nil, errors.New("the URL is malformed; percent-encode its password, or use --redis-password")
		}
		if err != nil {
			return nil, err
		}
		return &redis.UniversalOptions{
			Addrs: parsed.Addrs, Username: parsed.Username, Password: parsed.Password, TLSConfig: parsed.TLSConfig,
		}, nil
	}
	if strings.Contains(text, "@") { // the error below would show the password
		return nil, errors.New("a name and a password need a URL that starts with redis://, or --redis-username and --redis-password")
	}
	options := &redis.UniversalOptions{}
	for address := range strings.SplitSeq(text, ",") {
		address = strings.TrimSpace(address)
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, err
		}
		options.Addrs = append(options.Addrs, address)
	}
	return options, nil
}

func secure(options *redis.UniversalOptions, f *flags, log *slog.Logger) error {
	if f.RedisCACertFile == "" && f.RedisCertFile == "" {
		return nil
	}
	config := cmp.Or(options.TLSConfig, &tls.Config{})
	options.TLSConfig = config
	if f.RedisCACertFile != "" {
		authority, err := keypair.ReadAuthority(f.RedisCACertFile)
		if err != nil {
			return fmt.Errorf("--redis-ca-cert-file: %w", err)
		}
		config.RootCAs = authority
	}
	if f.RedisCertFile != "" {
		pair, err := keypair.Open(f.RedisCertFile, f.RedisKeyFile, log)
		if err != nil {
			return fmt.Errorf("--redis-cert-file: %w", err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Current(), nil }
	}
	return nil
}

// checkStore fails for a store that answers but refuses the gateway, as with a wrong password or a plain Redis.
// A store that is away is no reason not to start, and nor is a credential that is only for some services.
func checkStore(ctx context.Context, limits *client.Client) error {
	_, err := limits.Peek(ctx, "ringlimit-gateway", "default")
	if err != nil && !strings.Contains(err.Error(), "is not for the service") {
		return fmt.Errorf("the store at --redis refuses this gateway; check the password, and that it is ringlimit: %w", err)
	}
	return nil
}

// deliverTimeout fits in the five seconds that the chart leaves after a drain.
const deliverTimeout = 3 * time.Second

// deliverOwed gives the store a last chance to hear of the calls that it missed.
func deliverOwed(limits *client.Client, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), deliverTimeout)
	defer cancel()
	if err := limits.Close(ctx); err != nil {
		log.Error("stopping with calls that the store has not recorded", "error", err)
	}
}
