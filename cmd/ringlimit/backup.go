package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/ring"
)

const backupCommandName = "RATELIMIT.BACKUP"

type backupCommand struct {
	File string `arg:"" help:"The file to write, or - for standard output."`
	partialFlag
	jsonFlag
	connectFlags
}

// Run replaces the file only once the backup has ended.
func (f *backupCommand) Run(in *invocation) error {
	if f.File == "-" {
		return f.write(&invocation{in.ctx, in.stderr, in.stderr}, in.stdout, func(scan.Gaps) error { return nil })
	}
	earlier, err := os.Lstat(f.File)
	if err == nil && !earlier.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file, and would be replaced: name a file, or - for standard output", f.File)
	}
	file, err := renameio.NewPendingFile(f.File, renameio.WithTempDir(filepath.Dir(f.File)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	return f.write(in, file, func(gaps scan.Gaps) error {
		if earlier == nil || f.accepts(gaps) {
			return file.CloseAtomicallyReplace()
		}
		// The earlier backup may be the only copy of what is missing.
		fmt.Fprintf(in.stderr, "ringlimit: %[1]s stays as it was, and this backup goes to %[1]s.partial\n", f.File)
		return errors.Join(file.Sync(), os.Rename(file.Name(), f.File+".partial"))
	})
}

func (f *backupCommand) write(in *invocation, file io.Writer, finish func(scan.Gaps) error) error {
	t := newTransfer(in, "Saved")
	err := f.printFrom(in, func(client *redis.Client) (string, error) {
		err := backUp(in, client, file, t)
		if err == nil {
			err = finish(t.MayLack)
		}
		return t.summary(f.jsonFlag), err
	})
	return cmp.Or(err, f.report(in, t.MayLack))
}

func backUp(in *invocation, client *redis.Client, file io.Writer, t *transfer) (err error) {
	if _, err := file.Write(backupFormat.Header("")); err != nil {
		return err
	}
	if t.Rules, err = backUpRules(in, client, file); err != nil {
		return err
	}
	for partition := range ring.Partitions {
		if err := backUpPartition(in, client, file, partition, t); err != nil {
			return err
		}
	}
	for _, gap := range t.MayLack {
		if err := writeBackupSection(file, backupGap, 0, gap); err != nil {
			return err
		}
	}
	return writeBackupSection(file, backupEnd, 0, "")
}

// embeddedRules returns a cluster's rules as a file, unless they come from elsewhere.
func embeddedRules(in *invocation, client *redis.Client) (text string, embedded bool, err error) {
	info, err := client.Info(in.ctx, "rules").Result()
	if err != nil || !strings.Contains(info, "\nrules_source:"+live.Embedded+"\r") {
		return "", false, err
	}
	text, err = client.Do(in.ctx, ruleCommand, "EXPORT").Text()
	return text, true, err
}

func backUpRules(in *invocation, client *redis.Client, file io.Writer) (outcome string, err error) {
	text, embedded, err := embeddedRules(in, client)
	if err != nil || !embedded {
		return "not saved, as they come from a file or PostgreSQL", err
	}
	return "saved", writeBackupSection(file, backupRules, 0, text)
}

// backUpPartition asks for one piece at a time, which is the pace at which calls hardly notice.
func backUpPartition(in *invocation, client *redis.Client, file io.Writer, partition int, t *transfer) error {
	for cursor := ""; ; {
		reply, err := askBackup(in, client, "READ", partition, cursor, "PARTIAL")
		if err != nil {
			return err
		}
		cursor = string(reply.name(0))
		piece := string(reply.name(1))
		t.add(partition, []byte(piece))
		t.MayLack.Add(textsOf(reply[2])...)
		if err := writeBackupSection(file, backupPiece, partition, piece); err != nil || cursor == "" {
			return err
		}
	}
}

// askBackup sends READ or WRITE, each of which replies with three elements.
func askBackup(in *invocation, client *redis.Client, args ...any) (replyRow, error) {
	reply, err := client.Do(in.ctx, append([]any{backupCommandName}, args...)...).Result()
	if err == nil && len(rowOf(reply)) != 3 {
		err = errors.New("the node's reply has an unknown form; use the ringlimit of the node's own release")
	}
	return rowOf(reply), err
}
