package interp

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (vm *Machine) stringLibrary(stock *lua.LTable) *lua.LTable {
	library := vm.library(map[string]func(*Machine) int{
		"format": (*Machine).format, "gsub": (*Machine).substitute, "match": (*Machine).firstMatch,
		"find": (*Machine).find, "gmatch": (*Machine).eachMatch, "byte": (*Machine).codes,
		"lower": mapBytes(lower), "upper": mapBytes(upper),
	})
	positions := coerce(2, 3)
	checkSubject := func(vm *Machine) {
		vm.Replace(1, lua.LString(vm.ArgText(1)))
		positions(vm)
	}
	vm.borrow(library, stock, coerce(1, maxStackValues), "char")
	vm.borrow(library, stock, checkSubject, "len", "reverse", "sub")
	vm.borrow(library, stock, func(vm *Machine) {
		checkSubject(vm)
		vm.reserve(len(vm.CheckString(1)) * min(max(vm.CheckInt(2), 0), MaxStringBytes+1))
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
func (vm *Machine) codes() int {
	text := vm.ArgText(1)
	first := place(vm.OptionalInt(2, 1), text)
	last := min(place(vm.OptionalInt(3, first), text), len(text))
	part := text[min(max(first-1, 0), last):last]
	vm.Charge(len(part))
	for i := range len(part) {
		vm.Push(lua.LNumber(part[i]))
	}
	return len(part)
}

func mapBytes(convert func(byte) byte) func(*Machine) int {
	return func(vm *Machine) int {
		text := []byte(vm.ArgText(1))
		for i, c := range text {
			text[i] = convert(c)
		}
		return vm.Result(lua.LString(text))
	}
}

// Grow appends to a string that is being built.
func (vm *Machine) Grow(text []byte, more string) []byte {
	vm.LimitString(len(text) + len(more))
	vm.Charge(1 + len(more)/StepBytes)
	return append(text, more...)
}

// concat is a chain of the .. operator. Its last argument is not an operand.
func (vm *Machine) concat() int {
	last := vm.GetTop() - 1
	for ; last > 1 && !vm.allText(last); last-- {
		vm.Replace(last-1, vm.concatPair(vm.Get(last-1), vm.Get(last)))
	}
	if last == 1 {
		return vm.Result(vm.Get(1))
	}
	text := make([]byte, 0, 64)
	for i := 1; i <= last; i++ {
		text = vm.Grow(text, asText(vm.Get(i)))
	}
	return vm.Result(lua.LString(text))
}

func (vm *Machine) allText(last int) bool {
	for last > 0 && lua.LVCanConvToString(vm.Get(last)) {
		last--
	}
	return last == 0
}

func (vm *Machine) concatPair(a, b lua.LValue) lua.LValue {
	if method := vm.metamethod("__concat", a, b); method != lua.LNil {
		return vm.apply(method, a, b)
	}
	for _, v := range []lua.LValue{a, b} {
		if !lua.LVCanConvToString(v) {
			vm.Fail("attempt to concatenate a %s value", v.Type())
		}
	}
	return lua.LString(vm.Grow([]byte(asText(a)), asText(b)))
}

// metamethod is that of the first operand which has one, or nil.
func (vm *Machine) metamethod(event string, a, b lua.LValue) lua.LValue {
	if method := vm.GetMetaField(a, event); method != lua.LNil {
		return method
	}
	return vm.GetMetaField(b, event)
}

// apply calls a script's function for one result.
func (vm *Machine) apply(function lua.LValue, args ...lua.LValue) lua.LValue {
	vm.Push(function)
	vm.Call(vm.Results(args...), 1)
	defer vm.Pop(1)
	return vm.Get(-1)
}

// directive is one of string.format's. As in Lua, a width or a precision has at most two digits.
var directive = regexp.MustCompile(`^%[-+ #0]{0,5}\d{0,2}(\.\d{0,2})?[cdiouxXeEfgGqs]`)

func (vm *Machine) format() int {
	var text []byte
	for rest, arg := vm.ArgText(1), 2; rest != ""; {
		piece, size := "%", 2
		switch at := strings.IndexByte(rest, '%'); {
		case at < 0:
			piece, size = rest, len(rest)
		case at > 0:
			piece, size = rest[:at], at
		case !strings.HasPrefix(rest, "%%"):
			found := directive.FindString(rest)
			if found == "" {
				vm.Fail("invalid option '%.2s' to 'format'", rest)
			}
			piece, size, arg = vm.formatOne(found, arg), len(found), arg+1
		}
		text, rest = vm.Grow(text, piece), rest[size:]
	}
	return vm.Result(lua.LString(text))
}

var quoter = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)

func (vm *Machine) formatOne(directive string, arg int) string {
	flags, verb := directive[:len(directive)-1], directive[len(directive)-1]
	switch verb {
	case 's':
		return formatText(flags, vm.ArgText(arg))
	case 'q':
		return `"` + quoter.Replace(vm.ArgText(arg)) + `"`
	}
	n := vm.ArgNumber(arg)
	switch {
	case verb == 'c':
		return string([]byte{byte(Truncate(n))})
	case verb == 'd' || verb == 'i':
		return fmt.Sprintf(flags+"d", Truncate(n))
	case verb == 'u':
		return fmt.Sprintf(flags+"d", uint64(Truncate(n)))
	case verb == 'o' || lower(verb) == 'x':
		return fmt.Sprintf(directive, uint64(Truncate(n)))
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
