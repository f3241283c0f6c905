package scan

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// A piece holds its shard's lock for about a fifth of a millisecond.
const (
	pieceRecords = 4096
	pieceBytes   = 32 << 10
)

var errMalformed = errors.New("ERR a piece of a scan is malformed")

// A Filter chooses keys. A field that is empty passes every key.
type Filter struct {
	Kinds []ringbuf.Kind
	Users [][]byte
	Type  op.Type // of some entry of the key
}

func (f Filter) append(dst []byte) []byte {
	dst = wire.Append(dst, uint64(f.Type), uint64(len(f.Kinds)), uint64(len(f.Users)))
	for _, kind := range f.Kinds {
		dst = wire.Append(dst, uint64(kind))
	}
	for _, user := range f.Users {
		dst = wire.AppendBytes(dst, user)
	}
	return dst
}

func readFilter(data []byte) (f Filter, err error) {
	fields := wire.NewReader(data)
	f.Type = op.Type(fields.UpTo(op.Types))
	kinds, users := fields.UpTo(int64(len(data))), fields.UpTo(int64(len(data)))
	for range kinds {
		f.Kinds = append(f.Kinds, ringbuf.Kind(fields.Uint()))
	}
	for range users {
		f.Users = append(f.Users, fields.Bytes())
	}
	return f, fields.Err()
}

func (f *Filter) passes(r *ringbuf.Record) bool {
	key := r.Key()
	if len(f.Kinds) > 0 && !slices.Contains(f.Kinds, key.Kind) {
		return false
	}
	if len(f.Users) > 0 && !slices.ContainsFunc(f.Users, func(user []byte) bool { return bytes.Equal(user, key.User) }) {
		return false
	}
	for e := range r.Entries() {
		if f.Type == 0 || e.Type() == f.Type {
			return true
		}
	}
	return false
}

// SlotArg is the first argument of a command that ParseSlot reads.
func SlotArg(slot int) []byte { return strconv.AppendInt(nil, int64(slot), 10) }

// ParseSlot is the Parse of an internal command that names its slot.
func ParseSlot(c *command.Call) error {
	slot, err := limit.ParseCount(c.Args[1])
	c.Slot = int(slot % ring.Slots)
	return command.BadValue("slot", c.Args[1], err)
}

// Bulk returns the string that a reply is, or its error.
func Bulk(reply []byte) ([]byte, error) {
	_, value := redcon.ReadNextRESP(reply)
	if value.Type != redcon.Bulk {
		return nil, errors.New(value.String())
	}
	return value.Data, nil
}

type piece struct {
	restarted bool   // it is the first, although a later one was asked for
	nowMs     int64  // on the owner's clock
	cursor    []byte // empty after the last
	ops       []byte
}

// pieceCommand takes a slot, a cursor and a filter. A cursor starts with the number of the node that it is good at.
func pieceCommand(node uint64) *command.Command {
	run := func(c *command.Call) error {
		filter, err := readFilter(c.Args[3])
		if err != nil {
			return errMalformed
		}
		var at ringbuf.Cursor
		continues := false
		if fields := wire.NewReader(c.Args[2]); fields.Uint() == node {
			at, continues = c.Shard.ReadCursor(&fields)
		}
		p := piece{restarted: len(c.Args[2]) > 0 && !continues, nowMs: c.Shard.Now()}
		var done bool
		if p.ops, done = c.Shard.Extract(nil, &at, pieceRecords, pieceBytes, filter.passes); !done {
			p.cursor = c.Shard.AppendCursor(wire.Append(nil, node), at)
		}
		c.Bulk(p.append(nil))
		return nil
	}
	return &command.Command{Name: "scanpiece", Arity: 4, Internal: true, Parse: ParseSlot, Run: run}
}

func (p *piece) append(dst []byte) []byte {
	dst = wire.Append(wire.AppendBool(dst, p.restarted), uint64(p.nowMs))
	return wire.AppendBytes(wire.AppendBytes(dst, p.cursor), p.ops)
}

func readPiece(reply []byte) (piece, error) {
	data, err := Bulk(reply)
	if err != nil {
		return piece{}, err
	}
	fields := wire.NewReader(data)
	p := piece{fields.Bool(), fields.UpTo(ringbuf.Never), fields.Bytes(), fields.Bytes()}
	if fields.Err() != nil {
		return p, errMalformed
	}
	return p, nil
}
