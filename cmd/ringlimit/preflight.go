package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ringlimit/ringlimit/cmd/ringlimit/preflight"
	"github.com/ringlimit/ringlimit/resp"
	"github.com/ringlimit/ringlimit/resp/keypair"
)

type preflightCommand struct {
	URL      string `arg:"" env:"-" help:"The Redis to be replaced: redis://[user:password@]host:port[/db], or rediss:// for TLS."`
	Password string `env:"REDISCLI_AUTH" help:"Its password, if the URL has none."`
	Cacert   string `env:"-" placeholder:"FILE" help:"With rediss://, trust this authority instead of the system's."`
	Sample   int    `env:"-" default:"10000" help:"How many keys of each master to look at."`
}

// Run prints what the Redis is used for that ringlimit does not do, and fails if there is any.
func (f *preflightCommand) Run(in *invocation) error {
	options, err := f.options()
	if err != nil {
		return err
	}
	logging.Disable()
	survey, err := preflight.Take(in.ctx, options, f.Sample)
	if err != nil {
		return err
	}
	problems, notes := survey.Judge(resp.HasCommand())
	fmt.Fprintf(in.stdout, "Servers: %d. Kinds of command since their statistics were reset: %d. Keys sampled: %d.\n", survey.Servers, len(survey.Calls), survey.Sampled)
	for _, problem := range problems {
		fmt.Fprintln(in.stdout, "would not work:", problem)
	}
	for _, note := range notes {
		fmt.Fprintln(in.stdout, "note:", note)
	}
	if len(problems) > 0 {
		return errors.New("this Redis is used for things that ringlimit does not do; see docs/migration.md")
	}
	_, err = fmt.Fprintln(in.stdout, "Nothing was found that would not work.")
	return err
}

func (f *preflightCommand) options() (*redis.Options, error) {
	options, err := redis.ParseURL(f.URL)
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL { // which may hold a password
		return nil, errors.New("the URL is malformed; write it as redis://[user:password@]host:port")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; write the URL as redis://host:port", err)
	}
	options.Password, options.DialerRetries = cmp.Or(options.Password, f.Password), 1
	switch {
	case f.Cacert == "":
	case options.TLSConfig == nil:
		err = errors.New("--cacert needs a rediss:// URL")
	default:
		options.TLSConfig.RootCAs, err = keypair.ReadAuthority(f.Cacert)
	}
	return options, err
}
