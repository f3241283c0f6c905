package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
)

type restoreCommand struct {
	File         string `arg:"" help:"A file from ringlimit backup, or - for standard input."`
	KeepRules    bool   `env:"-" xor:"rules" help:"Leave the cluster's rules as they are."`
	ReplaceRules bool   `env:"-" xor:"rules" help:"Put the backup's rules in place of other rules that the cluster has."`
	jsonFlag
	connectFlags
}

// Run checks a file before it changes anything. Standard input or a pipe can only be checked as it comes.
func (f *restoreCommand) Run(in *invocation) error {
	if f.File == "-" {
		return f.restore(in, os.Stdin)
	}
	file, err := os.Open(f.File)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return f.restore(in, file)
	}
	if err := readBackup(file, func(int, int, []byte) error { return nil }); err != nil {
		return fmt.Errorf("cannot restore %s: %w", f.File, err)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return f.restore(in, file)
}

func (f *restoreCommand) restore(in *invocation, file io.Reader) error {
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		t := newTransfer(in, "Restored")
		t.Rules, t.Skipped = "none in the backup", new(skipped)
		err := readBackup(file, func(kind, partition int, data []byte) (err error) {
			switch kind {
			case backupRules:
				t.Rules, err = f.restoreRules(in, client, data)
			case backupGap:
				t.MayLack.Add(string(data))
			case backupPiece:
				err = restorePiece(in, client, partition, data, t)
			}
			return err
		})
		if err != nil && t.Counts > 0 {
			err = fmt.Errorf("%w (a part may have been restored; restoring again doubles nothing)", err)
		}
		return t.summary(f.jsonFlag), err
	})
}

func (f *restoreCommand) restoreRules(in *invocation, client *redis.Client, saved []byte) (outcome string, err error) {
	if f.KeepRules {
		return "kept", nil
	}
	current, embedded, err := embeddedRules(in, client)
	switch {
	case err != nil || !embedded:
		return "kept, as they come from a file or PostgreSQL", err
	case current == string(saved):
		return "unchanged", nil
	case !f.ReplaceRules && hasRules(current):
		return "", errors.New("the cluster has other rules than the backup: give --keep-rules or --replace-rules")
	}
	return "restored", applySavedRules(in, client, saved)
}

func applySavedRules(in *invocation, client *redis.Client, saved []byte) error {
	file, err := rulefile.Parse(saved)
	if err != nil {
		return err
	}
	file.Omitted = rulefile.Omitted{} // what a backup lacks, the cluster lacked
	id, size, err := uploadRules(in, client, file)
	if err != nil {
		return err
	}
	return client.Do(in.ctx, ruleCommand, "APPLY", id, size, "FORCE").Err()
}

func hasRules(exported string) bool {
	var none strings.Builder
	for line := range rulefile.Lines(rules.NewTable(nil)) {
		none.WriteString(line)
	}
	return exported != none.String()
}

func restorePiece(in *invocation, client *redis.Client, partition int, piece []byte, t *transfer) error {
	t.add(partition, piece)
	offset := max(len(piece)-uploadPieceBytes, 0)
	id, err := upload(in, client, backupCommandName, "STAGE", piece[:offset])
	if err != nil {
		return err
	}
	reply, err := askBackup(in, client, "WRITE", id, offset, piece[offset:], partition)
	if err == nil {
		t.skip(reply)
	}
	return err
}
