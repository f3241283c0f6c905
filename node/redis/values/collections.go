package values

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

var (
	errFull = fmt.Errorf("ERR a collection can have at most %d members and %d bytes in ringlimit, and a member %d bytes",
		value.MaxItems, value.MaxCollectionBytes+1, value.MaxBytes)
	errNotPositive = errors.New("ERR value is out of range, must be positive")
	errMinInt      = errors.New("ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807")
)

// open returns the call's collection, which the handler's wrapper saves.
func open(c *command.Call, kind value.Kind) (*value.Collection, error) {
	if !c.Collection.Open(c.Shard.Open(&c.Key), kind) {
		return nil, errWrongType
	}
	return &c.Collection, nil
}

// saving wraps the handlers of rows that open a collection.
func saving(rows []*command.Command) []*command.Command {
	for _, row := range rows {
		run := row.Run
		row.Run = func(c *command.Call) error {
			err := run(c)
			c.Collection.Save()
			return err
		}
	}
	return rows
}

// on makes a handler of one that has no arguments to check before the key's type.
func on(kind value.Kind, run func(*command.Call, *value.Collection) error) command.Handler {
	return func(c *command.Call) error {
		items, err := open(c, kind)
		if err != nil {
			return err
		}
		return run(c, items)
	}
}

func replyLen(c *command.Call, items *value.Collection) error {
	c.Int(int64(items.Len()))
	return nil
}

func replyHas(c *command.Call, items *value.Collection) error {
	_, found := items.Find(c.Args[2])
	c.Bool(found)
	return nil
}

func removeNames(c *command.Call, items *value.Collection) error {
	var removed int64
	for _, name := range c.Args[2:] {
		if items.Remove(name) {
			removed++
		}
	}
	c.Int(removed)
	return nil
}

// putAll adds or replaces all of some items or none, and counts the new ones.
func putAll(items *value.Collection, count int, item func(i int) value.Item) (added int64, err error) {
	if !items.Fits(count, item) {
		return 0, errFull
	}
	for i := range count {
		if items.Put(item(i)) {
			added++
		}
	}
	return added, nil
}

func putOne(items *value.Collection, it value.Item) error {
	_, err := putAll(items, 1, func(int) value.Item { return it })
	return err
}

// expect makes room for a long reply at once. Growing into it would leave four times its size as garbage.
func expect(c *command.Call, items *value.Collection, count, framingBytes int) {
	const longReplyItems = 1000
	if count >= longReplyItems {
		c.Out = slices.Grow(c.Out, count*(items.Bytes()/items.Len()+framingBytes))
	}
}

// These are about what RESP adds to a name, and to a value or score beside it.
const (
	nameFraming = 7
	pairFraming = 2*nameFraming + 8
)

func replyNames(c *command.Call, items *value.Collection, from, to int, reverse bool) {
	expect(c, items, to-from, nameFraming)
	for it := range items.Range(from, to, reverse) {
		c.Bulk(it.Name)
	}
}

// indexes are the first and last of a range, each counted from the end if it is negative.
type indexes struct{ first, last int64 }

func parseIndexes(first, last []byte) (in indexes, err error) {
	if in.first, err = parseInt(first); err == nil {
		in.last, err = parseInt(last)
	}
	return in, err
}

// ranks leaves out what lies beyond either end.
func (in indexes) ranks(length int) (from, to int) {
	n := int64(length)
	if in.first < 0 {
		in.first = max(in.first+n, 0)
	}
	if in.last < 0 {
		in.last += n
	}
	if in.first > in.last || in.first >= n {
		return 0, 0
	}
	return int(in.first), int(min(in.last, n-1)) + 1
}

func parseInt(text []byte) (int64, error) {
	n, ok := command.ParseInt(text)
	if !ok {
		return 0, command.ErrNotInteger
	}
	return n, nil
}

// openToPop opens a collection for LPOP and its kin, whose last argument may be a count.
func openToPop(c *command.Call, kind value.Kind) (items *value.Collection, count int, given bool, err error) {
	if count, given, err = popCount(c); err == nil {
		items, err = open(c, kind)
	}
	return items, count, given, err
}

func popCount(c *command.Call) (count int, given bool, err error) {
	switch len(c.Args) {
	case 2:
		return 1, false, nil
	case 3:
		n, ok := command.ParseInt(c.Args[2])
		if !ok || n < 0 {
			return 0, true, errNotPositive
		}
		return int(min(n, value.MaxItems)), true, nil
	}
	return 0, true, command.ErrSyntax
}

// An end is one of the two of a list or a sorted set.
type end bool

const (
	front end = false
	back  end = true
)

// ranks are those of up to count items at the end.
func (e end) ranks(count, length int) (from, to int) {
	if e == back {
		return max(length-count, 0), length
	}
	return 0, min(count, length)
}

// scanAll is HSCAN and its kin. It replies the whole collection in one step, as Redis does for a small one.
func scanAll(kind value.Kind) command.Handler {
	return func(c *command.Call) error {
		if _, err := strconv.ParseUint(string(c.Args[2]), 10, 64); err != nil {
			return ErrCursor
		}
		items, err := open(c, kind)
		if err != nil {
			return err
		}
		var o ScanOptions
		if items.Len() > 0 {
			if err := o.Parse(c.Args[3:], kind == value.Hash, false); err != nil {
				return err
			}
		}
		replyScan(c, items, kind, &o)
		return nil
	}
}

func replyScan(c *command.Call, items *value.Collection, kind value.Kind, o *ScanOptions) {
	var found command.Reply
	words := 0
	for it := range items.All() {
		if !o.Matches(it.Name) {
			continue
		}
		found.Bulk(it.Name)
		words++
		if kind == value.SortedSet {
			found.Bulk(command.AppendDouble(nil, it.Score))
			words++
		} else if kind == value.Hash && !o.NoValues {
			found.Bulk(it.Value)
			words++
		}
	}
	c.Array(2)
	c.Texts("0")
	c.Array(words)
	c.Out = append(c.Out, found.Out...)
}
