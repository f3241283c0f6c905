package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// newMatcher reads a subject and a pattern.
func (r *runner) newMatcher() *matcher {
	return &matcher{runner: r, subject: r.checkText(1), pattern: r.checkText(2)}
}

func (m *matcher) cutAnchor() (anchored bool) {
	m.pattern, anchored = strings.CutPrefix(m.pattern, "^")
	return anchored
}

// from reads the place at which a search starts.
func (m *matcher) from() int {
	return min(max(place(m.optInt(3, 1), m.subject)-1, 0), len(m.subject))
}

// found returns a match's captures, or the whole match if it has none.
func (m *matcher) found(start, end int) (found []lua.LValue) {
	if len(m.captures) == 0 {
		return []lua.LValue{lua.LString(m.subject[start:end])}
	}
	for _, c := range m.captures {
		switch c.length {
		case unfinished:
			m.fail("unfinished capture")
		case position:
			found = append(found, lua.LNumber(c.start+1))
		default:
			found = append(found, lua.LString(m.subject[c.start:][:c.length]))
		}
	}
	return found
}

// find is string.find.
func (r *runner) find() int {
	m := r.newMatcher()
	start, end := m.from(), noMatch
	if !r.ToBool(4) && strings.ContainsAny(m.pattern, "^$*+?.([%-") {
		start, end = m.search(start, m.cutAnchor())
	} else if at := strings.Index(m.subject[start:], m.pattern); at >= 0 {
		start, end = start+at, start+at+len(m.pattern)
	}
	if end == noMatch {
		return r.result(lua.LNil)
	}
	n := r.results(lua.LNumber(start+1), lua.LNumber(end))
	if len(m.captures) > 0 {
		n += r.results(m.found(start, end)...)
	}
	return n
}

// firstMatch is string.match.
func (r *runner) firstMatch() int {
	m := r.newMatcher()
	start, end := m.search(m.from(), m.cutAnchor())
	if end == noMatch {
		return r.result(lua.LNil)
	}
	return r.results(m.found(start, end)...)
}

// eachMatch is string.gmatch.
func (r *runner) eachMatch() int {
	m, next := r.newMatcher(), 0
	return r.result(r.function(func(r *runner) int {
		start, end := m.search(next, false)
		if end == noMatch {
			return 0
		}
		next = max(end, start+1)
		return r.results(m.found(start, end)...)
	}))
}

// substitute is string.gsub.
func (r *runner) substitute() int {
	m := r.newMatcher()
	r.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	most, anchored := r.optInt(4, len(m.subject)+1), m.cutAnchor()
	if anchored {
		most = min(most, 1)
	}
	var text []byte
	var count, done int
	for next := 0; count < most; count++ {
		start, end := m.search(next, anchored)
		if end == noMatch {
			break
		}
		text = r.replace(r.grow(text, m.subject[done:start]), m.subject[start:end], m.found(start, end))
		done, next = end, max(end, start+1)
	}
	return r.results(lua.LString(r.grow(text, m.subject[done:])), lua.LNumber(count))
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
