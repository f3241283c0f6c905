package values

import (
	"errors"
	"iter"
	"math"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

func sortedSetCommands() []*command.Command {
	set := func(run func(*command.Call, *value.Collection) error) command.Handler {
		return on(value.SortedSet, run)
	}
	return []*command.Command{
		{Name: "zadd", Arity: -4, Write: true, Run: addScores(0), Frees: lowersAScore,
			Syntax:  "<key> [NX | XX] [GT | LT] [CH] [INCR] (<score> <member>)...",
			Summary: "Adds members to a sorted set, or changes their scores."},
		{Name: "zincrby", Arity: 4, Write: true, Run: addScores(optionIncrement), Frees: anyNegative,
			Syntax: "<key> <n> <member>", Summary: "Adds to a member's score."},
		{Name: "zrem", Arity: -3, Write: true, Run: set(removeNames), Frees: command.Always,
			Syntax: "<key> <member>...", Summary: "Removes members from a sorted set."},
		{Name: "zpopmin", Arity: -2, Write: true, Run: popScores(front), Frees: command.Always,
			Syntax: "<key> [<count>]", Summary: "Removes and replies the members with the lowest scores."},
		{Name: "zpopmax", Arity: -2, Write: true, Run: popScores(back), Frees: command.Always,
			Syntax: "<key> [<count>]", Summary: "Removes and replies the members with the highest scores."},

		{Name: "zcard", Arity: 2, Run: set(replyLen), Syntax: "<key>", Summary: "Counts the members of a sorted set."},
		{Name: "zscore", Arity: 3, Run: set(getScores), Syntax: "<key> <member>", Summary: "Replies a member's score."},
		{Name: "zmscore", Arity: -3, Run: set(listScores), Syntax: "<key> <member>...", Summary: "Replies members' scores."},
		{Name: "zrank", Arity: -3, Run: getRank(front),
			Syntax: "<key> <member> [WITHSCORE]", Summary: "Replies a member's rank from the lowest."},
		{Name: "zrevrank", Arity: -3, Run: getRank(back),
			Syntax: "<key> <member> [WITHSCORE]", Summary: "Replies a member's rank from the highest."},
		{Name: "zscan", Arity: -3, Run: scanAll(value.SortedSet),
			Syntax: "<key> <cursor> [MATCH <pattern>] [COUNT <n>]", Summary: "Replies the members that match, all at once."},
	}
}

var addKeywords = command.Keywords{
	{Name: "nx", Option: optionNX}, {Name: "xx", Option: optionXX}, {Name: "gt", Option: optionGT}, {Name: "lt", Option: optionLT},
	{Name: "ch", Option: optionChanged}, {Name: "incr", Option: optionIncrement},
}

// cutAddOptions returns the options of ZADD, and the scores and members after them.
func cutAddOptions(args [][]byte) (command.Option, [][]byte) {
	options := command.Options{Args: args[2:]}
	for options.More() && len(options.Args[0]) > 0 && options.Args[0][0] >= 'A' {
		if _, err := options.Next(addKeywords); err != nil {
			break
		}
	}
	return options.Seen, options.Args
}

func lowersAScore(args [][]byte) bool {
	given, pairs := cutAddOptions(args)
	return given&optionIncrement != 0 && len(pairs) > 0 && negative(pairs[0])
}

func checkAdd(given command.Option, pairs [][]byte) error {
	switch {
	case len(pairs) == 0 || len(pairs)%2 != 0:
		return command.ErrSyntax
	case given&optionNX != 0 && given&optionXX != 0:
		return errors.New("ERR XX and NX options at the same time are not compatible")
	case given&optionGT != 0 && given&(optionLT|optionNX) != 0 || given&optionLT != 0 && given&optionNX != 0:
		return errors.New("ERR GT, LT, and/or NX options at the same time are not compatible")
	case given&optionIncrement != 0 && len(pairs) > 2:
		return errors.New("ERR INCR option supports a single increment-element pair")
	}
	for i := 0; i < len(pairs); i += 2 {
		if _, inRange, _ := parseScore(pairs[i]); !inRange {
			return errNotFloat
		}
	}
	return nil
}

func addScores(implied command.Option) command.Handler {
	return func(c *command.Call) error {
		given, pairs := cutAddOptions(c.Args)
		given |= implied
		if err := checkAdd(given, pairs); err != nil {
			return err
		}
		set, err := open(c, value.SortedSet)
		if err != nil {
			return err
		}
		if given&optionXX == 0 && !set.Fits(len(pairs)/2, func(i int) value.Item { return value.Item{Name: pairs[2*i+1]} }) {
			return errFull
		}
		return putScores(c, set, given, pairs)
	}
}

func putScores(c *command.Call, set *value.Collection, given command.Option, pairs [][]byte) error {
	var counted int64
	for ; len(pairs) > 0; pairs = pairs[2:] {
		it := value.Item{Name: pairs[1]}
		it.Score, _, _ = parseScore(pairs[0])
		if given == 0 { // the usual call, which need not look first
			counted += oneIf(set.Put(it))
			continue
		}
		old, found := set.Find(it.Name)
		if found && given&(optionIncrement|optionNX) == optionIncrement {
			it.Score += old.Score
		}
		if math.IsNaN(it.Score) {
			return errors.New("ERR resulting score is not a number (NaN)")
		}
		allowed := allowsScore(given, found, old.Score, it.Score)
		if allowed && (!found || old.Score != it.Score) {
			counted += oneIf(set.Put(it) || given&optionChanged != 0)
		}
		if given&optionIncrement != 0 {
			replyScoreIf(c, allowed, it.Score)
			return nil
		}
	}
	c.Int(counted)
	return nil
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func allowsScore(given command.Option, found bool, old, score float64) bool {
	if !found {
		return given&optionXX == 0
	}
	return given&optionNX == 0 && (given&optionGT == 0 || score > old) && (given&optionLT == 0 || score < old)
}

func replyScoreIf(c *command.Call, found bool, score float64) {
	if found {
		replyScore(c, score)
	} else {
		c.Null()
	}
}

func getScores(c *command.Call, set *value.Collection) error {
	for _, member := range c.Args[2:] {
		it, found := set.Find(member)
		replyScoreIf(c, found, it.Score)
	}
	return nil
}

func listScores(c *command.Call, set *value.Collection) error {
	c.Array(len(c.Args) - 2)
	return getScores(c, set)
}

func getRank(from end) command.Handler {
	return func(c *command.Call) error {
		withScore := len(c.Args) == 4
		switch {
		case len(c.Args) > 4:
			return command.WrongArity(c.Command.Name)
		case withScore && !command.Is(c.Args[3], "withscore"):
			return command.ErrSyntax
		}
		set, err := open(c, value.SortedSet)
		if err != nil {
			return err
		}
		it, found := set.Find(c.Args[2])
		rank := set.Rank(it)
		if from == back {
			rank = set.Len() - 1 - rank
		}
		switch {
		case !found && withScore:
			c.NullArray()
		case !found:
			c.Null()
		case withScore:
			c.Array(2)
			c.Int(int64(rank))
			replyScore(c, it.Score)
		default:
			c.Int(int64(rank))
		}
		return nil
	}
}

func popScores(at end) command.Handler {
	return func(c *command.Call) error {
		set, count, given, err := openToPop(c, value.SortedSet)
		if err != nil {
			return err
		}
		from, to := at.ranks(count, set.Len())
		replyScored(c, set, from, to, at == back, given && c.RESP3)
		set.Cut(from, to)
		return nil
	}
}

// replyScored replies members with their scores, as pairs or in one flat list.
func replyScored(c *command.Call, set *value.Collection, from, to int, reverse, pairs bool) {
	expect(c, set, to-from, pairFraming)
	replyPairs(c, to-from, set.Range(from, to, reverse), pairs)
}

func replyPairs(c *command.Call, count int, items iter.Seq[value.Item], pairs bool) {
	if pairs {
		c.Array(count)
	} else {
		c.Array(2 * count)
	}
	for it := range items {
		if pairs {
			c.Array(2)
		}
		c.Bulk(it.Name)
		replyScore(c, it.Score)
	}
}
