package script

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (r *runner) stringLibrary(stock *lua.LTable) *lua.LTable {
	library := r.library(map[string]func(*runner) int{
		"format": (*runner).format, "gsub": (*runner).substitute, "match": (*runner).match,
		"lower": mapBytes(lower), "upper": mapBytes(upper),
	})
	positions := coerce(2, 3)
	checkSubject := func(r *runner) {
		r.Replace(1, lua.LString(r.checkText(1)))
		positions(r)
	}
	r.borrow(library, stock, coerce(1, maxStackValues), "char")
	r.borrow(library, stock, checkSubject, "len", "reverse", "sub")
	r.borrow(library, stock, func(r *runner) {
		if checkSubject(r); r.GetTop() == 1 { // gopher-lua would give every byte, not the first
			r.Push(lua.LNumber(1))
		}
	}, "byte")
	r.borrow(library, stock, func(r *runner) {
		checkSubject(r)
		r.reserve(len(r.CheckString(1)) * min(max(r.CheckInt(2), 0), maxStringBytes+1))
	}, "rep")
	r.borrow(library, stock, func(r *runner) { r.checkPattern(r.GetTop() == 4 && r.ToBool(4)) }, "find")
	r.borrow(library, stock, func(r *runner) { r.checkPattern(false) }, "gmatch")
	return library
}

func mapBytes(convert func(byte) byte) func(*runner) int {
	return func(r *runner) int {
		text := []byte(r.checkText(1))
		for i, c := range text {
			text[i] = convert(c)
		}
		return r.result(lua.LString(text))
	}
}

// grow appends to a string that is being built.
func (r *runner) grow(text []byte, more string) []byte {
	r.limitString(len(text) + len(more))
	r.charge(1 + len(more)/stepBytes)
	return append(text, more...)
}

// concat is a chain of the .. operator. Its last argument is not an operand.
func (r *runner) concat() int {
	last := r.GetTop() - 1
	for ; last > 1 && !r.allText(last); last-- {
		r.Replace(last-1, r.concatPair(r.Get(last-1), r.Get(last)))
	}
	if last == 1 {
		return r.result(r.Get(1))
	}
	text := make([]byte, 0, 64)
	for i := 1; i <= last; i++ {
		text = r.grow(text, asText(r.Get(i)))
	}
	return r.result(lua.LString(text))
}

func (r *runner) allText(last int) bool {
	for last > 0 && lua.LVCanConvToString(r.Get(last)) {
		last--
	}
	return last == 0
}

func (r *runner) concatPair(a, b lua.LValue) lua.LValue {
	for _, v := range []lua.LValue{a, b} {
		if method := r.GetMetaField(v, "__concat"); method != lua.LNil {
			return r.apply(method, a, b)
		}
	}
	for _, v := range []lua.LValue{a, b} {
		if !lua.LVCanConvToString(v) {
			r.fail("attempt to concatenate a %s value", v.Type())
		}
	}
	return lua.LString(r.grow([]byte(asText(a)), asText(b)))
}

// apply calls a script's function for one result.
func (r *runner) apply(function lua.LValue, args ...lua.LValue) lua.LValue {
	r.Push(function)
	for _, arg := range args {
		r.Push(arg)
	}
	r.Call(len(args), 1)
	defer r.Pop(1)
	return r.Get(-1)
}

// joinList is table.concat.
func (r *runner) joinList() int {
	list, separator := r.CheckTable(1), ""
	if r.Get(2) != lua.LNil {
		separator = r.checkText(2)
	}
	var text []byte
	for i, last := r.OptInt(3, 1), r.OptInt(4, r.listLength(list)); i <= last; i++ {
		item := list.RawGetInt(i)
		if !lua.LVCanConvToString(item) {
			r.fail("invalid value (%s) at index %d in table for 'concat'", item.Type(), i)
		}
		if text = r.grow(text, asText(item)); i < last {
			text = r.grow(text, separator)
		}
	}
	return r.result(lua.LString(text))
}

// directive is one of string.format's. As in Lua, a width or a precision has at most two digits.
var directive = regexp.MustCompile(`^%[-+ #0]{0,5}\d{0,2}(\.\d{0,2})?[cdiouxXeEfgGqs]`)

func (r *runner) format() int {
	var text []byte
	for rest, arg := r.checkText(1), 2; rest != ""; {
		piece, size := "%", 2
		switch at := strings.IndexByte(rest, '%'); {
		case at < 0:
			piece, size = rest, len(rest)
		case at > 0:
			piece, size = rest[:at], at
		case !strings.HasPrefix(rest, "%%"):
			found := directive.FindString(rest)
			if found == "" {
				r.fail("invalid option '%.2s' to 'format'", rest)
			}
			piece, size, arg = r.formatOne(found, arg), len(found), arg+1
		}
		text, rest = r.grow(text, piece), rest[size:]
	}
	return r.result(lua.LString(text))
}

var quoter = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)

func (r *runner) formatOne(directive string, arg int) string {
	flags, verb := directive[:len(directive)-1], directive[len(directive)-1]
	switch verb {
	case 's':
		return fmt.Sprintf(directive, r.checkText(arg))
	case 'q':
		return `"` + quoter.Replace(r.checkText(arg)) + `"`
	}
	n := r.checkNumber(arg)
	switch {
	case verb == 'c':
		return string([]byte{byte(truncate(n))})
	case verb == 'd' || verb == 'i':
		return fmt.Sprintf(flags+"d", truncate(n))
	case verb == 'u':
		return fmt.Sprintf(flags+"d", uint64(truncate(n)))
	case verb == 'o' || lower(verb) == 'x':
		return fmt.Sprintf(directive, uint64(truncate(n)))
	case math.IsInf(n, 0) || math.IsNaN(n):
		return asText(lua.LNumber(n))
	case !strings.Contains(flags, "."):
		flags += ".6" // for %g, Go's default is not C's
	}
	return fmt.Sprintf(flags+string(verb), n)
}
