package values

import (
	"math"
	"math/rand/v2"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

func setCommands() []*command.Command {
	set := func(run func(*command.Call, *value.Collection) error) command.Handler { return on(value.PlainSet, run) }
	return []*command.Command{
		{Name: "sadd", Arity: -3, Write: true, Run: set(addMembers),
			Syntax: "<key> <member>...", Summary: "Adds members to a set."},
		{Name: "srem", Arity: -3, Write: true, Run: set(removeNames), Frees: command.Always,
			Syntax: "<key> <member>...", Summary: "Removes members from a set."},
		{Name: "spop", Arity: -2, Write: true, Run: popMembers, Frees: command.Always,
			Syntax: "<key> [<count>]", Summary: "Removes and replies random members."},

		{Name: "scard", Arity: 2, Run: set(replyLen), Syntax: "<key>", Summary: "Counts the members of a set."},
		{Name: "sismember", Arity: 3, Run: set(replyHas), Syntax: "<key> <member>", Summary: "Replies whether a set has a member."},
		{Name: "smismember", Arity: -3, Run: set(hasMembers),
			Syntax: "<key> <member>...", Summary: "Replies whether a set has each member."},
		{Name: "smembers", Arity: 2, Run: set(listMembers), Syntax: "<key>", Summary: "Replies the members of a set."},
		{Name: "srandmember", Arity: -2, Run: drawMembers, Syntax: "<key> [<count>]", Summary: "Replies random members."},
		{Name: "sscan", Arity: -3, Run: scanAll(value.PlainSet),
			Syntax: "<key> <cursor> [MATCH <pattern>] [COUNT <n>]", Summary: "Replies the members that match, all at once."},
	}
}

func addMembers(c *command.Call, set *value.Collection) error {
	members := c.Args[2:]
	added, err := putAll(set, len(members), func(i int) value.Item { return value.Item{Name: members[i]} })
	c.Int(added)
	return err
}

func hasMembers(c *command.Call, set *value.Collection) error {
	c.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		_, found := set.Find(member)
		c.Bool(found)
	}
	return nil
}

func listMembers(c *command.Call, set *value.Collection) error {
	c.Set(set.Len())
	replyNames(c, set, 0, set.Len(), false)
	return nil
}

func popMembers(c *command.Call) error {
	set, count, given, err := openToPop(c, value.PlainSet)
	if err != nil {
		return err
	}
	count = min(count, set.Len())
	if given {
		c.Set(count)
	} else if count == 0 {
		c.Null()
	}
	for range count {
		rank := rand.IntN(set.Len())
		c.Bulk(set.At(rank).Name)
		set.Cut(rank, rank+1)
	}
	return nil
}

func drawMembers(c *command.Call) error {
	count, given := int64(1), len(c.Args) > 2
	switch {
	case len(c.Args) > 3:
		return command.ErrSyntax
	case given:
		var err error
		if count, err = parseInt(c.Args[2]); err != nil {
			return err
		}
	}
	if count == math.MinInt64 {
		return errMinInt
	}
	set, err := open(c, value.PlainSet)
	switch {
	case err != nil:
		return err
	case count < -value.MaxItems && set.Len() > 0:
		return command.ErrLongReply
	}
	ranks, start := drawRanks(count, set.Len()), len(c.Out)
	if given {
		c.Array(len(ranks))
	} else if len(ranks) == 0 {
		c.Null()
	}
	for _, rank := range ranks {
		c.Bulk(set.At(rank).Name)
		if len(c.Out)-start > command.MaxReplyBytes {
			return command.ErrLongReply
		}
	}
	return nil
}

// drawRanks draws up to count different ranks, or for a negative count that many, which may repeat.
func drawRanks(count int64, length int) (ranks []int) {
	if count > int64(length/2) {
		return rand.Perm(length)[:min(count, int64(length))]
	}
	drawn := map[int]bool{}
	for length > 0 && int64(len(ranks)) < max(count, -count) {
		if rank := rand.IntN(length); count < 0 || !drawn[rank] {
			ranks, drawn[rank] = append(ranks, rank), true
		}
	}
	return ranks
}
