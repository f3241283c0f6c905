package interp

import (
	"errors"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/command"
)

// gopher-lua converts between numbers and text as Go does: "010" is 8, "1e3" is no number, and 0.1 + 0.2 has
// 17 digits. Limiters store such text, so these do it as Lua 5.1 does.

// AppendNumber writes a number as tostring does.
func AppendNumber(dst []byte, n float64) []byte {
	switch {
	case math.IsNaN(n) && math.Signbit(n):
		return append(dst, "-nan"...)
	case math.IsNaN(n):
		return append(dst, "nan"...)
	case math.IsInf(n, 1):
		return append(dst, "inf"...)
	case math.IsInf(n, -1):
		return append(dst, "-inf"...)
	case math.Abs(n) < 1e14 && n == math.Trunc(n) && n != 0:
		return strconv.AppendInt(dst, int64(n), 10)
	}
	return strconv.AppendFloat(dst, n, 'g', 14, 64)
}

func asText(v lua.LValue) string {
	if n, ok := v.(lua.LNumber); ok {
		var room [32]byte
		return string(AppendNumber(room[:0], float64(n)))
	}
	if v.Type() == lua.LTUserData {
		return "userdata: (nil)" // cjson.null is the only one
	}
	return v.String()
}

// AsNumber takes a number, or a string that spells one.
func (vm *Machine) AsNumber(v lua.LValue) (n float64, ok bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		vm.Charge(len(v) / 32)
		return ParseNumber(strings.TrimSpace(string(v)))
	}
	return 0, false
}

// ParseNumber reads all of text as a number.
func ParseNumber(text string) (float64, bool) {
	if n, ok := command.ParseInt([]byte(text)); ok {
		return float64(n), true
	}
	n, err := strconv.ParseFloat(text, 64)
	if errors.Is(err, strconv.ErrSyntax) && strings.ContainsAny(text, "xX") {
		n, err = strconv.ParseFloat(text+"p0", 64) // Go wants an exponent on a hexadecimal number
	}
	return n, !errors.Is(err, strconv.ErrSyntax) && !strings.Contains(text, "_")
}

func (vm *Machine) toNumber() int {
	if base := vm.OptionalInt(2, 10); base != 10 {
		if n, err := strconv.ParseInt(strings.TrimSpace(vm.ArgText(1)), base, 64); err == nil {
			return vm.Result(lua.LNumber(n))
		}
	} else if n, ok := vm.AsNumber(vm.CheckAny(1)); ok {
		return vm.Result(lua.LNumber(n))
	}
	return vm.Result(lua.LNil)
}

func (vm *Machine) toString() int {
	v := vm.CheckAny(1)
	if v.Type() == lua.LTTable {
		return vm.Result(vm.ToStringMeta(v))
	}
	return vm.Result(lua.LString(asText(v)))
}

// ArgText reads an argument that is a string or a number.
func (vm *Machine) ArgText(i int) string {
	v := vm.Get(i)
	if !lua.LVCanConvToString(v) {
		vm.TypeError(i, lua.LTString)
	}
	text := asText(v)
	vm.Charge(len(text) / StepBytes)
	return text
}

// ArgNumber reads an argument that is a number, or a string that spells one.
func (vm *Machine) ArgNumber(i int) float64 {
	n, ok := vm.AsNumber(vm.Get(i))
	if !ok {
		vm.TypeError(i, lua.LTNumber)
	}
	return n
}

// ArgInt stops at 32 bits, so that no sum of two overflows.
func (vm *Machine) ArgInt(i int) int {
	return int(max(Truncate(min(vm.ArgNumber(i), math.MaxInt32)), -math.MaxInt32))
}

// OptionalInt is ArgInt for an argument that may be left out.
func (vm *Machine) OptionalInt(i, otherwise int) int {
	if vm.Get(i) == lua.LNil {
		return otherwise
	}
	return vm.ArgInt(i)
}

// bound reads a value of a numeric for.
func (vm *Machine) bound() int {
	n, ok := vm.AsNumber(vm.Get(1))
	if !ok {
		vm.Fail("'for' %s must be a number", vm.Get(2))
	}
	return vm.Result(lua.LNumber(n))
}

// modulo is the % operator.
func (vm *Machine) modulo() int {
	if a, b := vm.Get(1), vm.Get(2); a.Type() == lua.LTTable || b.Type() == lua.LTTable {
		if method := vm.metamethod("__mod", a, b); method != lua.LNil {
			return vm.Result(vm.apply(method, a, b))
		}
	}
	a, b := vm.operand(1), vm.operand(2)
	return vm.Result(lua.LNumber(a - float64(math.Floor(a/b)*b))) // the conversion forbids a fused multiply-add
}

// stringArithmetic returns the metamethods that compute with strings.
func (vm *Machine) stringArithmetic() *lua.LTable {
	operator := func(apply func(a, b float64) float64) func(*Machine) int {
		return func(vm *Machine) int { return vm.Result(lua.LNumber(apply(vm.operand(1), vm.operand(2)))) }
	}
	return vm.library(map[string]func(*Machine) int{
		"__add": operator(func(a, b float64) float64 { return a + b }),
		"__sub": operator(func(a, b float64) float64 { return a - b }),
		"__mul": operator(func(a, b float64) float64 { return a * b }),
		"__div": operator(func(a, b float64) float64 { return a / b }),
		"__pow": operator(math.Pow),
		"__unm": func(vm *Machine) int { return vm.Result(lua.LNumber(-vm.operand(1))) },
	})
}

func (vm *Machine) operand(i int) float64 {
	n, ok := vm.AsNumber(vm.Get(i))
	if !ok {
		vm.Fail("attempt to perform arithmetic on a %s value", vm.Get(i).Type())
	}
	return n
}

// coerce returns a check that turns arguments, from first to last, into numbers. Lua lets them be strings.
func coerce(first, last int) func(*Machine) {
	return func(vm *Machine) {
		for i := first; i <= min(last, vm.GetTop()); i++ {
			if vm.Get(i).Type() == lua.LTString {
				vm.Replace(i, lua.LNumber(vm.ArgNumber(i)))
			}
		}
	}
}

// Truncate gives what C does on x86 for a number out of range.
func Truncate(n float64) int64 {
	if math.Abs(n) < 1<<63 {
		return int64(n)
	}
	return math.MinInt64
}
