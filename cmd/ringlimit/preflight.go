package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ringlimit/ringlimit/cmd/ringlimit/preflight"
	"github.com/ringlimit/ringlimit/resp/keypair"
)

type preflightCommand struct {
	URL      string `arg:"" help:"The Redis to be replaced: redis://[user:password@]host:port[/db], or rediss:// for TLS."`
	Password string `env:"REDISCLI_AUTH" help:"Its password, if the URL has none."`
	Cacert   string `env:"-" placeholder:"FILE" help:"With rediss://, trust this authority instead of the system's."`
	Sample   int    `env:"-" default:"10000" help:"How many keys of each database and master to look at."`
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
	fmt.Fprintf(in.stdout, "Servers: %d. Kinds of command since their statistics were reset: %d. Keys sampled: %d.\n",
		survey.Servers, len(survey.Calls), survey.Sampled)
	scheme := "redis"
	if options.TLSConfig != nil {
		scheme = "rediss"
	}
	return printVerdict(in.stdout, survey.Judge(scheme+"://RINGLIMIT:6379"))
}

func printVerdict(out io.Writer, verdict *preflight.Verdict) error {
	printEach := func(label string, lines []string) {
		for _, line := range lines {
			fmt.Fprintln(out, label, line)
		}
	}
	printEach("would not work:", verdict.Problems)
	printEach("not checked:", verdict.Unchecked)
	printEach("note:", verdict.Notes)
	printEach("use:", verdict.URLs)
	summary := "Nothing was found that would not work."
	switch {
	case len(verdict.Problems) > 0:
		return errors.New("a change of host alone would not work for this Redis; see docs/migration.md")
	case len(verdict.Unchecked) > 0:
		summary = "Not everything could be checked. Move one instance first, and watch error_replies in INFO stats."
	}
	_, err := fmt.Fprintln(out, summary)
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
