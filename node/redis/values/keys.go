package values

import (
	"bytes"
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

var (
	errWrongType = errors.New("WRONGTYPE Operation against a key holding the wrong kind of value")
	errNoKey     = errors.New("ERR no such key")
)

// keyCommands are for a value of any kind.
func keyCommands() []*command.Command {
	twoKeys := command.KeyRange{First: 1, Last: 2, Step: 1}
	return []*command.Command{
		{Name: "exists", Arity: -2, Run: exists, Keys: command.AllKeys, Join: command.JoinSum,
			Syntax: "<key>...", Summary: "Counts the keys that have a value."},
		{Name: "type", Arity: 2, Run: typeOf, Syntax: "<key>", Summary: "Replies string, hash, zset, list, set or none."},
		{Name: "del", Arity: -2, Write: true, Run: del, Keys: command.AllKeys, Join: command.JoinSum,
			Frees: command.Always, Syntax: "<key>...", Summary: "Deletes values."},
		{Name: "unlink", Arity: -2, Write: true, Run: del, Keys: command.AllKeys, Join: command.JoinSum,
			Frees: command.Always, Syntax: "<key>...", Summary: "Deletes values."},
		{Name: "rename", Arity: 3, Write: true, Run: rename(true), Keys: twoKeys, Frees: command.Always,
			Syntax: "<key> <newkey>", Summary: "Moves a value to another key."},
		{Name: "renamenx", Arity: 3, Write: true, Run: rename(false), Keys: twoKeys, Frees: command.Always,
			Syntax: "<key> <newkey>", Summary: "Moves a value to a key that has none."},
	}
}

func exists(c *command.Call) error {
	c.Bool(load(c).found)
	return nil
}

func typeOf(c *command.Call) error {
	name := "none"
	if e := load(c); e.found {
		name = e.kind.String()
	}
	c.Simple(name)
	return nil
}

func del(c *command.Call) error {
	r := c.Shard.Open(&c.Key)
	c.Bool(value.Delete(&r))
	return nil
}

func rename(replace bool) command.Handler {
	return func(c *command.Call) error {
		if !load(c).found {
			return errNoKey
		}
		var to ringbuf.Key
		c.SetKey(&to, c.Args[2])
		target := c.Shard.Open(&to)
		_, taken := value.Peek(&target)
		if (replace || !taken) && !bytes.Equal(c.Args[1], c.Args[2]) {
			value.Rename(c.Shard, &c.Key, &to)
		}
		if replace {
			c.OK()
		} else {
			c.Bool(!taken)
		}
		return nil
	}
}
