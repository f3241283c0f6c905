package interp

import "strings"

// A matcher is Lua 5.1's pattern matching. gopher-lua's backtracks too, but cannot be interrupted; this one is metered.
//
// In its methods s is a place in the subject and p one in the pattern. Those that match return where the match ends, or noMatch.
type matcher struct {
	*Machine
	subject, pattern string
	captures         []capture
}

type capture struct{ start, length int }

const (
	noMatch = -1
	// These stand for a capture's length.
	unfinished = -1
	position   = -2

	maxCaptures = 32
	// scanBytes is how many bytes are compared in a step.
	scanBytes = 16
)

// search returns the first match that starts at s or later. Its end is noMatch if there is none.
func (m *matcher) search(s int, anchored bool) (start, end int) {
	for ; s <= len(m.subject); s++ {
		m.captures = m.captures[:0]
		if end := m.match(s, 0); end != noMatch || anchored {
			return s, end
		}
	}
	return s, noMatch
}

func (m *matcher) match(s, p int) int {
	m.Charge(1)
	switch rest := m.pattern[p:]; {
	case rest == "":
		return s
	case strings.HasPrefix(rest, "()"):
		return m.open(s, p+2, position)
	case rest[0] == '(':
		return m.open(s, p+1, unfinished)
	case rest[0] == ')':
		return m.close(s, p+1)
	case rest == "$" && s == len(m.subject):
		return s
	case rest == "$":
		return noMatch
	case strings.HasPrefix(rest, "%b"):
		return m.balanced(s, p+2)
	case strings.HasPrefix(rest, "%f"):
		return m.frontier(s, p+2)
	case rest[0] == '%' && len(rest) > 1 && isDigit(rest[1]):
		return m.repeated(s, p+2, int(rest[1])-'1')
	}
	return m.item(s, p)
}

func (m *matcher) open(s, p, length int) int {
	if len(m.captures) == maxCaptures {
		m.Fail("too many captures")
	}
	m.captures = append(m.captures, capture{s, length})
	end := m.match(s, p)
	if end == noMatch {
		m.captures = m.captures[:len(m.captures)-1]
	}
	return end
}

func (m *matcher) close(s, p int) int {
	i := len(m.captures) - 1
	for i >= 0 && m.captures[i].length != unfinished {
		i--
	}
	if i < 0 {
		m.Fail("invalid pattern capture")
	}
	m.captures[i].length = s - m.captures[i].start
	end := m.match(s, p)
	if end == noMatch {
		m.captures[i].length = unfinished
	}
	return end
}

// balanced is %b.
func (m *matcher) balanced(s, p int) int {
	if p+2 > len(m.pattern) {
		m.Fail("unbalanced pattern")
	}
	if s == len(m.subject) || m.subject[s] != m.pattern[p] {
		return noMatch
	}
	end, depth := s+1, 1
	for ; end < len(m.subject) && depth > 0; end++ {
		switch m.subject[end] {
		case m.pattern[p+1]:
			depth--
		case m.pattern[p]:
			depth++
		}
	}
	if m.Charge((end - s) / scanBytes); depth > 0 {
		return noMatch
	}
	return m.match(end, p+2)
}

// frontier is %f.
func (m *matcher) frontier(s, p int) int {
	if !strings.HasPrefix(m.pattern[p:], "[") {
		m.Fail("missing '[' after '%%f' in pattern")
	}
	set := m.class(p)
	if inClass(m.byteAt(s-1), set) || !inClass(m.byteAt(s), set) {
		return noMatch
	}
	return m.match(s, p+len(set))
}

func (m *matcher) byteAt(s int) byte {
	if s < 0 || s == len(m.subject) {
		return 0
	}
	return m.subject[s]
}

// repeated is %1 to %9.
func (m *matcher) repeated(s, p, i int) int {
	if i < 0 || i >= len(m.captures) || m.captures[i].length == unfinished {
		m.Fail("invalid capture index")
	}
	c := m.captures[i]
	if m.Charge(c.length / StepBytes); c.length == position || !strings.HasPrefix(m.subject[s:], m.subject[c.start:][:c.length]) {
		return noMatch
	}
	return m.match(s+c.length, p)
}

// item is a class, with the sign that repeats it if there is one.
func (m *matcher) item(s, p int) int {
	class := m.class(p)
	p += len(class)
	switch m.pattern[p:min(p+1, len(m.pattern))] {
	case "?":
		return m.longest(s, s+m.span(s, class, 1), p+1)
	case "*":
		return m.longest(s, s+m.span(s, class, len(m.subject)), p+1)
	case "+":
		return m.longest(s+1, s+m.span(s, class, len(m.subject)), p+1)
	case "-":
		return m.shortest(s, class, p+1)
	}
	return m.longest(s+1, s+m.span(s, class, 1), p)
}

// span counts the bytes in a row that are of a class, up to most.
func (m *matcher) span(s int, class string, most int) (n int) {
	for ; n < most && s+n < len(m.subject) && inClass(m.subject[s+n], class); n++ {
		if n%scanBytes == scanBytes-1 {
			m.Charge(len(class))
		}
	}
	return n
}

// longest tries the rest of the pattern at each place from last back to first.
func (m *matcher) longest(first, last, p int) int {
	for s := last; s >= first; s-- {
		if end := m.match(s, p); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (m *matcher) shortest(s int, class string, p int) int {
	for ; ; s++ {
		if end := m.match(s, p); end != noMatch || m.span(s, class, 1) == 0 {
			return end
		}
		m.Charge(len(class) / scanBytes)
	}
}

// class returns the part of the pattern that stands for one byte: a byte, an escape or a set.
func (m *matcher) class(p int) string {
	rest := m.pattern[p:]
	switch {
	case rest == "%":
		m.Fail("malformed pattern (ends with '%%')")
	case rest[0] == '%':
		return rest[:2]
	case rest[0] != '[':
		return rest[:1]
	}
	first := 1
	if strings.HasPrefix(rest, "[^") {
		first++
	}
	for i := first; i < len(rest); i++ {
		if rest[i] == '%' {
			i++
		} else if rest[i] == ']' && i > first {
			m.Charge(i / scanBytes)
			return rest[:i+1]
		}
	}
	m.Fail("malformed pattern (missing ']')")
	return ""
}
