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
	"github.com/ringlimit/ringlimit/node/rules/manage"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/node/support"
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
	DryRun bool `env:"-" help:"Show the difference and whom it would deny now, and change nothing."`
	jsonFlag
	connectFlags
}

// Run reads the file here and sends it in pieces. The node finds the difference, as only it can do so atomically.
func (f *applyRules) Run(in *invocation) error {
	file, err := f.load(in)
	if err != nil {
		return err
	}
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		id, size, err := uploadRules(in, client, file)
		if err != nil {
			return "", err
		}
		done := applied{DryRun: f.DryRun}
		args := []any{ruleCommand, "APPLY", id, size}
		if f.DryRun {
			if done.WouldDeny, err = askImpact(in, client, id, size); err != nil {
				return "", err
			}
			args = append(args, "DRYRUN")
		}
		lines, err := client.Do(in.ctx, args...).StringSlice()
		if err != nil {
			return "", err
		}
		done.Changes, done.Summary = lines[:len(lines)-1], lines[len(lines)-1]
		return f.format(done), nil
	})
}

func uploadRules(in *invocation, client *redis.Client, file *rulefile.File) (id string, size int, err error) {
	id = rand.Text()
	for piece := range slices.Chunk(manage.EncodeUpload(file), uploadPieceBytes) {
		if err := client.Do(in.ctx, ruleCommand, "UPLOAD", id, size, piece).Err(); err != nil {
			return "", 0, err
		}
		size += len(piece)
	}
	return id, size, nil
}

// sendRules applies a file, and returns the lines of the difference.
func sendRules(in *invocation, client *redis.Client, file *rulefile.File) ([]string, error) {
	id, size, err := uploadRules(in, client, file)
	if err != nil {
		return nil, err
	}
	return client.Do(in.ctx, ruleCommand, "APPLY", id, size).StringSlice()
}

type applied struct {
	Changes   []string        `json:"changes"`
	Summary   string          `json:"summary"`
	DryRun    bool            `json:"dry_run"`
	WouldDeny *support.Impact `json:"would_deny,omitempty"`
}

func askImpact(in *invocation, client *redis.Client, id string, size int) (*support.Impact, error) {
	var all support.Impact
	err := scanCluster(in, func(at support.Cursor) (support.Cursor, error) {
		part, err := askJSON[support.Impact](in, client, ruleCommand, "IMPACT", id, size, int64(at))
		all.Add(part)
		return part.Next, err
	})
	return &all, err
}

func (a applied) String() string {
	text := strings.Join(append(a.Changes, a.Summary), "\n")
	if !a.DryRun {
		return text + "\n"
	}
	text += " (dry run: nothing was changed)\n"
	if a.WouldDeny.Users == 0 {
		return text + "Nobody who passes now would be denied.\n"
	}
	rows := [][]string{{"POLICY", "SUBJECT", "SERVICE", "USED", "NEW LIMIT"}}
	for _, s := range a.WouldDeny.Heaviest {
		rows = append(rows, []string{s.Policy, orAny(s.Subject), orAny(s.Service), fmt.Sprint(s.Used), s.Limit})
	}
	return text + fmt.Sprintf("%d who pass now would be denied. The heaviest:\n", a.WouldDeny.Users) + formatTable(rows)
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
	return formatTable(slices.Collect(slices.Chunk(fields, 2)))
}
