package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/node/rules/live"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const backupCommandName = "RATELIMIT.BACKUP"

// A transfer counts what a backup or a restore has done, and shows that on a terminal.
type transfer struct {
	Counts int    `json:"counts"` // with values; one that changed meanwhile may be counted twice
	Rules  string `json:"rules"`  // what became of them

	verb     string
	progress *progress
}

func newTransfer(in *invocation, verb string) *transfer {
	return &transfer{verb: verb, progress: newProgress(in)}
}

func (t *transfer) add(partition int, piece []byte) {
	fields := wire.NewReader(piece)
	fields.Int() // the writer's clock, which comes before the ops
	t.Counts += countsIn(fields.Rest())
	t.progress.show("%d%%, %d counts", 100*partition/ring.Partitions, t.Counts)
}

// countsIn takes the parts of a count, one for each origin, as one. A record's ops lie side by side.
func countsIn(ops []byte) (counts int) {
	var o op.Op
	var record []op.Op
	for list := op.NewReader(ops); list.More() && list.Next(&o) == nil; {
		if o.Action != op.Put || o.Mark {
			continue
		}
		if len(record) > 0 && !sameRecord(&record[0], &o) {
			record = record[:0]
		}
		if !slices.ContainsFunc(record, func(part op.Op) bool { return part.Type == o.Type && part.ID == o.ID }) {
			record = append(record, o)
			counts++
		}
	}
	return counts
}

func sameRecord(a, b *op.Op) bool {
	return a.Kind == b.Kind && bytes.Equal(a.User, b.User) && bytes.Equal(a.Service, b.Service)
}

func (t *transfer) summary(output jsonFlag) string {
	t.progress.clear()
	return output.format(t)
}

func (t *transfer) String() string {
	return fmt.Sprintf("%s %d counts and values. Rules: %s.\n", t.verb, t.Counts, t.Rules)
}

type backupCommand struct {
	File string `arg:"" help:"The file to write, or - for standard output."`
	jsonFlag
	connectFlags
}

// Run replaces the file only once the backup is whole.
func (f *backupCommand) Run(in *invocation) error {
	if f.File == "-" {
		return f.write(&invocation{in.ctx, in.stderr, in.stderr}, in.stdout, func() error { return nil })
	}
	if info, err := os.Lstat(f.File); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file, and would be replaced: name a file, or - for standard output", f.File)
	}
	file, err := renameio.NewPendingFile(f.File, renameio.WithTempDir(filepath.Dir(f.File)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	return f.write(in, file, file.CloseAtomicallyReplace)
}

func (f *backupCommand) write(in *invocation, file io.Writer, finish func() error) error {
	return f.printFrom(in, func(client *redis.Client) (string, error) {
		t := newTransfer(in, "Saved")
		_, err := file.Write(backupFormat.Header(""))
		if err == nil {
			t.Rules, err = backUpRules(in, client, file)
		}
		for partition := 0; partition < ring.Partitions && err == nil; partition++ {
			err = backUpPartition(in, client, file, partition, t)
		}
		if err == nil {
			err = writeBackupSection(file, backupEnd, 0, "")
		}
		if err == nil {
			err = finish()
		}
		return t.summary(f.jsonFlag), err
	})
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
		reply, err := client.Do(in.ctx, backupCommandName, "READ", partition, cursor).StringSlice()
		if err != nil {
			return err
		}
		if len(reply) != 2 {
			return errors.New("the node's reply is not a piece of a backup")
		}
		cursor = reply[0]
		t.add(partition, []byte(reply[1]))
		if err := writeBackupSection(file, backupPiece, partition, reply[1]); err != nil || cursor == "" {
			return err
		}
	}
}
