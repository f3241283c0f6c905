package support

import (
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// The commands of this file run on a key's owner. Their arguments start with the key's user, service and kind.

var errBadKey = errors.New("ERR that is not the key of a count")

func keyArgs(key *ringbuf.Key, more ...[]byte) [][]byte {
	return append([][]byte{nil, key.User, key.Service, {byte(key.Kind)}}, more...)
}

func parseKey(c *command.Call) error {
	user, service, kind := c.Args[1], c.Args[2], c.Args[3]
	if len(kind) != 1 || !slices.Contains(countKinds, ringbuf.Kind(kind[0])) || len(service) == 0 {
		return errBadKey
	}
	c.Slot = ring.Slot(user)
	c.Key.Set(c.Table, ringbuf.Kind(kind[0]), user, service)
	return nil
}

// liftCommand takes a key, the pair that it was read with, and the one of its limits to lift. With none, it ends lockouts.
func (d *Desk) liftCommand() *command.Command {
	return &command.Command{Name: "lift", Arity: 6, Internal: true, Write: true, Frees: command.Always, Parse: parseKey, Run: d.lift}
}

func (d *Desk) lift(c *command.Call) error {
	c.Bulk(nil)
	if len(c.Args[5]) == 0 {
		limit.EndLockouts(new(c.Shard.Open(&c.Key)))
		return nil
	}
	var pair limit.Pair
	fields := wire.NewReader(c.Args[4])
	pair.ReadBinary(&fields, c.Table, nil)
	lifted, err := limit.Parse(string(c.Args[5]))
	if err != nil || fields.Err() != nil {
		return command.ErrSyntax
	}
	lifted.Unblock(new(c.Shard.Open(&c.Key)), &pair)
	return nil
}
