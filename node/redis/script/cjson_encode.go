package script

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/redis/script/interp"
)

// The bytes that have a short escape, and the letters of those escapes.
const jsonEscaped, jsonEscapeLetters = "\"\\/\b\f\n\r\t", `"\/bfnrt`

var jsonEscaper = func() *strings.Replacer {
	var pairs []string
	for i := range len(jsonEscaped) {
		pairs = append(pairs, jsonEscaped[i:i+1], `\`+jsonEscapeLetters[i:i+1])
	}
	for c := range ' ' {
		pairs = append(pairs, string(c), fmt.Sprintf(`\u%04x`, c)) // an earlier pair wins
	}
	return strings.NewReplacer(append(pairs, "\x7f", `\u007f`)...)
}()

func (j *cjson) encode() int {
	j.needOneArgument()
	return j.Result(lua.LString(j.appendValue(make([]byte, 0, 128), j.Get(1), 0)))
}

func (j *cjson) cannotEncode(v lua.LValue, reason string) {
	j.Fail("Cannot serialise %s: %s", v.Type(), reason)
}

func (j *cjson) appendValue(text []byte, v lua.LValue, depth int) []byte {
	switch v := v.(type) {
	case lua.LString:
		return j.Grow(text, `"`+jsonEscaper.Replace(string(v))+`"`)
	case lua.LNumber:
		return j.Grow(text, j.numberText(v))
	case lua.LBool:
		return j.Grow(text, v.String())
	case *lua.LTable:
		return j.appendTable(text, v, depth+1)
	case *lua.LFunction:
		j.cannotEncode(v, "type not supported")
	}
	return j.Grow(text, "null")
}

func (j *cjson) numberText(v lua.LNumber) string {
	switch n := float64(v); {
	case !math.IsInf(n, 0) && !math.IsNaN(n):
		return strconv.FormatFloat(n, 'g', j.precision, 64)
	case j.encodeInvalid == off:
		j.cannotEncode(v, "must not be NaN or Inf")
	case j.encodeInvalid == on && math.IsNaN(n):
		return "nan"
	case j.encodeInvalid == on:
		return string(interp.AppendNumber(nil, n))
	}
	return "null"
}

func (j *cjson) appendTable(text []byte, table *lua.LTable, depth int) []byte {
	if depth > min(j.encodeDepth, maxJSONDepth) {
		j.Fail("Cannot serialise, excessive nesting (%d)", depth)
	}
	length, isArray := j.arrayLength(table)
	if !isArray {
		return j.appendObject(text, table, depth)
	}
	text = j.Grow(text, "[")
	for i := range length {
		if i > 0 {
			text = append(text, ',')
		}
		text = j.appendValue(text, table.RawGet(lua.LNumber(i+1)), depth)
	}
	return j.Grow(text, "]")
}

// arrayLength takes a table for an array if it has keys, and all of them are positive integers.
func (j *cjson) arrayLength(table *lua.LTable) (length int, isArray bool) {
	if meta, ok := table.Metatable.(*lua.LTable); ok && lua.LVAsBool(meta.RawGetString(arrayMark)) {
		return j.ListLength(table), true
	}
	items := 0
	for key, _ := table.Next(lua.LNil); key != lua.LNil; key, _ = table.Next(key) {
		j.Charge(1)
		index, _ := key.(lua.LNumber)
		if index < 1 || float64(index) != math.Trunc(float64(index)) {
			return 0, false
		}
		length, items = max(length, int(min(index, math.MaxInt32))), items+1
	}
	sparse := j.sparseRatio > 0 && length > items*j.sparseRatio && length > j.sparseSafe
	if sparse && j.sparseAsObject == off {
		j.cannotEncode(table, "excessively sparse array")
	}
	return length, length > 0 && !sparse
}

func (j *cjson) appendObject(text []byte, table *lua.LTable, depth int) []byte {
	text = j.Grow(text, "{")
	start := len(text)
	for key, value := table.Next(lua.LNil); key != lua.LNil; key, value = table.Next(key) {
		if len(text) > start {
			text = append(text, ',')
		}
		switch key := key.(type) {
		case lua.LString:
			text = j.appendValue(text, key, depth)
		case lua.LNumber:
			text = j.Grow(text, `"`+j.numberText(key)+`"`)
		default:
			j.cannotEncode(key, "table key must be a number or string")
		}
		text = j.appendValue(append(text, ':'), value, depth)
	}
	return j.Grow(text, "}")
}
