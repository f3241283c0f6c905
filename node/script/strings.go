package script

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (r *runner) stringLibrary(stock *lua.LTable) *lua.LTable {
	library := r.library(map[string]func(*runner) int{
		"format": (*runner).format, "gsub": (*runner).substitute, "match": (*runner).firstMatch,
		"find": (*runner).find, "gmatch": (*runner).eachMatch, "byte": (*runner).codes,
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
		checkSubject(r)
		r.reserve(len(r.CheckString(1)) * min(max(r.CheckInt(2), 0), maxStringBytes+1))
	}, "rep")
	return library
}

// place counts a negative position from the end of a text.
func place(i int, text string) int {
	if i < 0 {
		return max(i+len(text)+1, 0)
	}
	return i
}

// codes is string.byte.
func (r *runner) codes() int {
	text := r.checkText(1)
	first := place(r.optInt(2, 1), text)
	last := min(place(r.optInt(3, first), text), len(text))
	part := text[min(max(first-1, 0), last):last]
	r.charge(len(part))
	for i := range len(part) {
		r.Push(lua.LNumber(part[i]))
	}
	return len(part)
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
	if method := r.metamethod("__concat", a, b); method != lua.LNil {
		return r.apply(method, a, b)
	}
	for _, v := range []lua.LValue{a, b} {
		if !lua.LVCanConvToString(v) {
			r.fail("attempt to concatenate a %s value", v.Type())
		}
	}
	return lua.LString(r.grow([]byte(asText(a)), asText(b)))
}

// metamethod is that of the first operand which has one, or nil.
func (r *runner) metamethod(event string, a, b lua.LValue) lua.LValue {
	if method := r.GetMetaField(a, event); method != lua.LNil {
		return method
	}
	return r.GetMetaField(b, event)
}

// apply calls a script's function for one result.
func (r *runner) apply(function lua.LValue, args ...lua.LValue) lua.LValue {
	r.Push(function)
	r.Call(r.results(args...), 1)
	defer r.Pop(1)
	return r.Get(-1)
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
		return formatText(flags, r.checkText(arg))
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

// formatText is %s, whose width and precision count bytes. Go's count characters.
func formatText(flags, text string) string {
	widthText, precision, cut := strings.Cut(strings.TrimLeft(flags, "%-+ #0"), ".")
	if most, _ := strconv.Atoi(precision); cut {
		text = text[:min(len(text), most)]
	}
	width, _ := strconv.Atoi(widthText)
	padding := strings.Repeat(" ", max(width-len(text), 0))
	if strings.Contains(flags, "-") {
		return text + padding
	}
	return padding + text
}
