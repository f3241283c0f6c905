// Package values has the Redis commands that limiter libraries use on strings, hashes, sorted sets, lists and sets, and
// CL.THROTTLE. Clients and scripts share this one implementation of each.
//
// A command works on one key, under the lock of its shard, and appends the reply that Redis 8.8 gives.
// One that takes several keys is run once for each, and its replies are joined. A command that fails changes nothing.
package values

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// Commands returns the package's rows of the table. All but TIME have a key.
func Commands() []*command.Command {
	rows := slices.Concat(keyCommands(), stringCommands(), counterCommands(), expiryCommands(),
		saving(slices.Concat(hashCommands(), sortedSetCommands(), rangeCommands(), listCommands(), setCommands(), unionCommands())))
	for _, row := range rows {
		row.Keys, row.Scriptable, row.Needs = cmp.Or(row.Keys, command.OneKey), true, auth.Redis
	}
	return append(rows, &command.Command{Name: "time", Arity: 1, Scriptable: true, Run: wallClock,
		Summary: "Replies this node's wall clock."})
}

func stringCommands() []*command.Command {
	return []*command.Command{
		{Name: "get", Arity: 2, Run: get, Syntax: "<key>", Summary: "Replies a value."},
		{Name: "mget", Arity: -2, Run: getAny, Keys: command.AllKeys, Join: command.JoinList,
			Syntax: "<key>...", Summary: "Replies values, from any slots."},
		{Name: "strlen", Arity: 2, Run: length, Syntax: "<key>", Summary: "Replies a value's length."},
		{Name: "getdel", Arity: 2, Write: true, Run: getAndDelete, Frees: command.Always,
			Syntax: "<key>", Summary: "Replies a value and deletes it."},
		{Name: "getex", Arity: -2, Write: true, Run: getAndExpire,
			Syntax: "<key> [" + expirySyntax + " | PERSIST]", Summary: "Replies a value and sets its deadline."},
		{Name: "getset", Arity: 3, Write: true, Run: getAndSet,
			Syntax: "<key> <value>", Summary: "Replies a value and stores another."},
		{Name: "mset", Arity: -3, Write: true, Run: setMany, Keys: command.KeyRange{First: 1, Last: -1, Step: 2},
			Syntax: "(<key> <value>)...", Summary: "Stores values, in one slot."},

		{Name: "set", Arity: -3, Write: true, Run: set, Summary: "Stores a value.",
			Syntax: "<key> <value> [NX | XX | IFEQ <old> | IFNE <old> | IFDEQ <digest> | IFDNE <digest>] [GET] [" +
				expirySyntax + " | KEEPTTL]"},
		{Name: "setnx", Arity: 3, Write: true, Run: setNew,
			Syntax: "<key> <value>", Summary: "Stores a value if the key has none."},
		{Name: "setex", Arity: 4, Write: true, Run: setFor(seconds, "setex"),
			Syntax: "<key> <seconds> <value>", Summary: "Stores a value for a time."},
		{Name: "psetex", Arity: 4, Write: true, Run: setFor(millis, "psetex"),
			Syntax: "<key> <ms> <value>", Summary: "Stores a value for a time."},
	}
}

func counterCommands() []*command.Command {
	return []*command.Command{
		{Name: "incr", Arity: 2, Write: true, Run: step(1), Syntax: "<key>", Summary: "Adds one to a counter."},
		{Name: "decr", Arity: 2, Write: true, Run: step(-1), Frees: command.Always,
			Syntax: "<key>", Summary: "Takes one from a counter."},
		{Name: "incrby", Arity: 3, Write: true, Run: incrBy, Frees: anyNegative,
			Syntax: "<key> <n>", Summary: "Adds to a counter."},
		{Name: "decrby", Arity: 3, Write: true, Run: decrBy, Frees: command.Always,
			Syntax: "<key> <n>", Summary: "Takes from a counter."},
		{Name: "incrbyfloat", Arity: 3, Write: true, Run: incrByFloat, Frees: anyNegative,
			Syntax: "<key> <n>", Summary: "Adds a fraction to a counter."},
		{Name: "increx", Arity: -2, Write: true, Run: increx, Frees: anyNegative,
			Summary: "Adds to a counter within bounds, and sets its deadline.",
			Syntax: "<key> [BYINT <n> | BYFLOAT <n>] [SATURATE] [LBOUND <least>] [UBOUND <most>] [" +
				expirySyntax + " | PERSIST] [ENX]"},
		{Name: "cl.throttle", Arity: -2, Write: true, Run: throttle, Syntax: "<key> <max_burst> <count> <period> [<quantity>]",
			Summary: "Takes from a token bucket. Replies limited, limit, remaining, retry_after, reset_after."},
	}
}

func expiryCommands() []*command.Command {
	return []*command.Command{
		expireCommand("expire", seconds, "<seconds>"), expireCommand("pexpire", millis, "<ms>"),
		expireCommand("expireat", unixSeconds, "<unix-seconds>"), expireCommand("pexpireat", unixMillis, "<unix-ms>"),
		{Name: "persist", Arity: 2, Write: true, Run: persist, Syntax: "<key>", Summary: "Removes a value's deadline."},
		{Name: "ttl", Arity: 2, Run: timeLeft(seconds), Syntax: "<key>", Summary: "Replies the seconds left to a value."},
		{Name: "pttl", Arity: 2, Run: timeLeft(millis), Syntax: "<key>", Summary: "Replies the milliseconds left to a value."},
		{Name: "expiretime", Arity: 2, Run: timeLeft(unixSeconds),
			Syntax: "<key>", Summary: "Replies a value's deadline in Unix seconds."},
		{Name: "pexpiretime", Arity: 2, Run: timeLeft(unixMillis),
			Syntax: "<key>", Summary: "Replies a value's deadline in Unix milliseconds."},
	}
}

func anyNegative(args [][]byte) bool { return slices.ContainsFunc(args[2:], negative) }

var errTooLong = fmt.Errorf("ERR a value can have at most %d bytes in ringlimit", value.MaxBytes)

func negative(number []byte) bool { return len(number) > 0 && number[0] == '-' }
