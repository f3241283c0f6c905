package script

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

func appendNumber(dst []byte, n float64) []byte {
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
		return string(appendNumber(room[:0], float64(n)))
	}
	return v.String()
}

func (r *runner) asNumber(v lua.LValue) (n float64, ok bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		r.charge(len(v) / 32)
		return parseNumber(strings.TrimSpace(string(v)))
	}
	return 0, false
}

func parseNumber(text string) (float64, bool) {
	if n, ok := command.ParseInt([]byte(text)); ok {
		return float64(n), true
	}
	n, err := strconv.ParseFloat(text, 64)
	if errors.Is(err, strconv.ErrSyntax) && strings.ContainsAny(text, "xX") {
		n, err = strconv.ParseFloat(text+"p0", 64) // Go wants an exponent on a hexadecimal number
	}
	return n, !errors.Is(err, strconv.ErrSyntax) && !strings.Contains(text, "_")
}

func (r *runner) toNumber() int {
	if base := r.optInt(2, 10); base != 10 {
		if n, err := strconv.ParseInt(strings.TrimSpace(r.checkText(1)), base, 64); err == nil {
			return r.result(lua.LNumber(n))
		}
	} else if n, ok := r.asNumber(r.CheckAny(1)); ok {
		return r.result(lua.LNumber(n))
	}
	return r.result(lua.LNil)
}

func (r *runner) toString() int {
	v := r.CheckAny(1)
	if v.Type() == lua.LTTable {
		return r.result(r.ToStringMeta(v))
	}
	return r.result(lua.LString(asText(v)))
}

// checkText reads an argument that is a string or a number.
func (r *runner) checkText(i int) string {
	v := r.Get(i)
	if !lua.LVCanConvToString(v) {
		r.TypeError(i, lua.LTString)
	}
	text := asText(v)
	r.charge(len(text) / stepBytes)
	return text
}

func (r *runner) checkNumber(i int) float64 {
	n, ok := r.asNumber(r.Get(i))
	if !ok {
		r.TypeError(i, lua.LTNumber)
	}
	return n
}

// checkInt stops at 32 bits, so that no sum of two overflows.
func (r *runner) checkInt(i int) int {
	return int(max(truncate(min(r.checkNumber(i), math.MaxInt32)), -math.MaxInt32))
}

func (r *runner) optInt(i, otherwise int) int {
	if r.Get(i) == lua.LNil {
		return otherwise
	}
	return r.checkInt(i)
}

// bound reads a value of a numeric for.
func (r *runner) bound() int {
	n, ok := r.asNumber(r.Get(1))
	if !ok {
		r.fail("'for' %s must be a number", r.Get(2))
	}
	return r.result(lua.LNumber(n))
}

// modulo is the % operator.
func (r *runner) modulo() int {
	if a, b := r.Get(1), r.Get(2); a.Type() == lua.LTTable || b.Type() == lua.LTTable {
		if method := r.metamethod("__mod", a, b); method != lua.LNil {
			return r.result(r.apply(method, a, b))
		}
	}
	a, b := r.operand(1), r.operand(2)
	return r.result(lua.LNumber(a - float64(math.Floor(a/b)*b))) // the conversion forbids a fused multiply-add
}

// stringArithmetic returns the metamethods that compute with strings.
func (r *runner) stringArithmetic() *lua.LTable {
	operator := func(apply func(a, b float64) float64) func(*runner) int {
		return func(r *runner) int { return r.result(lua.LNumber(apply(r.operand(1), r.operand(2)))) }
	}
	return r.library(map[string]func(*runner) int{
		"__add": operator(func(a, b float64) float64 { return a + b }),
		"__sub": operator(func(a, b float64) float64 { return a - b }),
		"__mul": operator(func(a, b float64) float64 { return a * b }),
		"__div": operator(func(a, b float64) float64 { return a / b }),
		"__pow": operator(math.Pow),
		"__unm": func(r *runner) int { return r.result(lua.LNumber(-r.operand(1))) },
	})
}

func (r *runner) operand(i int) float64 {
	n, ok := r.asNumber(r.Get(i))
	if !ok {
		r.fail("attempt to perform arithmetic on a %s value", r.Get(i).Type())
	}
	return n
}

// coerce returns a check that turns arguments, from first to last, into numbers. Lua lets them be strings.
func coerce(first, last int) func(*runner) {
	return func(r *runner) {
		for i := first; i <= min(last, r.GetTop()); i++ {
			if r.Get(i).Type() == lua.LTString {
				r.Replace(i, lua.LNumber(r.checkNumber(i)))
			}
		}
	}
}
