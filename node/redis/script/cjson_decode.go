package script

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/redis/script/interp"
)

var (
	// looseNumber is what C's strtod takes, and notJSONNumber the part of that which JSON forbids.
	looseNumber   = regexp.MustCompile(`^(?i)[-+]?(0x([\da-f]+\.?[\da-f]*|\.[\da-f]+)(p[-+]?\d+)?|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)`)
	notJSONNumber = regexp.MustCompile(`^(?i)(\+|-?(0[x\d]|inf|nan))`)

	jsonPunctuation = map[byte]string{
		'{': "T_OBJ_BEGIN", '}': "T_OBJ_END", '[': "T_ARR_BEGIN", ']': "T_ARR_END", ':': "T_COLON", ',': "T_COMMA",
	}
)

// A decoder reads one text, with one token in hand.
type decoder struct {
	*cjson
	text      string
	at        int // past the token
	depth     int
	arrayMeta *lua.LTable

	kind  string // cjson's name for the token, or for what is wrong with it
	start int
	value lua.LValue // nil unless the token is a whole value
}

func (j *cjson) decode() int {
	j.needOneArgument()
	text := j.ArgText(1)
	if len(text) >= 2 && (text[0] == 0 || text[1] == 0) {
		j.Fail("JSON parser does not support UTF-16 or UTF-32")
	}
	d := decoder{cjson: j}
	d.text, _, _ = strings.Cut(text, "\x00")
	if j.markArrays == on {
		d.arrayMeta = j.CreateTable(0, 1)
		d.arrayMeta.RawSetString(arrayMark, lua.LTrue)
	}
	d.next()
	value := d.readValue()
	d.expect("T_END", "the end")
	return j.Result(value)
}

func (d *decoder) unexpected(wanted string) {
	d.Fail("Expected %s but found %s at character %d", wanted, d.kind, d.start+1)
}

// expect moves past a token of that kind.
func (d *decoder) expect(kind, wanted string) {
	if d.kind != kind {
		d.unexpected(wanted)
	}
	d.next()
}

func (d *decoder) readValue() lua.LValue {
	value := d.value
	switch {
	case d.kind == "T_OBJ_BEGIN":
		return d.readTable("T_OBJ_END", "comma or object end", d.readField)
	case d.kind == "T_ARR_BEGIN":
		list := d.readTable("T_ARR_END", "comma or array end", d.readItem)
		if d.arrayMeta != nil {
			list.Metatable = d.arrayMeta
		}
		return list
	case value == nil:
		d.unexpected("value")
	}
	d.next()
	return value
}

func (d *decoder) readTable(end, wanted string, readEntry func(*lua.LTable)) *lua.LTable {
	d.depth++
	if d.depth > min(d.decodeDepth, maxJSONDepth) {
		d.Fail("Found too many nested data structures (%d) at character %d", d.depth, d.at)
	}
	table := d.CreateTable(0, 0)
	d.next()
	if d.kind != end {
		readEntry(table)
		for d.kind == "T_COMMA" {
			d.next()
			readEntry(table)
		}
	}
	d.expect(end, wanted)
	d.depth--
	return table
}

func (d *decoder) readField(object *lua.LTable) {
	key := d.value
	d.expect("T_STRING", "object key string")
	d.expect("T_COLON", "colon")
	object.RawSet(key, d.readValue())
}

func (d *decoder) readItem(list *lua.LTable) { list.RawSetInt(d.ListLength(list)+1, d.readValue()) }

func (d *decoder) next() {
	d.Charge(1)
	rest := strings.TrimLeft(d.text[d.at:], " \t\r\n")
	d.start = len(d.text) - len(rest)
	switch {
	case rest == "":
		d.take("T_END", nil, 0)
	case jsonPunctuation[rest[0]] != "":
		d.take(jsonPunctuation[rest[0]], nil, 1)
	case rest[0] == '"':
		d.scanString()
	case strings.HasPrefix(rest, "true"):
		d.take("T_BOOLEAN", lua.LTrue, len("true"))
	case strings.HasPrefix(rest, "false"):
		d.take("T_BOOLEAN", lua.LFalse, len("false"))
	case strings.HasPrefix(rest, "null"):
		d.take("T_NULL", d.null, len("null"))
	default:
		d.scanNumber(rest)
	}
}

func (d *decoder) take(kind string, value lua.LValue, size int) {
	d.kind, d.value, d.at = kind, value, d.start+size
}

func (d *decoder) scanNumber(rest string) {
	refused := d.decodeInvalid == off && notJSONNumber.MatchString(rest)
	if strings.IndexByte("-0123456789", rest[0]) < 0 && (refused || !notJSONNumber.MatchString(rest)) {
		d.take("invalid token", nil, 0)
		return
	}
	text := looseNumber.FindString(rest)
	if text == "" || refused {
		d.take("invalid number", nil, 0)
		return
	}
	n, _ := interp.ParseNumber(strings.TrimLeft(text, "+-"))
	if text[0] == '-' {
		n = -n
	}
	d.take("T_NUMBER", lua.LNumber(n), len(text))
}

func (d *decoder) scanString() {
	var text []byte
	for at := d.start + 1; ; {
		plain := strings.IndexAny(d.text[at:], `"\`)
		if plain < 0 {
			d.kind, d.value, d.start = "unexpected end of string", nil, len(d.text)
			return
		}
		text, at = d.Grow(text, d.text[at:at+plain]), at+plain
		if d.text[at] == '"' {
			d.take("T_STRING", lua.LString(text), at+1-d.start)
			return
		}
		c, size, problem := unescape(d.text[at:])
		if problem != "" {
			d.kind, d.value, d.start = problem, nil, at
			return
		}
		text, at = utf8.AppendRune(text, c), at+size
	}
}

// unescape reads the escape at the start of text.
func unescape(text string) (c rune, size int, problem string) {
	const unitBytes = len(`\u0000`)
	if !strings.HasPrefix(text, `\u`) {
		if i := strings.IndexAny(jsonEscapeLetters, text[1:min(2, len(text))]); i >= 0 {
			return rune(jsonEscaped[i]), 2, ""
		}
		return 0, 0, "invalid escape code"
	}
	unit := func(text string) rune {
		digits, escaped := strings.CutPrefix(text[:min(unitBytes, len(text))], `\u`)
		n, err := strconv.ParseUint(digits, 16, 16)
		if err != nil || !escaped || len(digits) < 4 {
			return -1
		}
		return rune(n)
	}
	c = unit(text)
	if c >= 0 && !utf16.IsSurrogate(c) {
		return c, unitBytes, ""
	}
	if c >= 0 {
		if pair := utf16.DecodeRune(c, unit(text[unitBytes:])); pair != utf8.RuneError {
			return pair, 2 * unitBytes, ""
		}
	}
	return 0, 0, "invalid unicode escape code"
}
