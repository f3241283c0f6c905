package values

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

func listCommands() []*command.Command {
	push := func(name string, at end, create bool, summary string) *command.Command {
		return &command.Command{
			Name: name, Arity: -3, Write: true, Run: on(value.List, pushAt(at, create)),
			Syntax: "<key> <element>...", Summary: summary,
		}
	}
	return []*command.Command{
		push("lpush", front, true, "Adds elements to the front of a list."),
		push("rpush", back, true, "Adds elements to the back of a list."),
		push("lpushx", front, false, "Adds elements to the front of a list that exists."),
		push("rpushx", back, false, "Adds elements to the back of a list that exists."),
		{Name: "lpop", Arity: -2, Write: true, Run: popAt(front), Frees: command.Always,
			Syntax: "<key> [<count>]", Summary: "Removes and replies the first elements."},
		{Name: "rpop", Arity: -2, Write: true, Run: popAt(back), Frees: command.Always,
			Syntax: "<key> [<count>]", Summary: "Removes and replies the last elements."},
		{Name: "ltrim", Arity: 4, Write: true, Run: trimList, Frees: trimsEachTime,
			Syntax: "<key> <start> <stop>", Summary: "Keeps only a range of a list."},
		{Name: "lset", Arity: 4, Write: true, Run: on(value.List, setElement),
			Syntax: "<key> <index> <element>", Summary: "Replaces an element."},
		{Name: "lrem", Arity: 4, Write: true, Run: removeElements, Frees: command.Always,
			Syntax: "<key> <count> <element>", Summary: "Removes the elements that equal one."},
		{Name: "linsert", Arity: 5, Write: true, Run: insertElement,
			Syntax: "<key> (BEFORE | AFTER) <pivot> <element>", Summary: "Adds an element beside another."},

		{Name: "llen", Arity: 2, Run: on(value.List, replyLen), Syntax: "<key>", Summary: "Counts the elements of a list."},
		{Name: "lindex", Arity: 3, Run: on(value.List, getElement), Syntax: "<key> <index>", Summary: "Replies an element."},
		{Name: "lrange", Arity: 4, Run: getElements, Syntax: "<key> <start> <stop>", Summary: "Replies a range of a list."},
	}
}

// trimsEachTime is false for an LTRIM that keeps so many elements at one end, which a repeat leaves alone.
func trimsEachTime(args [][]byte) bool {
	keepsFront := string(args[2]) == "0" && !negative(args[3])
	keepsBack := negative(args[2]) && string(args[3]) == "-1"
	return !keepsFront && !keepsBack
}

func fitElements(list *value.Collection, elements ...[]byte) error {
	if !list.Fits(len(elements), func(i int) value.Item { return value.Item{Name: elements[i]} }) {
		return errFull
	}
	return nil
}

func pushAt(at end, create bool) func(*command.Call, *value.Collection) error {
	return func(c *command.Call, list *value.Collection) error {
		elements := c.Args[2:]
		if !create && list.Len() == 0 {
			elements = nil
		}
		if err := fitElements(list, elements...); err != nil {
			return err
		}
		for _, element := range elements {
			rank, _ := at.ranks(0, list.Len())
			list.Insert(rank, element)
		}
		return replyLen(c, list)
	}
}

func popAt(at end) command.Handler {
	return func(c *command.Call) error {
		if len(c.Args) > 3 {
			return command.WrongArity(c.Command.Name)
		}
		list, count, given, err := openToPop(c, value.List)
		if err != nil {
			return err
		}
		from, to := at.ranks(count, list.Len())
		switch {
		case list.Len() == 0 && given:
			c.NullArray()
		case list.Len() == 0:
			c.Null()
		case given:
			c.Array(to - from)
		}
		replyNames(c, list, from, to, at == back)
		list.Cut(from, to)
		return nil
	}
}

// openRange opens a collection for a call that goes on with two indexes.
func openRange(c *command.Call, kind value.Kind) (items *value.Collection, from, to int, err error) {
	in, err := parseIndexes(c.Args[2], c.Args[3])
	if err == nil {
		items, err = open(c, kind)
	}
	if err == nil {
		from, to = in.ranks(items.Len())
	}
	return items, from, to, err
}

func trimList(c *command.Call) error {
	list, from, to, err := openRange(c, value.List)
	if err != nil {
		return err
	}
	list.Cut(to, list.Len())
	list.Cut(0, from)
	return command.ReplyOK(c)
}

func getElements(c *command.Call) error {
	list, from, to, err := openRange(c, value.List)
	if err != nil {
		return err
	}
	c.Array(to - from)
	replyNames(c, list, from, to, false)
	return nil
}

// rankOf reads the index of a call. The rank is negative if the list has no such element.
func rankOf(c *command.Call, list *value.Collection) (int, error) {
	if list.Len() == 0 {
		return -1, nil
	}
	index, err := parseInt(c.Args[2])
	if index < 0 {
		index += int64(list.Len())
	}
	if index < 0 || index >= int64(list.Len()) {
		return -1, err
	}
	return int(index), err
}

func getElement(c *command.Call, list *value.Collection) error {
	rank, err := rankOf(c, list)
	if rank < 0 {
		c.Null()
	} else {
		c.Bulk(list.At(rank).Name)
	}
	return err
}

func setElement(c *command.Call, list *value.Collection) error {
	rank, err := rankOf(c, list)
	switch {
	case err != nil:
		return err
	case list.Len() == 0:
		return errNoKey
	case rank < 0:
		return errors.New("ERR index out of range")
	}
	old := bytes.Clone(list.At(rank).Name)
	list.Cut(rank, rank+1)
	if err := fitElements(list, c.Args[3]); err != nil {
		list.Insert(rank, old)
		return err
	}
	list.Insert(rank, c.Args[3])
	return command.ReplyOK(c)
}

// findElements returns the ranks, in order, of up to most elements that equal one, looking from an end.
func findElements(list *value.Collection, element []byte, from end, most int64) (ranks []int) {
	rank, step := 0, 1
	if from == back {
		rank, step = list.Len()-1, -1
	}
	for it := range list.Range(0, list.Len(), from == back) {
		if bytes.Equal(it.Name, element) {
			ranks = append(ranks, rank)
		}
		if int64(len(ranks)) == most {
			break
		}
		rank += step
	}
	slices.Sort(ranks)
	return ranks
}

func removeElements(c *command.Call) error {
	count, err := parseInt(c.Args[2])
	switch {
	case err != nil:
		return err
	case count == math.MinInt64:
		return errMinInt
	case count == 0:
		count = value.MaxItems
	}
	list, err := open(c, value.List)
	if err != nil {
		return err
	}
	ranks := findElements(list, c.Args[3], count < 0, max(count, -count))
	for _, rank := range slices.Backward(ranks) {
		list.Cut(rank, rank+1)
	}
	c.Int(int64(len(ranks)))
	return nil
}

func insertElement(c *command.Call) error {
	after := command.Is(c.Args[2], "after")
	if !after && !command.Is(c.Args[2], "before") {
		return command.ErrSyntax
	}
	list, err := open(c, value.List)
	if err != nil {
		return err
	}
	ranks := findElements(list, c.Args[3], front, 1)
	switch {
	case list.Len() == 0:
		return replyLen(c, list)
	case len(ranks) == 0:
		c.Int(-1)
		return nil
	case after:
		ranks[0]++
	}
	if err := fitElements(list, c.Args[4]); err != nil {
		return err
	}
	list.Insert(ranks[0], c.Args[4])
	return replyLen(c, list)
}
