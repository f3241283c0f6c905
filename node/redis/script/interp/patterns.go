package interp

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// newMatcher reads a subject and a pattern.
func (vm *Machine) newMatcher() *matcher {
	return &matcher{Machine: vm, subject: vm.ArgText(1), pattern: vm.ArgText(2)}
}

func (m *matcher) cutAnchor() (anchored bool) {
	m.pattern, anchored = strings.CutPrefix(m.pattern, "^")
	return anchored
}

// from reads the place at which a search starts.
func (m *matcher) from() int {
	return min(max(place(m.OptionalInt(3, 1), m.subject)-1, 0), len(m.subject))
}

// found returns a match's captures, or the whole match if it has none.
func (m *matcher) found(start, end int) (found []lua.LValue) {
	if len(m.captures) == 0 {
		return []lua.LValue{lua.LString(m.subject[start:end])}
	}
	for _, c := range m.captures {
		switch c.length {
		case unfinished:
			m.Fail("unfinished capture")
		case position:
			found = append(found, lua.LNumber(c.start+1))
		default:
			found = append(found, lua.LString(m.subject[c.start:][:c.length]))
		}
	}
	return found
}

// find is string.find.
func (vm *Machine) find() int {
	m := vm.newMatcher()
	start, end := m.from(), noMatch
	if !vm.ToBool(4) && strings.ContainsAny(m.pattern, "^$*+?.([%-") {
		start, end = m.search(start, m.cutAnchor())
	} else if at := strings.Index(m.subject[start:], m.pattern); at >= 0 {
		start, end = start+at, start+at+len(m.pattern)
	}
	if end == noMatch {
		return vm.Result(lua.LNil)
	}
	n := vm.Results(lua.LNumber(start+1), lua.LNumber(end))
	if len(m.captures) > 0 {
		n += vm.Results(m.found(start, end)...)
	}
	return n
}

// firstMatch is string.match.
func (vm *Machine) firstMatch() int {
	m := vm.newMatcher()
	start, end := m.search(m.from(), m.cutAnchor())
	if end == noMatch {
		return vm.Result(lua.LNil)
	}
	return vm.Results(m.found(start, end)...)
}

// eachMatch is string.gmatch.
func (vm *Machine) eachMatch() int {
	m, next := vm.newMatcher(), 0
	return vm.Result(vm.Function(func(vm *Machine) int {
		start, end := m.search(next, false)
		if end == noMatch {
			return 0
		}
		next = max(end, start+1)
		return vm.Results(m.found(start, end)...)
	}))
}

// substitute is string.gsub.
func (vm *Machine) substitute() int {
	m := vm.newMatcher()
	vm.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	most, anchored := vm.OptionalInt(4, len(m.subject)+1), m.cutAnchor()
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
		text = vm.replace(vm.Grow(text, m.subject[done:start]), m.subject[start:end], m.found(start, end))
		done, next = end, max(end, start+1)
	}
	return vm.Results(lua.LString(vm.Grow(text, m.subject[done:])), lua.LNumber(count))
}

func (vm *Machine) replace(text []byte, whole string, found []lua.LValue) []byte {
	var v lua.LValue
	switch with := vm.Get(3).(type) {
	case *lua.LTable:
		v = vm.GetTable(with, found[0])
	case *lua.LFunction:
		v = vm.apply(with, found...)
	default:
		return vm.expand(text, asText(with), whole, found)
	}
	if lua.LVIsFalse(v) {
		return vm.Grow(text, whole)
	}
	if !lua.LVCanConvToString(v) {
		vm.Fail("invalid replacement value (a %s)", v.Type())
	}
	return vm.Grow(text, asText(v))
}

// expand appends a replacement, in which %0 to %9 stand for the match and its captures.
func (vm *Machine) expand(text []byte, template, whole string, found []lua.LValue) []byte {
	for {
		plain, rest, _ := strings.Cut(template, "%")
		if text = vm.Grow(text, plain); rest == "" {
			return text
		}
		switch n := int(rest[0] - '0'); {
		case n == 0:
			text = vm.Grow(text, whole)
		case n > 9:
			text = vm.Grow(text, rest[:1])
		case n > len(found):
			vm.Fail("invalid capture index")
		default:
			text = vm.Grow(text, asText(found[n-1]))
		}
		template = rest[1:]
	}
}
