package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/manage"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
)

const ruleCommand = "RATELIMIT.RULE"

type rulesCommands struct {
	Check   checkRules   `cmd:"" help:"Check a rules file."`
	Apply   applyRules   `cmd:"" help:"Make a file the cluster's rules, all or nothing, and show the difference."`
	Export  exportRules  `cmd:"" help:"Print the cluster's rules, policies, groups and profiles as a file."`
	Explain explainRules `cmd:"" help:"Show each policy's rule for a call."`
}

type rulesFile struct {
	File string `arg:"" help:"The rules file, or - for standard input."`
}

// load reads the file, and prints its notes.
func (f rulesFile) load(in *invocation) (file *rulefile.File, err error) {
	if f.File == "-" {
		file, err = rulefile.Read(os.Stdin, "standard input", 0)
	} else {
		file, err = rulefile.Load(f.File, 0)
	}
	if err != nil {
		return nil, err
	}
	for _, note := range file.Notes {
		fmt.Fprintln(in.stderr, "note:", note)
	}
	return file, nil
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
	for _, note := range rules.NewSet(file.Table, file.Table).Overlaps() {
		fmt.Fprintln(in.stderr, "note:", note)
	}
	summary := fmt.Sprintf("valid; rules: %d, shadow rules: %d, group members: %d",
		file.Count(rules.Enforced), file.Count(rules.Shadow), file.Count(rules.Member))
	if n := len(file.Policies()); n > 0 {
		summary += fmt.Sprintf(", policies besides default: %d", n)
	}
	if n := file.Count(rules.UserProfile) + file.Count(rules.AccountProfile); n > 0 {
		summary += fmt.Sprintf(", profiles: %d", n)
	}
	_, err = fmt.Fprintln(in.stdout, summary)
	return err
}

type exportRules struct{ connectFlags }

// Run prints a file that apply takes.
func (f *exportRules) Run(in *invocation) error {
	return f.printFrom(in, func(client *redis.Client) (string, error) { return client.Do(in.ctx, ruleCommand, "EXPORT").Text() })
}

type explainRules struct {
	User    string `arg:"" help:"The user."`
	Service string `arg:"" help:"The service."`
	callerFlags
	Cost []string `env:"-" placeholder:"[UNIT=]N" help:"A cost of the call. Give it once for each unit."`
	File string   `env:"-" placeholder:"FILE" help:"Ask this rules file instead of a node."`
	connectFlags
}

// Run asks a node or a file.
func (f *explainRules) Run(in *invocation) error {
	words := append([][]byte{[]byte(f.User), []byte(f.Service)}, f.options()...)
	for _, cost := range f.Cost {
		words = append(append(words, []byte("COST")), bytes.SplitN([]byte(cost), []byte("="), 2)...)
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
	return formatTable(slices.Collect(slices.Chunk(fields, 2)))
}
