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

const maxReplyDepth = 32

var errLongReply = fmt.Errorf("ERR a script's reply can have at most %d bytes and %d levels in ringlimit", maxReplyBytes, maxReplyDepth)

// appendReply converts what a script returned. It runs none of the script's code.
func (r *runner) appendReply(out *command.Reply, v lua.LValue, depth int) (err error) {
	switch v := v.(type) {
	case lua.LString:
		out.Texts(string(v))
	case lua.LNumber:
		out.Int(interp.Truncate(float64(v)))
	case *lua.LTable:
		if depth == maxReplyDepth {
			return errLongReply
		}
		err = r.appendTable(out, v, depth+1)
	default:
		if v == lua.LTrue {
			out.Int(1)
		} else {
			out.Null()
		}
	}
	if len(out.Out) > r.replyEnd {
		return errLongReply
	}
	return err
}

func (r *runner) appendTable(out *command.Reply, table *lua.LTable, depth int) (err error) {
	if text, ok := interp.Field(table, "err"); ok {
		out.Error(errors.New(text))
		return nil
	}
	if text, ok := interp.Field(table, "ok"); ok {
		out.Simple(text)
		return nil
	}
	if n, ok := table.RawGetString("double").(lua.LNumber); ok {
		out.Double(appendArgument(nil, float64(n)))
		return nil
	}
	if table.RawGetString("map") != lua.LNil || table.RawGetString("set") != lua.LNil || table.RawGetString("big_number") != lua.LNil {
		out.Error(errors.New("ERR a script cannot reply a map, a set or a big number in ringlimit"))
		return nil
	}
	length := 0
	for table.RawGetInt(length+1) != lua.LNil {
		length++
	}
	out.Array(length)
	for i := 0; i < length && err == nil; i++ {
		err = r.appendReply(out, table.RawGetInt(i+1), depth)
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
