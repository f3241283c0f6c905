package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/command"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
)

const (
	ruleCommand      = "RATELIMIT.RULE"
	uploadPieceBytes = 256 << 10
	// rulesTimeout allows for a million rules going into PostgreSQL.
	rulesTimeout = 3 * time.Minute
)

type rulesCommands struct {
	Check   checkRules   `cmd:"" help:"Check a rules file."`
	Apply   applyRules   `cmd:"" help:"Make a file the cluster's rules and groups, all or nothing, and show the difference."`
	Export  exportRules  `cmd:"" help:"Print the cluster's rules and groups as a file."`
	Explain explainRules `cmd:"" help:"Show which rule gives a user and service their limits."`
}

type rulesFile struct {
	File string `arg:"" help:"The rules file, or - for standard input."`
}

func (f rulesFile) load() (*rules.Table, error) {
	if f.File == "-" {
		return rulefile.Read(os.Stdin, "standard input")
	}
	return rulefile.Load(f.File)
}

// printFrom prints what a conversation with a node returns.
func (f *connectFlags) printFrom(in *invocation, ask func(*redis.Client) (string, error)) error {
	client, err := f.connect(in)
	if err != nil {
		return err
	}
	defer client.Close()
	text, err := ask(client.WithTimeout(rulesTimeout))
	if redis.HasErrorPrefix(err, "NOPERM") {
		return errors.New("the node needs its admin password: give --adminpass, or set RINGLIMIT_ADMINPASS")
	}
	if err == nil {
		_, err = fmt.Fprint(in.stdout, text)
	}
	return err
}

type checkRules struct{ rulesFile }

// Run needs no node.
func (f *checkRules) Run(in *invocation) error {
	t, err := f.load()
	if err == nil {
		_, err = fmt.Fprintf(in.stdout, "valid; rules: %d, shadow rules: %d, group members: %d\n",
			t.Count(rules.Enforced), t.Count(rules.Shadow), t.Count(rules.Member))
	}
	return err
}

type applyRules struct {
	rulesFile
	DryRun bool `env:"-" help:"Show the difference and change nothing."`
	connectFlags
}

// Run reads the file here and sends it in pieces. The node finds the difference, as only it can do so atomically.
func (f *applyRules) Run(in *invocation) error {
	table, err := f.load()
	if err != nil {
		return err
	}
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		id, size := rand.Text(), 0
		for piece := range slices.Chunk(command.EncodeUpload(table), uploadPieceBytes) {
			if err := client.Do(in.ctx, ruleCommand, "UPLOAD", id, size, piece).Err(); err != nil {
				return "", err
			}
			size += len(piece)
		}
		args, end := []any{ruleCommand, "APPLY", id, size}, "\n"
		if f.DryRun {
			args, end = append(args, "DRYRUN"), " (dry run: nothing was changed)\n"
		}
		lines, err := client.Do(in.ctx, args...).StringSlice()
		return strings.Join(lines, "\n") + end, err
	})
}

type exportRules struct{ connectFlags }

// Run prints a file that apply takes.
func (f *exportRules) Run(in *invocation) error {
	return f.printFrom(in, func(client *redis.Client) (string, error) { return client.Do(in.ctx, ruleCommand, "EXPORT").Text() })
}

type explainRules struct {
	User    string `arg:"" help:"The user."`
	Service string `arg:"" help:"The service."`
	Group   string `env:"-" placeholder:"NAME" help:"The group that the caller passes."`
	File    string `env:"-" placeholder:"FILE" help:"Ask this rules file instead of a node."`
	connectFlags
}

// Run asks a node or a file.
func (f *explainRules) Run(in *invocation) error {
	if f.File != "" {
		return f.explainFile(in)
	}
	args := []any{ruleCommand, "EXPLAIN", f.User, f.Service}
	if f.Group != "" {
		args = append(args, "GROUP", f.Group)
	}
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		fields, err := client.Do(in.ctx, args...).StringSlice()
		return formatFields(fields), err
	})
}

func (f *explainRules) explainFile(in *invocation) error {
	table, err := rulesFile{f.File}.load()
	if err := errors.Join(err, command.CheckNames(f.User, f.Service)); err != nil {
		return err
	}
	set := rules.Set{Stored: table, Overrides: table}
	_, err = fmt.Fprint(in.stdout, formatFields(command.Explain(set.Explain(f.User, f.Service, f.Group), 0)))
	return err
}

func formatFields(fields []string) (text string) {
	for i := 1; i < len(fields); i += 2 {
		text += fmt.Sprintf("%-9s %s\n", fields[i-1], fields[i])
	}
	return text
}
