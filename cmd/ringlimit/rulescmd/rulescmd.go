// Package rulescmd is `ringlimit rules`: the operator's commands for rules files and the rules of a running cluster.
package rulescmd

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/command"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
)

const (
	ruleCommand = "RATELIMIT.RULE"
	pieceBytes  = 256 << 10
)

// Commands is the kong definition of the subcommands.
type Commands struct {
	Check   check   `cmd:"" help:"Check a rules file."`
	Apply   apply   `cmd:"" help:"Make a file the cluster's rules and groups, all or nothing, and show the difference."`
	Export  export  `cmd:"" help:"Print the cluster's rules and groups as a file."`
	Explain explain `cmd:"" help:"Show which rule gives a user and service their limits."`
}

type fileArg struct {
	File string `arg:"" help:"The rules file, or - for standard input."`
}

func load(path string) (*rules.Table, error) {
	if path == "-" {
		return rulefile.Read(os.Stdin, "standard input")
	}
	return rulefile.Load(path)
}

type check struct{ fileArg }

func (c *check) Run(k *kong.Context) error {
	t, err := load(c.File)
	if err == nil {
		_, err = fmt.Fprintf(k.Stdout, "valid: %d rules, %d shadow rules, %d group members\n",
			t.Count(rules.Enforced), t.Count(rules.Shadow), t.Count(rules.Member))
	}
	return err
}

type apply struct {
	fileArg
	DryRun bool `env:"-" help:"Show the difference and change nothing."`
	target
}

func (a *apply) Run(k *kong.Context) error {
	table, err := load(a.File)
	if err != nil {
		return err
	}
	return a.talk(func(ctx context.Context, node *redis.Client) error {
		id, size := rand.Text(), 0
		for piece := range slices.Chunk(command.EncodeUpload(table), pieceBytes) {
			if err := node.Do(ctx, ruleCommand, "UPLOAD", id, size, piece).Err(); err != nil {
				return err
			}
			size += len(piece)
		}
		args, note := []any{ruleCommand, "APPLY", id, size}, ""
		if a.DryRun {
			args, note = append(args, "DRYRUN"), " (dry run: nothing was changed)"
		}
		lines, err := node.Do(ctx, args...).StringSlice()
		if err == nil {
			_, err = fmt.Fprintln(k.Stdout, strings.Join(lines, "\n")+note)
		}
		return err
	})
}

type export struct{ target }

func (e *export) Run(k *kong.Context) error {
	return e.talk(func(ctx context.Context, node *redis.Client) error {
		text, err := node.Do(ctx, ruleCommand, "EXPORT").Text()
		if err == nil {
			_, err = fmt.Fprint(k.Stdout, text)
		}
		return err
	})
}

type explain struct {
	User    string `arg:"" help:"The user."`
	Service string `arg:"" help:"The service."`
	Group   string `env:"-" placeholder:"NAME" help:"The group that the caller passes."`
	File    string `env:"-" placeholder:"FILE" help:"Ask this rules file instead of a node."`
	target
}

func (e *explain) Run(k *kong.Context) error {
	fields, err := e.ask()
	for pair := range slices.Chunk(fields, 2) {
		_, err = fmt.Fprintf(k.Stdout, "%-9s %s\n", pair[0], pair[len(pair)-1])
	}
	return err
}

func (e *explain) ask() (fields []string, err error) {
	if err := command.CheckNames(e.User, e.Service); err != nil {
		return nil, err
	}
	if e.File != "" {
		table, err := load(e.File)
		if err != nil {
			return nil, err
		}
		set := rules.Set{Stored: table, Overrides: table}
		return command.Explain(set.Explain(e.User, e.Service, e.Group), 0), nil
	}
	args := []any{ruleCommand, "EXPLAIN", e.User, e.Service}
	if e.Group != "" {
		args = append(args, "GROUP", e.Group)
	}
	err = e.talk(func(ctx context.Context, node *redis.Client) error {
		fields, err = node.Do(ctx, args...).StringSlice()
		return err
	})
	return fields, err
}
