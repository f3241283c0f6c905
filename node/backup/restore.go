package backup

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// MaxNames bounds how many of the counts that a restore has skipped are named.
const MaxNames = 10

// importPiece replies with how many of the piece's counts have expired, how many a reset or a deletion has kept out,
// and the names of some of those.
func importPiece(c *command.Call) error {
	fields := wire.NewReader(c.Args[2])
	shiftMs, ops := fields.Int()-c.Clock.StepMs(), fields.Rest()
	if !c.Table.HasRoomFor(c.Args[2]) {
		return errFull
	}
	var out keptOut
	if fields.Err() != nil || c.Shard.Import(ops, shiftMs, out.add) != nil {
		return errPiece
	}
	c.Array(3)
	c.Int(int64(countsIn(ops, 0) - countsIn(ops, c.Shard.Now()-shiftMs)))
	c.Int(int64(countsIn(out.ops, 0)))
	c.Array(len(out.names))
	c.Texts(out.names...)
	return nil
}

// keptOut gathers the ops that an import does not take.
type keptOut struct {
	writer op.Writer
	ops    []byte
	names  []string
}

func (k *keptOut) add(o *op.Op) {
	k.ops = k.writer.Append(k.ops, o)
	if name := nameOf(o); len(k.names) < MaxNames && !slices.Contains(k.names, name) {
		k.names = append(k.names, name)
	}
}

// nameOf says whose an entry is.
func nameOf(o *op.Op) string {
	key := ringbuf.Key{Kind: ringbuf.Kind(o.Kind), User: o.User, Service: o.Service}
	switch {
	case key.Kind == ringbuf.Receipt:
		return fmt.Sprint("a call of ", tally.Name(key.User))
	case key.Kind == ringbuf.Value || len(key.Service) == 0:
		return fmt.Sprint("the key ", tally.Name(key.User))
	}
	whose := attr.WhoseKey(&key)
	name := cmp.Or(tally.Name(whose.Subject()).String(), "all callers")
	if whose.Per.Has(attr.Service) {
		name += ", service " + tally.Name(whose.Service()).String()
	}
	return name + ", policy " + tally.Name(whose.PolicyName()).String()
}

// Counts returns how many counts and values a piece has.
func Counts(piece []byte) int {
	fields := wire.NewReader(piece)
	fields.Int() // the writer's clock, which comes before the ops
	return countsIn(fields.Rest(), 0)
}

// countsIn counts those that last beyond a time. It takes the parts of a count, one for each origin, as one.
// A record's ops lie side by side.
func countsIn(ops []byte, afterMs int64) (counts int) {
	var o op.Op
	var record []op.Op
	for list := op.NewReader(ops); list.More() && list.Next(&o) == nil; {
		if o.Action != op.Put || o.Mark || o.DeadlineMs <= afterMs {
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
