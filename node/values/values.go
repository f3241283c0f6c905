// Package values has the Redis commands that limiter libraries use on a short string with a deadline, and
// CL.THROTTLE. Clients and scripts share this one implementation of each.
//
// A command works on one key, under the lock of its shard, and appends the reply that Redis 8.8 gives.
// One that takes several keys is run once for each, and its replies are joined. A command that fails changes nothing.
package values

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// A Command is described as in node.Spec.
type Command struct {
	Name, Syntax, Summary string
	Arity                 int
	Write                 bool
	// Frees reports whether a call gives quota back, and so must not run twice. It is nil if none does.
	Frees func(args [][]byte) bool
	// Join is set for a command whose every argument is a key.
	Join Join
	run  func(c *Call, args [][]byte) error
}

// Commands lists them all.
var Commands = []*Command{
	{Name: "get", Arity: 2, run: get, Syntax: "<key>", Summary: "Replies a value."},
	{Name: "mget", Arity: -2, run: get, Join: list, Syntax: "<key>...", Summary: "Replies values, from any slots."},
	{Name: "exists", Arity: -2, run: exists, Join: sum, Syntax: "<key>...", Summary: "Counts the keys that have a value."},
	{Name: "type", Arity: 2, run: typeOf, Syntax: "<key>", Summary: "Replies string or none."},
	{Name: "del", Arity: -2, Write: true, run: del, Join: sum, Frees: always, Syntax: "<key>...", Summary: "Deletes values."},
	{Name: "unlink", Arity: -2, Write: true, run: del, Join: sum, Frees: always, Syntax: "<key>...", Summary: "Deletes values."},

	{Name: "set", Arity: -3, Write: true, run: set, Summary: "Stores a value.",
		Syntax: "<key> <value> [NX | XX | IFEQ <old> | IFNE <old> | IFDEQ <digest> | IFDNE <digest>] [GET] [" + expirySyntax + " | KEEPTTL]"},
	{Name: "setnx", Arity: 3, Write: true, run: setNew, Syntax: "<key> <value>", Summary: "Stores a value if the key has none."},
	{Name: "setex", Arity: 4, Write: true, run: setFor(seconds, "setex"), Syntax: "<key> <seconds> <value>", Summary: "Stores a value for a time."},
	{Name: "psetex", Arity: 4, Write: true, run: setFor(millis, "psetex"), Syntax: "<key> <ms> <value>", Summary: "Stores a value for a time."},

	{Name: "incr", Arity: 2, Write: true, run: step(1), Syntax: "<key>", Summary: "Adds one to a counter."},
	{Name: "decr", Arity: 2, Write: true, run: step(-1), Frees: always, Syntax: "<key>", Summary: "Takes one from a counter."},
	{Name: "incrby", Arity: 3, Write: true, run: incrBy, Frees: anyNegative, Syntax: "<key> <n>", Summary: "Adds to a counter."},
	{Name: "decrby", Arity: 3, Write: true, run: decrBy, Frees: always, Syntax: "<key> <n>", Summary: "Takes from a counter."},
	{Name: "incrbyfloat", Arity: 3, Write: true, run: incrByFloat, Frees: anyNegative, Syntax: "<key> <n>", Summary: "Adds a fraction to a counter."},
	{Name: "increx", Arity: -2, Write: true, run: increx, Frees: anyNegative, Summary: "Adds to a counter within bounds, and sets its deadline.",
		Syntax: "<key> [BYINT <n> | BYFLOAT <n>] [SATURATE] [LBOUND <least>] [UBOUND <most>] [" + expirySyntax + " | PERSIST] [ENX]"},

	expireCommand("expire", seconds, "<seconds>"), expireCommand("pexpire", millis, "<ms>"),
	expireCommand("expireat", unixSeconds, "<unix-seconds>"), expireCommand("pexpireat", unixMillis, "<unix-ms>"),
	{Name: "persist", Arity: 2, Write: true, run: persist, Syntax: "<key>", Summary: "Removes a value's deadline."},
	{Name: "ttl", Arity: 2, run: timeLeft(seconds), Syntax: "<key>", Summary: "Replies the seconds left to a value."},
	{Name: "pttl", Arity: 2, run: timeLeft(millis), Syntax: "<key>", Summary: "Replies the milliseconds left to a value."},

	{Name: "cl.throttle", Arity: -2, Write: true, run: throttle, Syntax: "<key> <max_burst> <count> <period> [<quantity>]",
		Summary: "Takes from a token bucket. Replies limited, limit, remaining, retry_after, reset_after."},
}

func always([][]byte) bool { return true }

func anyNegative(args [][]byte) bool {
	for _, arg := range args[2:] {
		if len(arg) > 0 && arg[0] == '-' {
			return true
		}
	}
	return false
}

// LeftOut ends the error for a command that ringlimit does not have.
const LeftOut = "(ringlimit has only the Redis commands that rate limiters need; see docs/migration.md)"

// Errors are replies, so they start with a Redis error code.
var (
	// ErrNotInteger refuses an argument or a value that ParseInt does not take.
	ErrNotInteger = errors.New("ERR value is not an integer or out of range")
	errSyntax     = errors.New("ERR syntax error")
	errTooLong    = fmt.Errorf("ERR a value can have at most %d bytes in ringlimit", ringbuf.MaxValueBytes)
)

// Run appends the reply for c.Key. args starts with the command's name and the key, and its arity has been checked.
func (command *Command) Run(c *Call, args [][]byte, out []byte) []byte {
	c.out = out
	if err := command.run(c, args); err != nil {
		c.out = redcon.AppendError(out, err.Error())
	}
	out, c.out = c.out, nil
	return out
}

// SetKey names a value in a table. A name that is too long for the table is kept as its digest: libraries build
// names from what their callers send, and many take an error to mean "allow".
func SetKey(key *ringbuf.Key, table *ringbuf.Table, name []byte) {
	if len(name) <= ringbuf.MaxNameBytes {
		key.Set(table, ringbuf.Value, name, nil)
		return
	}
	digest := sha256.Sum256(name)
	key.Set(table, ringbuf.Value, nil, digest[:])
}

// A Join appends the one reply that stands for a reply for each key.
type Join func(out []byte, replies [][]byte) []byte

func list(out []byte, replies [][]byte) []byte {
	out = redcon.AppendArray(out, len(replies))
	for _, reply := range replies {
		out = append(out, reply...)
	}
	return out
}

func sum(out []byte, replies [][]byte) []byte {
	var n int64
	for _, reply := range replies {
		if bytes.HasPrefix(reply, []byte(":1")) {
			n++
		}
	}
	return redcon.AppendInt(out, n)
}
