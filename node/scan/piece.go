package scan

import (
	"bytes"
	"errors"
	"slices"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf"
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
	lack      Lack
}

// pieceCommand takes a partition, a cursor and a filter.
func pieceCommand(pager Pager) *command.Command {
	run := func(c *command.Call) error {
		filter, err := readFilter(c.Args[3])
		if err != nil {
			return errMalformed
		}
		at, restarted := pager.Resume(c.Shard, c.Args[2])
		ops, done := c.Shard.Extract(make([]byte, 0, pieceBytes+1024), &at, pieceRecords, pieceBytes, filter.passes)
		p := piece{restarted, c.Shard.Now(), pager.Cursor(c.Shard, at, done), ops, LackOf(c.Shard)}
		c.Bulk(p.append(nil))
		return nil
	}
	return &command.Command{Name: "scanpiece", Arity: 4, Internal: true, Parse: command.LocatePartition, Run: run}
}

func (p *piece) append(dst []byte) []byte {
	dst = wire.Append(wire.AppendBool(dst, p.restarted), uint64(p.nowMs))
	return p.lack.Append(wire.AppendBytes(wire.AppendBytes(dst, p.cursor), p.ops))
}

func readPiece(reply []byte) (piece, error) {
	data, err := Bulk(reply)
	if err != nil {
		return piece{}, err
	}
	fields := wire.NewReader(data)
	p := piece{fields.Bool(), fields.UpTo(ringbuf.Never), fields.Bytes(), fields.Bytes(), ReadLack(&fields)}
	if fields.Err() != nil {
		return p, errMalformed
	}
	return p, nil
}
