package script

import (
	"fmt"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"
)

const (
	// maxJSONDepth is cjson's default, and holds even if a script asks for more.
	maxJSONDepth = 1000
	// arrayMark, in a table's metatable, makes it a JSON array even when it is empty.
	arrayMark = "__is_cjson_array"
)

// A switch's settings. Only encode_invalid_numbers has the last.
const (
	off = iota
	on
	asNull
)

// A cjson is one copy of that library. Go's JSON packages do not serve: they replace bytes that are not UTF-8, and
// scripts see cjson's numbers, escapes and messages.
type cjson struct {
	*runner
	null *lua.LUserData
	jsonSettings
}

type jsonSettings struct {
	encodeDepth, decodeDepth     int
	encodeInvalid, decodeInvalid int // NaN and the infinities; in text, also 0x10 and +1
	precision                    int
	markArrays                   int
	keepBuffer                   int // has no effect

	// A list is sparse if its last index is over both sparseSafe and sparseRatio times its items.
	sparseAsObject, sparseRatio, sparseSafe int
}

func newCJSON(r *runner) *cjson {
	j := &cjson{runner: r, null: &lua.LUserData{Metatable: lua.LNil}}
	j.reset()
	return j
}

// reset keeps one script's settings from the next.
func (j *cjson) reset() {
	j.jsonSettings = jsonSettings{
		encodeDepth: maxJSONDepth, decodeDepth: maxJSONDepth, decodeInvalid: on, precision: 14, keepBuffer: on,
		sparseRatio: 2, sparseSafe: 10,
	}
}

func (j *cjson) library() *lua.LTable {
	library := j.runner.library(map[string]func(*runner) int{
		"encode": func(*runner) int { return j.encode() },
		"decode": func(*runner) int { return j.decode() },
		"new": func(r *runner) int {
			other := newCJSON(r)
			other.null = j.null
			return r.Result(other.library())
		},
		"encode_max_depth":           configure(number(&j.encodeDepth, 1, math.MaxInt32)),
		"decode_max_depth":           configure(number(&j.decodeDepth, 1, math.MaxInt32)),
		"encode_number_precision":    configure(number(&j.precision, 1, 14)),
		"encode_invalid_numbers":     configure(choice(&j.encodeInvalid, "off", "on", "null")),
		"decode_invalid_numbers":     configure(choice(&j.decodeInvalid, "off", "on")),
		"encode_keep_buffer":         configure(choice(&j.keepBuffer, "off", "on")),
		"decode_array_with_array_mt": configure(choice(&j.markArrays, "off", "on")),
		"encode_sparse_array": configure(choice(&j.sparseAsObject, "off", "on"),
			number(&j.sparseRatio, 0, math.MaxInt32), number(&j.sparseSafe, 0, math.MaxInt32)),
	})
	library.RawSetString("null", j.null)
	library.RawSetString("_NAME", lua.LString("cjson"))
	library.RawSetString("_VERSION", lua.LString("2.1.0"))
	return library
}

// A setting takes an argument, unless that is nil, and returns its value.
type setting func(r *runner, arg int) lua.LValue

func configure(settings ...setting) func(*runner) int {
	return func(r *runner) int {
		if r.GetTop() > len(settings) {
			r.ArgError(len(settings)+1, "found too many arguments")
		}
		r.SetTop(len(settings))
		for i, apply := range settings {
			r.Push(apply(r, i+1))
		}
		return len(settings)
	}
}

func number(value *int, least, most int) setting {
	return func(r *runner, arg int) lua.LValue {
		n := r.OptionalInt(arg, *value)
		if n < least || n > most {
			r.ArgError(1, fmt.Sprintf("expected integer between %d and %d", least, most))
		}
		*value = n
		return lua.LNumber(n)
	}
}

func choice(value *int, words ...string) setting {
	return func(r *runner, arg int) lua.LValue {
		switch r.Get(arg) {
		case lua.LNil:
		case lua.LFalse:
			*value = off
		case lua.LTrue:
			*value = on
		default:
			word := r.ArgText(arg)
			if !slices.Contains(words, word) {
				r.ArgError(arg, fmt.Sprintf("invalid option '%.64s'", word))
			}
			*value = slices.Index(words, word)
		}
		if *value == asNull {
			return lua.LString(words[asNull])
		}
		return lua.LBool(*value == on)
	}
}

func (j *cjson) needOneArgument() {
	if j.GetTop() != 1 {
		j.ArgError(1, "expected 1 argument")
	}
}
