package values

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// These commands combine several keys, for Upstash's analytics and deny lists.

// Bounds on what one of them reads under its lock, as it may name a large key many times.
const (
	maxCombinedItems = 5 * value.MaxItems
	maxCombinedBytes = 8 * value.MaxCollectionBytes
)

var errManyCombined = fmt.Errorf("ERR the keys of a union or difference can have at most %d members and %d bytes in all in ringlimit",
	maxCombinedItems, maxCombinedBytes)

func unionCommands() []*command.Command {
	return []*command.Command{
		{Name: "sunionstore", Arity: -3, Write: true, Run: storeSet((*union).add), Keys: command.AllKeys,
			Syntax: "<destination> <key>...", Summary: "Stores the members that any of some sets has."},
		{Name: "sdiffstore", Arity: -3, Write: true, Run: storeSet((*union).drop), Keys: command.AllKeys, Frees: command.Always,
			Syntax: "<destination> <key>...", Summary: "Stores the members that only the first of some sets has."},
		{Name: "zunion", Arity: -3, Parse: locateCounted, Run: replyUnion, Keys: command.KeyRange{First: 2, Last: 2, Step: 1},
			Syntax:  "<numkeys> <key>... [WEIGHTS <weight>...] [AGGREGATE (SUM | MIN | MAX | COUNT)] [WITHSCORES]",
			Summary: "Replies the members that any of some sorted sets has."},
	}
}

// A union holds copies of members, since opening one key may move another.
type union struct {
	scores    map[string]float64
	aggregate func(a, b float64) float64
	bytes     int // of the members

	readItems, readBytes int
}

func newUnion() *union { return &union{scores: map[string]float64{}, aggregate: sum} }

// sum is 0 for opposite infinities, as in Redis.
func sum(a, b float64) float64 { return zeroIfNaN(a + b) }

func zeroIfNaN(n float64) float64 {
	if math.IsNaN(n) {
		return 0
	}
	return n
}

func (u *union) add(it value.Item) {
	if old, found := u.scores[string(it.Name)]; found {
		it.Score = u.aggregate(old, it.Score)
	} else {
		u.bytes += len(it.Name)
	}
	u.scores[string(it.Name)] = it.Score
}

func (u *union) drop(it value.Item) { delete(u.scores, string(it.Name)) }

// openKey opens a key other than the call's first, as one of some kinds.
func openKey(c *command.Call, name []byte, kinds ...value.Kind) (items value.Collection, kind value.Kind, err error) {
	key := new(ringbuf.Key)
	c.SetKey(key, name)
	for _, kind := range kinds {
		if items.Open(c.Shard.Open(key), kind) {
			return items, kind, nil
		}
	}
	return items, 0, errWrongType
}

// read passes on the members of a key. Those of a plain set have the score 1.
func (u *union) read(c *command.Call, name []byte, kinds []value.Kind, take func(value.Item)) error {
	items, kind, err := openKey(c, name, kinds...)
	if err != nil {
		return err
	}
	u.readItems += items.Len()
	u.readBytes += items.Bytes()
	if u.readItems > maxCombinedItems || u.readBytes > maxCombinedBytes {
		return errManyCombined
	}
	for it := range items.All() {
		if kind == value.PlainSet {
			it.Score = 1
		}
		take(it)
		if len(u.scores) > value.MaxItems || u.bytes > value.MaxCollectionBytes {
			return errFull
		}
	}
	return nil
}

// sorted is in the order of a sorted set.
func (u *union) sorted() []value.Item {
	items := make([]value.Item, 0, len(u.scores))
	for name, score := range u.scores {
		items = append(items, value.Item{Name: []byte(name), Score: score})
	}
	slices.SortFunc(items, func(a, b value.Item) int {
		return cmp.Or(cmp.Compare(a.Score, b.Score), slices.Compare(a.Name, b.Name))
	})
	return items
}

