package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/manage"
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
	Apply   applyRules   `cmd:"" help:"Make a file the cluster's rules, policies and groups, all or nothing, and show the difference."`
	Export  exportRules  `cmd:"" help:"Print the cluster's rules, policies and groups as a file."`
	Explain explainRules `cmd:"" help:"Show each policy's rule for a call."`
}

type rulesFile struct {
	File string `arg:"" help:"The rules file, or - for standard input."`
}

// load reads the file, and prints its notes.
func (f rulesFile) load(in *invocation) (file *rulefile.File, err error) {
	if f.File == "-" {
		file, err = rulefile.Read(os.Stdin, "standard input")
	} else {
		file, err = rulefile.Load(f.File)
	}
	if err != nil {
		return nil, err
	}
	for _, note := range file.Notes {
		fmt.Fprintln(in.stderr, "note:", note)
	}
	return file, nil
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
	file, err := f.load(in)
	if err != nil {
		return err
	}
	if file.OutOfReach != nil {
		return fmt.Errorf("%s: %w", f.File, file.OutOfReach)
	}
	summary := fmt.Sprintf("valid; rules: %d, shadow rules: %d, group members: %d",
		file.Count(rules.Enforced), file.Count(rules.Shadow), file.Count(rules.Member))
	if n := file.Count(rules.Definition); n > 0 {
		summary += fmt.Sprintf(", policies besides default: %d", n)
	}
	_, err = fmt.Fprintln(in.stdout, summary)
	return err
}

type applyRules struct {
	rulesFile
	DryRun bool `env:"-" help:"Show the difference and change nothing."`
	connectFlags
}

// Run reads the file here and sends it in pieces. The node finds the difference, as only it can do so atomically.
func (f *applyRules) Run(in *invocation) error {
	file, err := f.load(in)
	if err != nil {
		return err
	}
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		var options []any
		end := "\n"
		if f.DryRun {
			options, end = []any{"DRYRUN"}, " (dry run: nothing was changed)\n"
		}
		lines, err := sendRules(in, client, file, options...)
		return strings.Join(lines, "\n") + end, err
	})
}

// sendRules applies a file, and returns the lines of the difference.
func sendRules(in *invocation, client *redis.Client, file *rulefile.File, options ...any) ([]string, error) {
	id, size := rand.Text(), 0
	for piece := range slices.Chunk(manage.EncodeUpload(file), uploadPieceBytes) {
		if err := client.Do(in.ctx, ruleCommand, "UPLOAD", id, size, piece).Err(); err != nil {
			return nil, err
		}
		size += len(piece)
	}
	return client.Do(in.ctx, append([]any{ruleCommand, "APPLY", id, size}, options...)...).StringSlice()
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
	Account string `env:"-" placeholder:"NAME" help:"The account that the caller passes."`
	Address string `env:"-" placeholder:"IP" help:"The address that the caller passes."`
	File    string `env:"-" placeholder:"FILE" help:"Ask this rules file instead of a node."`
	connectFlags
}

// Run asks a node or a file.
func (f *explainRules) Run(in *invocation) error {
	words := [][]byte{[]byte(f.User), []byte(f.Service)}
	for _, option := range [][2]string{{"GROUP", f.Group}, {"ACCOUNT", f.Account}, {"ADDRESS", f.Address}} {
		if option[1] != "" {
			words = append(words, []byte(option[0]), []byte(option[1]))
		}
	}
	if f.File != "" {
		return f.explainFile(in, words)
	}
	args := []any{ruleCommand, "EXPLAIN"}
	for _, word := range words {
		args = append(args, word)
	}
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		fields, err := client.Do(in.ctx, args...).StringSlice()
		return formatFields(fields), err
	})
}

func (f *explainRules) explainFile(in *invocation, words [][]byte) error {
	file, err := rulesFile{f.File}.load(in)
	if err != nil {
		return err
	}
	fields, err := manage.Explain(rules.NewSet(file.Table, file.Table), words, 0)
	if err == nil {
		_, err = fmt.Fprint(in.stdout, formatFields(fields))
	}
	return err
}

func formatFields(fields []string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for field := range slices.Chunk(fields, 2) {
		fmt.Fprintln(columns, strings.Join(field, "\t"))
	}
	_ = columns.Flush() // a Builder cannot fail
	return text.String()
}
