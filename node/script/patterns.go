package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/pm"
)

// maxPatternPaths bounds the ways in which one match could be tried. gopher-lua's matcher backtracks and
// cannot be interrupted, so the worst case is worked out beforehand.
const maxPatternPaths = 1 << 19

// checkPattern reads a subject and a pattern, and refuses a pair whose match could take long.
func (r *runner) checkPattern(plain bool) (subject, pattern string) {
	subject, pattern = r.checkText(1), r.checkText(2)
	r.Replace(1, lua.LString(subject))
	r.Replace(2, lua.LString(pattern))
	if plain {
		return subject, pattern
	}
	paths := worstCase(len(subject), pattern)
	if paths > maxPatternPaths {
		r.fail("the pattern could take too long on a string of %d bytes", len(subject))
	}
	r.charge(len(pattern) + len(subject) + int(paths)/64)
	return subject, pattern
}

// worstCase counts the ways to share n bytes among the parts of a pattern that vary in length, times the cost of each.
func worstCase(n int, pattern string) float64 {
	paths, varying := 1+float64(len(pattern))/32, 0
	if !strings.HasPrefix(pattern, "^") {
		varying++
	}
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '*', '+', '-':
			varying++
		case '?':
			paths *= 2
		case '%':
			if i++; i < len(pattern) && pattern[i] == 'b' {
				paths, i = paths*float64(1+n/32), i+2
			} else if i < len(pattern) && pattern[i]-'0' < 10 {
				paths *= float64(1 + n/32)
			}
		case '[':
			i += plainSetBytes(pattern[i:])
		}
	}
	for k := 1; k <= varying; k++ {
		paths *= float64(n+k) / float64(k)
	}
	return paths
}

// plainSetBytes is how far a set such as [a-z] surely reaches. Its signs are not repeats.
func plainSetBytes(pattern string) int { return max(strings.IndexByte(pattern, ']'), 0) }

func (r *runner) findMatches(subject, pattern string, from, most int) []*pm.MatchData {
	matches, err := pm.Find(pattern, []byte(subject), from, most)
	if err != nil {
		r.fail("%s", err)
	}
	return matches
}

// captures returns a match's captures, or the whole match if it has none.
func captures(subject string, m *pm.MatchData) (found []lua.LValue) {
	for i := min(2, m.CaptureLength()-2); i < m.CaptureLength(); i += 2 {
		if m.IsPosCapture(i) {
			found = append(found, lua.LNumber(m.Capture(i)))
		} else {
			found = append(found, lua.LString(subject[m.Capture(i):m.Capture(i+1)]))
		}
	}
	return found
}

// match is string.match. gopher-lua's gives no value at all, rather than nil, when nothing matches.
func (r *runner) match() int {
	subject, pattern := r.checkPattern(false)
	from := r.OptInt(3, 1)
	if from < 0 {
		from += len(subject) + 1
	}
	matches := r.findMatches(subject, pattern, min(max(from-1, 0), len(subject)), 1)
	if len(matches) == 0 {
		return r.result(lua.LNil)
	}
	found := captures(subject, matches[0])
	for _, v := range found {
		r.Push(v)
	}
	return len(found)
}

// substitute is string.gsub. gopher-lua's copies the whole string for each match, and has no bound on its result.
func (r *runner) substitute() int {
	subject, pattern := r.checkPattern(false)
	r.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	var matches []*pm.MatchData
	if most := r.OptInt(4, len(subject)+1); most > 0 {
		matches = r.findMatches(subject, pattern, 0, most)
	}
	text, done := []byte(nil), 0
	for _, m := range matches {
		text = r.grow(text, subject[done:m.Capture(0)])
		text, done = r.replace(text, subject[m.Capture(0):m.Capture(1)], captures(subject, m)), m.Capture(1)
	}
	return r.result(lua.LString(r.grow(text, subject[done:]))) + r.result(lua.LNumber(len(matches)))
}

func (r *runner) replace(text []byte, whole string, found []lua.LValue) []byte {
	var v lua.LValue
	switch with := r.Get(3).(type) {
	case *lua.LTable:
		v = r.GetTable(with, found[0])
	case *lua.LFunction:
		v = r.apply(with, found...)
	default:
		return r.expand(text, asText(with), whole, found)
	}
	if lua.LVIsFalse(v) {
		return r.grow(text, whole)
	}
	if !lua.LVCanConvToString(v) {
		r.fail("invalid replacement value (a %s)", v.Type())
	}
	return r.grow(text, asText(v))
}

// expand appends a replacement, in which %0 to %9 stand for the match and its captures.
func (r *runner) expand(text []byte, template, whole string, found []lua.LValue) []byte {
	for {
		plain, rest, _ := strings.Cut(template, "%")
		if text = r.grow(text, plain); rest == "" {
			return text
		}
		switch n := int(rest[0] - '0'); {
		case n == 0:
			text = r.grow(text, whole)
		case n > 9:
			text = r.grow(text, rest[:1])
		case n > len(found):
			r.fail("invalid capture index")
		default:
			text = r.grow(text, asText(found[n-1]))
		}
		template = rest[1:]
	}
}
