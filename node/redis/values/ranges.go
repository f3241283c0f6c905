package values

import (
	"bytes"
	"errors"
	"math"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// A range of a sorted set is by score, by name, or with neither option by rank.
const (
	byRank  command.Option = 0
	byScore                = optionByScore
	byName                 = optionByName
)

func rangeCommands() []*command.Command {
	const limit = " [LIMIT <offset> <count>]"
	read := func(name string, implied command.Option, syntax, summary string) *command.Command {
		return &command.Command{Name: name, Arity: -4, Run: getRange(name == "zrange", implied),
			Syntax: "<key> " + syntax, Summary: summary}
	}
	return []*command.Command{
		read("zrange", byRank, "<start> <stop> [BYSCORE | BYLEX] [REV]"+limit+" [WITHSCORES]", "Replies a range of a sorted set."),
		read("zrevrange", optionReverse, "<start> <stop> [WITHSCORES]", "Replies a range of ranks, from the highest."),
		read("zrangebyscore", byScore, "<min> <max> [WITHSCORES]"+limit, "Replies a range of scores."),
		read("zrevrangebyscore", byScore|optionReverse, "<max> <min> [WITHSCORES]"+limit,
			"Replies a range of scores, from the highest."),
		read("zrangebylex", byName, "<min> <max>"+limit, "Replies a range of names."),
		read("zrevrangebylex", byName|optionReverse, "<max> <min>"+limit, "Replies a range of names, from the highest."),
		{Name: "zcount", Arity: 4, Run: countRange(byScore), Syntax: "<key> <min> <max>", Summary: "Counts a range of scores."},
		{Name: "zlexcount", Arity: 4, Run: countRange(byName), Syntax: "<key> <min> <max>", Summary: "Counts a range of names."},

		// Every call of a log trims it by score, and a repeat of that frees nothing more.
		{Name: "zremrangebyscore", Arity: 4, Write: true, Run: cutRange(byScore),
			Syntax: "<key> <min> <max>", Summary: "Removes a range of scores."},
		{Name: "zremrangebylex", Arity: 4, Write: true, Run: cutRange(byName),
			Syntax: "<key> <min> <max>", Summary: "Removes a range of names."},
		{Name: "zremrangebyrank", Arity: 4, Write: true, Run: cutRange(byRank),
			Frees:  func(args [][]byte) bool { return negative(args[2]) == negative(args[3]) },
			Syntax: "<key> <start> <stop>", Summary: "Removes a range of ranks."},
	}
}

// A bound is one end of a range of scores or names. For names, an infinite score stands for - or +.
type bound struct {
	score     float64
	name      []byte
	exclusive bool
}

var (
	errScoreBound = errors.New("ERR min or max is not a float")
	errNameBound  = errors.New("ERR min or max not valid string range item")
)

func parseBound(by command.Option, text []byte) (b bound, err error) {
	text, b.exclusive = bytes.CutPrefix(text, []byte("("))
	switch {
	case by == byScore && len(text) == 0:
	case by == byScore:
		var ok bool
		if b.score, _, ok = parseScore(bytes.TrimLeft(text, " \t\n\v\f\r")); !ok {
			err = errScoreBound
		}
	case b.exclusive:
		b.name = text
	case string(text) == "-":
		b.score = math.Inf(-1)
	case string(text) == "+":
		b.score = math.Inf(1)
	case bytes.HasPrefix(text, []byte("[")):
		b.name = text[1:]
	default:
		err = errNameBound
	}
	return b, err
}

// rank counts the members below the bound, and with orEqual those at it.
func (b *bound) rank(set *value.Collection, by command.Option, orEqual bool) int {
	switch {
	case by == byScore:
		return set.Search(func(it value.Item) bool { return it.Score < b.score || orEqual && it.Score == b.score })
	case b.score < 0:
		return 0
	case b.score > 0:
		return set.Len()
	}
	return set.Search(func(it value.Item) bool {
		order := bytes.Compare(it.Name, b.name)
		return order < 0 || orEqual && order == 0
	})
}

// openSorted opens the call's sorted set, and finds the ranks of a range.
func openSorted(c *command.Call, by command.Option, low, high []byte) (set *value.Collection, from, to int, err error) {
	if by == byRank {
		return openRange(c, value.SortedSet)
	}
	least, err := parseBound(by, low)
	if err != nil {
		return nil, 0, 0, err
	}
	most, err := parseBound(by, high)
	if err != nil {
		return nil, 0, 0, err
	}
	if set, err = open(c, value.SortedSet); err != nil {
		return nil, 0, 0, err
	}
	from = least.rank(set, by, least.exclusive)
	return set, from, max(from, most.rank(set, by, !most.exclusive)), nil
}

func countRange(by command.Option) command.Handler {
	return func(c *command.Call) error {
		_, from, to, err := openSorted(c, by, c.Args[2], c.Args[3])
		c.Int(int64(to - from))
		return err
	}
}

func cutRange(by command.Option) command.Handler {
	return func(c *command.Call) error {
		set, from, to, err := openSorted(c, by, c.Args[2], c.Args[3])
		if err == nil {
			set.Cut(from, to)
			c.Int(int64(to - from))
		}
		return err
	}
}

// rangeKeywords starts with the two that the older commands take as well.
var rangeKeywords = command.Keywords{
	{Name: "withscores", Option: optionWithScores},
	{Name: "limit", Value: "<offset> <count>", Option: optionLimit},
	{Name: "rev", Option: optionReverse, Excludes: optionReverse},
	{Name: "byscore", Option: byScore, Excludes: byScore | byName},
	{Name: "bylex", Option: byName, Excludes: byScore | byName},
}

type rangeOptions struct {
	given         command.Option
	offset, count int64 // a negative count is all
}

func (o *rangeOptions) parse(args [][]byte, keywords command.Keywords) error {
	options := command.Options{Args: args}
	for options.More() {
		option, err := options.Next(keywords)
		if err != nil || option == optionLimit && !options.More() {
			return command.ErrSyntax
		}
		if option == optionLimit {
			count, _ := options.Another()
			in, err := parseIndexes(options.Value, count)
			if err != nil {
				return err
			}
			o.offset, o.count = in.first, in.last
		}
	}
	o.given |= options.Seen
	switch {
	case o.count != -1 && o.given&(byScore|byName) == 0:
		return errors.New("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case o.given&optionWithScores != 0 && o.given&byName != 0:
		return errors.New("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return nil
}

// limit applies LIMIT to some ranks, from the end at which the reply starts.
func (o *rangeOptions) limit(from, to int) (int, int) {
	if o.offset < 0 || o.offset >= int64(to-from) {
		return 0, 0
	}
	skipped := int(o.offset)
	count := to - from - skipped
	if o.count >= 0 {
		count = int(min(int64(count), o.count))
	}
	if o.given&optionReverse != 0 {
		return to - skipped - count, to - skipped
	}
	return from + skipped, from + skipped + count
}

func getRange(anyOption bool, implied command.Option) command.Handler {
	keywords := rangeKeywords
	if !anyOption {
		keywords = keywords[:2]
	}
	return func(c *command.Call) error {
		o := rangeOptions{given: implied, count: -1}
		if err := o.parse(c.Args[4:], keywords); err != nil {
			return err
		}
		by, reverse, low, high := o.given&(byScore|byName), o.given&optionReverse != 0, c.Args[2], c.Args[3]
		if reverse {
			low, high = high, low
		}
		set, from, to, err := openSorted(c, by, low, high)
		switch {
		case err != nil:
			return err
		case by != byRank:
			from, to = o.limit(from, to)
		case reverse:
			from, to = set.Len()-to, set.Len()-from
		}
		if o.given&optionWithScores != 0 {
			replyScored(c, set, from, to, reverse, c.RESP3)
		} else {
			c.Array(to - from)
			replyNames(c, set, from, to, reverse)
		}
		return nil
	}
}
