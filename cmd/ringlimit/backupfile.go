package main

import (
	"errors"
	"io"

	"github.com/ringlimit/ringlimit/replication/disk/section"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

var backupFormat = section.Format{Name: "backup", Version: 2}

// Each section of a backup is its kind, a partition and data.
const (
	backupRules = iota // the embedded rules as a rules file; it comes first, if at all
	backupPiece        // as RATELIMIT.BACKUP READ gave it
	backupEnd
	backupGap // says what the backup may lack; since format 2
	backupKinds
)

func writeBackupSection(w io.Writer, kind, partition int, data string) error {
	_, err := w.Write(section.Append(nil, append(wire.Append(nil, uint64(kind), uint64(partition)), data...)))
	return err
}

// readBackup visits each section before the end. Its data is good until visit returns.
func readBackup(file io.Reader, visit func(kind, partition int, data []byte) error) error {
	r, err := backupFormat.NewReader(file)
	if _, newer := errors.AsType[*section.NewerError](err); newer {
		return errors.New("a newer release wrote it; restore it with that release")
	}
	for err == nil {
		var body []byte
		if body, err = r.Next(); err != nil {
			break
		}
		fields := wire.NewReader(body)
		kind, partition := fields.Below(backupKinds), fields.Below(ring.Partitions)
		if fields.Err() != nil || kind == backupEnd {
			return fields.Err()
		}
		if err := visit(kind, partition, fields.Rest()); err != nil {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return section.ErrTorn
	}
	return err
}
