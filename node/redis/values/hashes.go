package values

import (
	"errors"
	"strconv"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

func hashCommands() []*command.Command {
	hash := func(run func(*command.Call, *value.Collection) error) command.Handler { return on(value.Hash, run) }
	return []*command.Command{
		{Name: "hset", Arity: -4, Write: true, Run: setFields,
			Syntax: "<key> (<field> <value>)...", Summary: "Stores fields of a hash, and counts the new ones."},
		{Name: "hmset", Arity: -4, Write: true, Run: setFields,
			Syntax: "<key> (<field> <value>)...", Summary: "Stores fields of a hash."},
		{Name: "hsetnx", Arity: 4, Write: true, Run: hash(setNewField),
			Syntax: "<key> <field> <value>", Summary: "Stores a field if the hash lacks it."},
		{Name: "hincrby", Arity: 4, Write: true, Run: addToField, Frees: anyNegative,
			Syntax: "<key> <field> <n>", Summary: "Adds to a field."},
		{Name: "hincrbyfloat", Arity: 4, Write: true, Run: addFloatToField, Frees: anyNegative,
			Syntax: "<key> <field> <n>", Summary: "Adds a fraction to a field."},
		{Name: "hdel", Arity: -3, Write: true, Run: hash(removeNames), Frees: command.Always,
			Syntax: "<key> <field>...", Summary: "Deletes fields of a hash."},

		{Name: "hget", Arity: 3, Run: hash(getFields), Syntax: "<key> <field>", Summary: "Replies a field of a hash."},
		{Name: "hmget", Arity: -3, Run: hash(listFields), Syntax: "<key> <field>...", Summary: "Replies fields of a hash."},
		{Name: "hgetall", Arity: 2, Run: hash(getHash),
			Syntax: "<key>", Summary: "Replies a hash, in the order its fields were added."},
		{Name: "hkeys", Arity: 2, Run: hash(listNames), Syntax: "<key>", Summary: "Replies the names of a hash's fields."},
		{Name: "hvals", Arity: 2, Run: hash(listValues), Syntax: "<key>", Summary: "Replies the values of a hash's fields."},
		{Name: "hlen", Arity: 2, Run: hash(replyLen), Syntax: "<key>", Summary: "Counts the fields of a hash."},
		{Name: "hexists", Arity: 3, Run: hash(replyHas), Syntax: "<key> <field>", Summary: "Replies whether a hash has a field."},
		{Name: "hstrlen", Arity: 3, Run: hash(fieldLength),
			Syntax: "<key> <field>", Summary: "Replies the length of a field's value."},
		{Name: "hscan", Arity: -3, Run: scanAll(value.Hash),
			Syntax:  "<key> <cursor> [MATCH <pattern>] [COUNT <n>] [NOVALUES]",
			Summary: "Replies the fields that match, all at once."},
	}
}

func setFields(c *command.Call) error {
	pairs := c.Args[2:]
	if len(pairs)%2 != 0 {
		return command.WrongArity(c.Command.Name)
	}
	hash, err := open(c, value.Hash)
	if err != nil {
		return err
	}
	added, err := putAll(hash, len(pairs)/2, func(i int) value.Item { return value.Item{Name: pairs[2*i], Value: pairs[2*i+1]} })
	if c.Command.Name == "hmset" {
		c.OK()
	} else {
		c.Int(added)
	}
	return err
}

func setNewField(c *command.Call, hash *value.Collection) error {
	_, found := hash.Find(c.Args[2])
	c.Bool(!found)
	if found {
		return nil
	}
	return putOne(hash, value.Item{Name: c.Args[2], Value: c.Args[3]})
}

// field reads the call's field as a string's value is read.
func field(c *command.Call, hash *value.Collection) entry {
	it, found := hash.Find(c.Args[2])
	return entry{value: it.Value, found: found}
}

func addToField(c *command.Call) error {
	by, err := parseInt(c.Args[3])
	if err != nil {
		return err
	}
	hash, err := open(c, value.Hash)
	if err != nil {
		return err
	}
	n, err := field(c, hash).count()
	switch {
	case err != nil:
		return errors.New("ERR hash value is not an integer")
	case overflows(n, by):
		return errOverflow
	}
	c.Int(n + by)
	var room [20]byte
	return putOne(hash, value.Item{Name: c.Args[2], Value: strconv.AppendInt(room[:0], n+by, 10)})
}

func addFloatToField(c *command.Call) error {
	by := parseFloat(c.Args[3])
	switch {
	case by == nil:
		return errNotFloat
	case by.IsInf():
		return errors.New("ERR value is NaN or Infinity")
	}
	hash, err := open(c, value.Hash)
	if err != nil {
		return err
	}
	n, err := field(c, hash).fraction()
	switch {
	case err != nil:
		return errors.New("ERR hash value is not a float")
	case n.IsInf():
		return errInfinite
	}
	text := formatFloat(n.Add(n, by))
	c.Bulk(text)
	return putOne(hash, value.Item{Name: c.Args[2], Value: text})
}

func getFields(c *command.Call, hash *value.Collection) error {
	start := len(c.Out)
	for _, name := range c.Args[2:] {
		if it, found := hash.Find(name); found {
			c.Bulk(it.Value)
		} else {
			c.Null()
		}
		if len(c.Out)-start > command.MaxReplyBytes { // one long field can be asked for many times
			return command.ErrLongReply
		}
	}
	return nil
}

func listFields(c *command.Call, hash *value.Collection) error {
	c.Array(len(c.Args) - 2)
	return getFields(c, hash)
}

func getHash(c *command.Call, hash *value.Collection) error {
	c.Map(hash.Len())
	expect(c, hash, hash.Len(), pairFraming)
	for it := range hash.All() {
		c.Bulk(it.Name)
		c.Bulk(it.Value)
	}
	return nil
}

func listNames(c *command.Call, items *value.Collection) error {
	c.Array(items.Len())
	replyNames(c, items, 0, items.Len(), false)
	return nil
}

func listValues(c *command.Call, hash *value.Collection) error {
	c.Array(hash.Len())
	for it := range hash.All() {
		c.Bulk(it.Value)
	}
	return nil
}

func fieldLength(c *command.Call, hash *value.Collection) error {
	c.Int(int64(len(field(c, hash).value)))
	return nil
}
