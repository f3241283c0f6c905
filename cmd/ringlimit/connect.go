package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/resp/keypair"
)

// longTimeout bounds a command that may take a while. It allows for a million rules going into PostgreSQL.
const longTimeout = 3 * time.Minute

// connectFlags say how an operator's command reaches a node.
type connectFlags struct {
	Addr          string `default:"127.0.0.1:6379" placeholder:"HOST:PORT" help:"Any node of the cluster."`
	Username      string `placeholder:"NAME" help:"The name of a credential in the node's users file, to go with --password."`
	Password      string `env:"RINGLIMIT_PASSWORD,RINGLIMIT_REQUIREPASS" help:"The password, if the node needs one."`
	PasswordFile  string `env:"RINGLIMIT_PASSWORD_FILE,RINGLIMIT_REQUIREPASS_FILE" placeholder:"FILE" help:"File with the password."`
	Adminpass     string `placeholder:"PASSWORD" help:"The admin password, which serves in place of --password unless there is a --username."`
	AdminpassFile string `placeholder:"FILE" help:"File with the admin password."`
	TLS           bool   `name:"tls" help:"Use TLS."`
	Cacert        string `placeholder:"FILE" help:"Use TLS, and trust this authority instead of the system's."`
	Cert          string `placeholder:"FILE" and:"client" help:"Use TLS with this client certificate."`
	Key           string `placeholder:"FILE" and:"client" help:"Its key."`
}

// connect returns a client that has been answered once, and never sends a command twice.
func (f *connectFlags) connect(in *invocation) (*redis.Client, error) {
	if strings.ContainsAny(f.Addr, "@/") { // the errors below would repeat a password
		return nil, errors.New("--addr takes HOST:PORT, not a URL; give a credential as --username and --password")
	}
	password, err := oneSecret("--password", f.Password, f.PasswordFile)
	adminPassword, adminErr := oneSecret("--adminpass", f.Adminpass, f.AdminpassFile)
	if err := cmp.Or(err, adminErr); err != nil {
		return nil, err
	}
	options := &redis.Options{Addr: f.Addr, Username: f.Username, Password: password, MaxRetries: -1, DialerRetries: 1}
	if adminPassword != "" && f.Username == "" {
		options.Username, options.Password = "admin", adminPassword
	}
	if options.TLSConfig, err = f.tlsConfig(); err != nil {
		return nil, err
	}
	logging.Disable()
	client := redis.NewClient(options)
	if err := client.Ping(in.ctx).Err(); err != nil {
		_ = client.Close()
		hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
		if hungUp && options.TLSConfig == nil {
			err = fmt.Errorf("%w; if it uses TLS, give --tls or --cacert", err)
		}
		if advice := adviseLogIn(err, options); advice != "" {
			err = fmt.Errorf("%w %s", err, advice)
		}
		return nil, fmt.Errorf("cannot use the node at %s: %w", f.Addr, err)
	}
	return client, nil
}

// adviseLogIn names the flag that a refused login may lack.
func adviseLogIn(err error, sent *redis.Options) string {
	switch {
	case redis.HasErrorPrefix(err, "NOAUTH"):
		return "Give --password, or set RINGLIMIT_PASSWORD"
	case redis.HasErrorPrefix(err, "WRONGPASS") && (sent.Username == "" || sent.Username == auth.AdminName):
		return "A password of the users file goes in --password, with its --username"
	}
	return ""
}

func (f *connectFlags) tlsConfig() (config *tls.Config, err error) {
	if !f.TLS && f.Cacert == "" && f.Cert == "" {
		return nil, nil
	}
	config = &tls.Config{}
	if f.Cacert != "" {
		config.RootCAs, err = keypair.ReadAuthority(f.Cacert)
	}
	if f.Cert != "" && err == nil {
		config.Certificates = make([]tls.Certificate, 1)
		config.Certificates[0], err = tls.LoadX509KeyPair(f.Cert, f.Key)
	}
	return config, err
}

// printFrom prints what a conversation with a node returns.
func (f *connectFlags) printFrom(in *invocation, ask func(*redis.Client) (string, error)) error {
	client, err := f.connect(in)
	if err != nil {
		return err
	}
	defer client.Close()
	text, err := ask(client.WithTimeout(longTimeout))
	if redis.HasErrorPrefix(err, "NOPERM the credential "+auth.DefaultName+" lacks") {
		return errors.New("the node needs its admin password: give --adminpass, or set RINGLIMIT_ADMINPASS; or give a --username that has the right")
	}
	if err == nil {
		_, err = fmt.Fprint(in.stdout, text)
	}
	return err
}
