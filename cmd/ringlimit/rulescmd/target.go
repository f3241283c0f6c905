package rulescmd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// patience allows for a million rules going into PostgreSQL.
const patience = 3 * time.Minute

// target is the flags that reach a node. They have the node's own names, so its environment serves here too.
type target struct {
	Node          string   `default:"127.0.0.1:6379" placeholder:"HOST:PORT" help:"Any node of the cluster (${default})."`
	Requirepass   []string `sep:"none" placeholder:"SECRET" help:"The node's password."`
	Adminpass     []string `sep:"none" placeholder:"SECRET" help:"The node's admin password."`
	TLS           bool     `help:"Use TLS. The next three flags imply it."`
	TLSCACertFile string   `name:"tls-ca-cert-file" placeholder:"FILE" help:"Trust this authority."`
	TLSCertFile   string   `and:"tls" placeholder:"FILE" help:"Show this client certificate."`
	TLSKeyFile    string   `and:"tls" placeholder:"FILE" help:"The certificate's key."`
}

// talk runs a conversation on one connection, which never sends a command twice.
func (t *target) talk(conversation func(context.Context, *redis.Client) error) error {
	if _, _, err := net.SplitHostPort(t.Node); err != nil {
		return errors.New("--node must be host:port")
	}
	options := &redis.Options{Addr: t.Node, PoolSize: 1, MaxRetries: -1, DialerRetries: 1, ReadTimeout: patience}
	if len(t.Adminpass) > 0 {
		options.Username, options.Password = "admin", t.Adminpass[0]
	} else if len(t.Requirepass) > 0 {
		options.Password = t.Requirepass[0]
	}
	var err error
	if options.TLSConfig, err = t.tlsConfig(); err != nil {
		return err
	}
	logging.Disable() // it would repeat the error
	node := redis.NewClient(options)
	defer node.Close()
	switch err := conversation(context.Background(), node); {
	case redis.HasErrorPrefix(err, "NOPERM"):
		return fmt.Errorf("%s needs its admin password; give --adminpass or RINGLIMIT_ADMINPASS", t.Node)
	case redis.HasErrorPrefix(err, "NOAUTH"):
		return fmt.Errorf("%s needs a password; give --requirepass or --adminpass", t.Node)
	case err != nil:
		return fmt.Errorf("%s: %w", t.Node, err)
	}
	return nil
}

func (t *target) tlsConfig() (*tls.Config, error) {
	if !t.TLS && t.TLSCACertFile == "" && t.TLSCertFile == "" {
		return nil, nil
	}
	config := new(tls.Config)
	if t.TLSCertFile != "" {
		pair, err := tls.LoadX509KeyPair(t.TLSCertFile, t.TLSKeyFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert-file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if t.TLSCACertFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(t.TLSCACertFile)
	if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s holds no PEM certificate", t.TLSCACertFile)
	}
	return config, err
}
