package keyspace

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/value"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// flushPartition is a step that forgets every key of a partition at once.
var flushPartition = &command.Command{
	Name: "flushpartition", Arity: 3, Write: true, Internal: true, Frees: command.Always,
	Parse: command.LocatePartition,
	Run: func(c *command.Call) error {
		c.Out = wire.Append(append(c.Out, '+'), 0, uint64(c.Shard.Keys()))
		c.Shard.Flush()
		return nil
	},
}

// flushStep forgets keys of one database, for a partition that may hold another as well.
var flushStep = &command.Command{
	Name: "flushstep", Arity: 3, Write: true, Internal: true, Frees: command.Always,
	Parse: command.LocatePartition,
	Run: func(c *command.Call) error {
		var doomed []ringbuf.Key
		position := visit(c.Shard, positionOf(c), func(r *ringbuf.Record) bool {
			if key := r.Key(); command.DatabaseOf(key) == c.DB {
				doomed = append(doomed, c.Table.Key(key.Kind, bytes.Clone(key.User), bytes.Clone(key.Service)))
			}
			return true
		})
		for i := range doomed {
			forget(c.Shard, &doomed[i])
		}
		c.Out = wire.Append(append(c.Out, '+'), position, uint64(len(doomed)))
		return nil
	},
}

func forget(s *ringbuf.Shard, key *ringbuf.Key) {
	if key.Kind != ringbuf.Value {
		limit.Reset(s, key)
		return
	}
	r := s.Open(key)
	value.Delete(&r)
}

func flusher(log *slog.Logger) command.Handler {
	return func(c *command.Call) error {
		if !command.IsFlushMode(c.Args[1:]) {
			return command.ErrSyntax
		}
		everything := c.Command.Name == "flushall"
		keys, err := flush(c, everything)
		if err != nil {
			log.Warn("a client's flush did not finish", c.Asker(), "keys", keys, "error", err)
			return err
		}
		if everything || c.DB == 0 {
			log.Warn("a client flushed every count", c.Asker(), "keys", keys)
		} else {
			log.Warn("a client flushed a database", c.Asker(), "database", c.DB, "keys", keys)
		}
		return command.ReplyOK(c)
	}
}

// flush returns how many keys it forgot. Its error is a reply.
func flush(c *command.Call, everything bool) (keys uint64, err error) {
	var whole, shared []command.Place
	for partition := range ring.Partitions {
		switch db := command.DatabaseIn(partition); {
		case everything || db == 0 && c.DB == 0:
			whole = append(whole, command.Place{Partition: partition})
		case db != 0 && (c.DB == db || c.DB == 0):
			shared = append(shared, command.Place{Partition: partition})
		}
	}
	all := len(whole) + len(shared)
	failures := slices.Concat(runSteps(c, flushPartition, whole, &keys), runSteps(c, flushStep, shared, &keys))
	switch {
	case len(failures) == 0:
		return keys, nil
	case len(failures) == all && failures[0].Error() == command.ErrLoading.Error():
		return 0, command.ErrLoading
	}
	return keys, fmt.Errorf("ERR unavailable: %d of %d partitions may have kept their counts, and the rest were flushed; send it again",
		len(failures), all)
}

// runSteps takes each partition to its end, or to an error, and adds up the keys that the steps forget.
func runSteps(c *command.Call, step *command.Command, places []command.Place, keys *uint64) (failures []error) {
	for i, reply := range command.Walk(c.Node, c.DB, step, places) {
		fields, err := readStep(reply)
		if err != nil {
			failures = append(failures, err)
		}
		places[i].Cursor = cursorOf(fields.Uint()) // after an error, the end
		*keys += fields.Uint()
	}
	return failures
}
