package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/rules/manage"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/node/support"
)

type applyRules struct {
	rulesFile
	DryRun bool `env:"-" help:"Show the difference and whom it would deny now, and change nothing."`
	Force  bool `env:"-" help:"Go ahead even if it abandons calendar counts or removes over 100 rules or profiles."`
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
		if f.Force {
			args = append(args, "FORCE")
		}
		lines, err := client.Do(in.ctx, args...).StringSlice()
		if err != nil {
			return "", explainForce(err)
		}
		done.read(lines)
		return f.format(done), nil
	})
}

// explainForce names the flag where the node names its keyword.
func explainForce(err error) error {
	if reasons, ok := strings.CutSuffix(err.Error(), manage.ForceHint); ok {
		return errors.New(strings.TrimPrefix(reasons, "ERR ") + "Give --force to go ahead")
	}
	return err
}

func uploadRules(in *invocation, client *redis.Client, file *rulefile.File) (id string, size int, err error) {
	data := manage.EncodeUpload(file)
	id, err = upload(in, client, ruleCommand, "UPLOAD", data)
	return id, len(data), err
}

const uploadPieceBytes = 256 << 10

// upload sends data to a subcommand of package upload, under a new id.
func upload(in *invocation, client *redis.Client, command, subcommand string, data []byte) (id string, err error) {
	id = rand.Text()
	for at := 0; at < len(data) && err == nil; at += uploadPieceBytes {
		err = client.Do(in.ctx, command, subcommand, id, at, data[at:min(at+uploadPieceBytes, len(data))]).Err()
	}
	return id, err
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

type applied struct {
	Changes   []string        `json:"changes"`
	Warnings  []string        `json:"warnings,omitempty"` // why it needs --force
	Summary   string          `json:"summary"`
	DryRun    bool            `json:"dry_run"`
	WouldDeny *support.Impact `json:"would_deny,omitempty"`
}

// read takes the reply to APPLY.
func (a *applied) read(lines []string) {
	a.Changes, a.Summary = []string{}, lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		if warning, ok := strings.CutPrefix(line, manage.WarningMark); ok {
			a.Warnings = append(a.Warnings, warning)
		} else {
			a.Changes = append(a.Changes, line)
		}
	}
}

func (a applied) String() string {
	text := strings.Join(append(a.Changes, a.Summary), "\n")
	if !a.DryRun {
		return text + "\n" + a.warn("It needed --force, as it:")
	}
	return text + " (dry run: nothing was changed)\n" + formatImpact(a.WouldDeny) + a.warn("It needs --force, as it:")
}

func (a applied) warn(heading string) string {
	if len(a.Warnings) == 0 {
		return ""
	}
	return heading + "\n  " + strings.Join(a.Warnings, "\n  ") + "\n"
}

func formatImpact(impact *support.Impact) string {
	if impact.Users == 0 {
		return "Nobody who passes now would be denied.\n"
	}
	rows := [][]string{{"POLICY", "SUBJECT", "SERVICE", "USED", "NEW LIMIT"}}
	for _, s := range impact.Heaviest {
		rows = append(rows, []string{s.Policy, orAny(s.Subject), orAny(s.Service), fmt.Sprint(s.Used), s.Limit})
	}
	return fmt.Sprintf("%d who pass now would be denied. The heaviest:\n", impact.Users) + formatTable(rows)
}
