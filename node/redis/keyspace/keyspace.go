// Package keyspace has the commands that concern a whole database: SCAN, KEYS, DBSIZE, FLUSHDB and FLUSHALL.
//
// Database 0 lies in every partition, and each other one in a single partition, beside keys that are not its own. So
// these commands walk partitions in short steps, which the node that was asked sends to their owners. Only in a script
// or a transaction of databases 1 to 15 is the whole walk made under the partition's lock.
package keyspace

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/redis/values"
)

const (
	// defaultCount is how many names SCAN looks for, as in Redis.
	defaultCount = 10
	// maxLockedRecords bounds a walk that is made under one hold of a lock. That many take about 50 ms.
	maxLockedRecords = 500_000
	// nameBytes is what KEYS holds for a name beside its text.
	nameBytes = 64
	// soughtBytes is about what a walk takes for each name that it looks for, with its steps' replies.
	soughtBytes = 320
)

var errLongWalk = fmt.Errorf("ERR in a script or transaction, KEYS and DBSIZE can visit at most %d keys in ringlimit; use SCAN",
	maxLockedRecords)

// Commands returns the package's rows of the table. ownKeys counts the keys of database 0 that this node decides for.
func Commands(log *slog.Logger, ownKeys func() int) []*command.Command {
	flush := func(name, summary string) *command.Command {
		return &command.Command{
			Name: name, Arity: -1, Write: true, Needs: auth.Admin, Run: flusher(log), Syntax: "[ASYNC | SYNC]", Summary: summary,
		}
	}
	return []*command.Command{
		{Name: "scan", Arity: -2, Needs: auth.Redis, Scriptable: true, Parse: locate, Run: scan,
			Syntax: "<cursor> [MATCH <pattern>] [COUNT <n>] [TYPE <type>]", Summary: "Replies some keys of the database, from any node."},
		{Name: "keys", Arity: 2, Needs: auth.Redis, Scriptable: true, Parse: locate, Run: keys,
			Syntax: "<pattern>", Summary: "Replies the keys of the database that match, from every node."},
		{Name: "dbsize", Arity: 1, Needs: auth.Redis, Scriptable: true, Parse: locate, Run: sizer(ownKeys),
			Summary: "Counts the keys of database 1 to 15, or in database 0 those that this node decides for."},
		flush("flushall", "Forgets every count and value of the whole cluster. Rules stay."),
		flush("flushdb", "Forgets the values of the database, and in database 0 every count."),
		walkStep, flushStep, flushPartition,
	}
}

func locate(c *command.Call) error {
	c.Slot, c.NoMoved, c.Roams = command.DatabaseSlot(c.DB), true, true
	return nil
}

func scan(c *command.Call) error {
	from, err := strconv.ParseUint(string(c.Args[1]), 10, 64)
	if err != nil {
		return values.ErrCursor
	}
	w := walk{call: c, at: cursor(from)}
	if err := w.options.Parse(c.Args[2:], false, true); err != nil {
		return err
	}
	count := defaultCount
	if w.options.Count > 0 {
		count = int(min(w.options.Count, stepRecords))
	}
	account := accountOf(c)
	if err := account.Reserve(count * soughtBytes); err != nil {
		return err
	}
	defer account.Release()
	if err := w.advance(count); err != nil {
		return err
	}
	c.Array(2)
	c.Texts(strconv.FormatUint(uint64(w.at), 10))
	return replyNames(c, w.names)
}

// accountOf is nil under a lock, where a call must not wait for its client, or for room.
func accountOf(c *command.Call) *budget.Account {
	if c.Shard != nil || c.InScript {
		return nil
	}
	return c.Client.Account()
}

func replyNames(c *command.Call, names [][]byte) (err error) {
	account := accountOf(c)
	c.Array(len(names))
	for _, name := range names {
		c.Bulk(name)
		if c.Out, err = account.Spill(c.Out); err != nil {
			return err
		}
	}
	return nil
}

var errNoRoom = errors.New("the names do not fit")

// keys has to hold the names, since a reply starts with their number and a walk can meet one twice.
func keys(c *command.Call) error {
	if c.Shard != nil {
		if err := listKeys(c, command.MaxReplyBytes); !errors.Is(err, errNoRoom) {
			return err
		}
		return command.ErrLongReply
	}
	account := c.Client.Account()
	for room := budget.PieceBytes / 2; ; room *= 4 {
		needed := room + stepRecords*soughtBytes // a walk goes past its room by a step
		if err := account.Reserve(needed); err != nil {
			return fmt.Errorf("%w; SCAN needs little", err)
		}
		err := listKeys(c, room)
		account.Release()
		if !errors.Is(err, errNoRoom) {
			return err
		}
	}
}

func listKeys(c *command.Call, roomBytes int) error {
	w := walk{call: c}
	if err := w.options.Parse([][]byte{[]byte("match"), c.Args[1]}, false, true); err != nil {
		return err
	}
	if err := w.finish(roomBytes); err != nil {
		return err
	}
	slices.SortFunc(w.names, bytes.Compare)
	return replyNames(c, slices.CompactFunc(w.names, bytes.Equal))
}

func sizer(ownKeys func() int) command.Handler {
	return func(c *command.Call) error {
		if c.DB == 0 {
			c.Int(int64(ownKeys()))
			return nil
		}
		w := walk{call: c, options: values.ScanOptions{Type: []byte("none")}} // so that it keeps no name
		err := w.finish(0)
		c.Int(int64(w.keys))
		return err
	}
}