// storeSet starts with the members of the first set, and applies a step to those of each other.
func storeSet(step func(*union, value.Item)) command.Handler {
	return func(c *command.Call) error {
		u := newUnion()
		take := u.add
		for _, name := range c.Args[2:] {
			if err := u.read(c, name, []value.Kind{value.PlainSet}, take); err != nil {
				return err
			}
			take = func(it value.Item) { step(u, it) }
		}
		return replaceSet(c, u.sorted())
	}
}

// replaceSet stores a set in place of whatever the call's key has.
func replaceSet(c *command.Call, members []value.Item) error {
	member := func(i int) value.Item { return members[i] }
	if !value.FitsAlone(value.PlainSet, len(members), member) {
		return errFull
	}
	r := c.Shard.Open(&c.Key)
	value.Delete(&r)
	return on(value.PlainSet, func(c *command.Call, set *value.Collection) error {
		added, err := putAll(set, len(members), member)
		c.Int(added)
		return err
	})(c)
}

// locateCounted is for a command whose first argument says how many keys follow.
func locateCounted(c *command.Call) error {
	switch count, err := parseInt(c.Args[1]); {
	case err != nil:
		return err
	case count < 1:
		return fmt.Errorf("ERR at least 1 input key is needed for '%s' command", c.Command.Name)
	case count > int64(len(c.Args)-2):
		return command.ErrSyntax
	default:
		return c.Locate(command.KeyRange{First: 2, Last: 1 + int(count), Step: 1})
	}
}

// unionOptions are those of ZUNION.
type unionOptions struct {
	weights    []float64
	aggregate  string
	withScores bool
}

var aggregates = map[string]func(a, b float64) float64{"sum": sum, "count": sum, "min": math.Min, "max": math.Max}

func parseUnionOptions(args [][]byte, keys int) (o unionOptions, err error) {
	o.weights, o.aggregate = slices.Repeat([]float64{1}, keys), "sum"
	for len(args) > 0 && err == nil {
		switch {
		case command.Is(args[0], "weights") && len(args) > keys:
			err, args = parseWeights(o.weights, args[1:]), args[1+keys:]
		case command.Is(args[0], "aggregate") && len(args) > 1:
			o.aggregate, args = strings.ToLower(string(args[1])), args[2:]
			if aggregates[o.aggregate] == nil {
				err = command.ErrSyntax
			}
		case command.Is(args[0], "withscores"):
			o.withScores, args = true, args[1:]
		default:
			err = command.ErrSyntax
		}
	}
	return o, err
}

func parseWeights(weights []float64, args [][]byte) error {
	for i := range weights {
		var inRange bool
		if weights[i], inRange, _ = parseScore(args[i]); !inRange {
			return errors.New("ERR weight value is not a float")
		}
	}
	return nil
}

// replyUnion is ZUNION.
func replyUnion(c *command.Call) error {
	count, _ := command.ParseInt(c.Args[1])
	names, kinds := c.Args[2:][:count], []value.Kind{value.SortedSet, value.PlainSet}
	for _, name := range names { // Redis reports a wrong type before a wrong option
		if _, _, err := openKey(c, name, kinds...); err != nil {
			return err
		}
	}
	o, err := parseUnionOptions(c.Args[2+count:], len(names))
	u := newUnion()
	u.aggregate = aggregates[o.aggregate]
	for i := 0; i < len(names) && err == nil; i++ {
		err = u.read(c, names[i], kinds, func(it value.Item) {
			if o.aggregate == "count" {
				it.Score = 1
			}
			it.Score = zeroIfNaN(it.Score * o.weights[i])
			u.add(it)
		})
	}
	if err == nil {
		replyItems(c, u.sorted(), o.withScores)
	}
	return err
}

func replyItems(c *command.Call, items []value.Item, withScores bool) {
	if withScores {
		replyPairs(c, len(items), slices.Values(items), c.RESP3)
		return
	}
	c.Array(len(items))
	for _, it := range items {
		c.Bulk(it.Name)
	}
}
