package script

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/redis/script/interp"
)

const (
	maxReplyDepth = 32
	// A reply is work too, since a few tables that hold each other can stand for millions of items.
	replyBytesPerStep = 16
	// shortReplyBytes is the size of reply that needs no allowance.
	shortReplyBytes = 24 << 10
)

var (
	errDeepReply  = fmt.Errorf("ERR a script's reply can have at most %d levels in ringlimit", maxReplyDepth)
	errReplySpent = errors.New("ERR the script has run, but its reply is too long after the work of the scripts just before it on these keys")
)

// A replier converts what a script returned. It runs none of the script's code.
type replier struct {
	*command.Reply
	end     int   // the length that Out must not pass
	tooLong error // if it does
}

// reply adds its work to that spent.
func reply(out *command.Reply, result lua.LValue, spent *command.ScriptWork) error {
	start := len(out.Out)
	r := replier{out, start + command.MaxReplyBytes, command.ErrLongReply}
	if left := (maxHoldSteps + interp.MaxSteps - spent.Steps) * replyBytesPerStep; left < command.MaxReplyBytes {
		r.end, r.tooLong = start+max(left, shortReplyBytes), errReplySpent
	}
	err := r.appendValue(result, 0)
	spent.Steps += max(len(out.Out)-start-shortReplyBytes, 0) / replyBytesPerStep
	return err
}

func (r *replier) appendValue(v lua.LValue, depth int) (err error) {
	switch v := v.(type) {
	case lua.LString:
		r.Texts(string(v))
	case lua.LNumber:
		r.Int(interp.Truncate(float64(v)))
	case *lua.LTable:
		if depth == maxReplyDepth {
			return errDeepReply
		}
		err = r.appendTable(v, depth+1)
	default:
		if v == lua.LTrue {
			r.Int(1)
		} else {
			r.Null()
		}
	}
	if len(r.Out) > r.end {
		return r.tooLong
	}
	return err
}

func (r *replier) appendTable(table *lua.LTable, depth int) (err error) {
	if text, ok := interp.Field(table, "err"); ok {
		r.Error(errors.New(text))
		return nil
	}
	if text, ok := interp.Field(table, "ok"); ok {
		r.Simple(text)
		return nil
	}
	if n, ok := table.RawGetString("double").(lua.LNumber); ok {
		r.Double(appendArgument(nil, float64(n)))
		return nil
	}
	for _, tag := range [...]string{"map", "set", "big_number", "verbatim_string"} {
		if table.RawGetString(tag) != lua.LNil {
			r.Error(fmt.Errorf("ERR a script cannot reply a %s in ringlimit", tag))
			return nil
		}
	}
	length := 0
	for interp.Item(table, length+1) != lua.LNil {
		length++
	}
	r.Array(length)
	for i := 0; i < length && err == nil; i++ {
		err = r.appendValue(interp.Item(table, i+1), depth)
	}
	return err
}

// fromReply converts the first RESP2 reply of a command.
func (r *runner) fromReply(reply []byte) (v lua.LValue, rest []byte) {
	end := bytes.IndexByte(reply, '\r')
	line, rest := reply[1:end], reply[end+2:]
	switch reply[0] {
	case '+':
		return r.tagged("ok", string(line)), rest
	case '-':
		return r.tagged("err", string(line)), rest
	}
	n, _ := command.ParseInt(line)
	switch {
	case reply[0] == ':':
		return lua.LNumber(n), rest
	case n < 0:
		return lua.LFalse, rest
	case reply[0] == '$':
		r.Receive(int(n))
		return r.intern(rest[:n]), rest[n+2:]
	}
	r.Earn(int(n))
	list := r.CreateTable(min(int(n), interp.MaxValues+1), 0)
	for i := range int(n) {
		v, rest = r.fromReply(rest)
		list.RawSetInt(i+1, v)
	}
	return list, rest
}

func (r *runner) tagged(name, text string) *lua.LTable {
	table := r.CreateTable(0, 1)
	table.RawSetString(name, lua.LString(text))
	return table
}

// appendArgument writes a number as Redis passes it to a command.
func appendArgument(dst []byte, n float64) []byte {
	switch {
	case n == 0: // whatever its sign
		return append(dst, '0')
	case math.IsNaN(n):
		return interp.AppendNumber(dst, n)
	}
	return command.AppendDouble(dst, n)
}
