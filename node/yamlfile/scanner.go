package yamlfile

import (
	"bytes"
	"maps"
	"slices"
	"strings"
)

// A scanner knows just enough YAML to tell where entries start, and cuts runs of them into pieces.
type scanner struct {
	text       []byte
	pieceBytes int
	at         int
	lineStart  int
	mayBeEntry bool         // nothing but indentation and dashes came since the line's start, or since a bracket or comma
	open       []collection // outermost first
	aliases    []alias      // in order; those since the last piece
	pieces     []piece      // in order
}

// A collection is a list or mapping that has not ended. Its last entry always stays in the outline.
type collection struct {
	style      style
	column     int
	run, entry int  // where the entries that are yet to be cut start, and where the current one does
	pinned     bool // the current entry stays in the outline, as it holds an anchor or a piece
	inOutline  bool // some entry was pinned
}

type alias struct {
	at   int
	name []byte
}

func findPieces(text []byte, pieceBytes int) []piece {
	s := scanner{text: text, pieceBytes: pieceBytes, mayBeEntry: true}
	for s.at < len(text) && len(s.open) <= 2*maxDepth { // the library reports nesting that is too deep
		s.step()
	}
	s.closeWhile(func(*collection) bool { return true })
	return s.pieces
}

func (s *scanner) step() {
	switch c := s.text[s.at]; {
	case c == '\n':
		s.at++
		s.lineStart, s.mayBeEntry = s.at, s.mayBeEntry || !s.inFlow()
	case c == ' ' || c == '\t' || c == '\r':
		s.at++
	case c == '#':
		s.skipLine()
	case s.at == s.lineStart && (c == '%' || s.atWord("---") || s.atWord("...")):
		s.closeWhile(func(*collection) bool { return true })
		s.at, s.mayBeEntry = s.at+len("---"), false
	case !s.inFlow() && (c == '|' || c == '>'):
		s.skipBlockScalar()
	case s.inFlow() && c == ',':
		s.at, s.mayBeEntry = s.at+1, true
	case s.inFlow() && (c == ']' || c == '}'):
		s.close()
		s.at, s.mayBeEntry = s.at+1, false
	default:
		s.noteEntry()
		s.token(c)
	}
}

func (s *scanner) noteEntry() {
	switch {
	case !s.mayBeEntry:
	case s.inFlow():
		s.nextEntry()
	case s.atWord("-"):
		s.blockEntry(blockList)
		return // the item may be a block that starts on this line
	case !s.atWord(":"):
		s.blockEntry(blockMapping) // or a lone value, which is never cut
	}
	s.mayBeEntry = false
}

func (s *scanner) blockEntry(style style) {
	column := s.at - s.lineStart
	// A list may stand at the column of the mapping that holds it.
	s.closeWhile(func(c *collection) bool { return c.column > column || c.column == column && c.style < style })
	if len(s.open) > 0 && s.top().column == column && s.top().style == style {
		s.nextEntry()
	} else {
		s.open = append(s.open, collection{style: style, column: column, run: s.at, entry: s.at})
	}
}

func (s *scanner) token(c byte) {
	start := s.at
	switch {
	case c == '[' || c == '{':
		style := flowList
		if c == '{' {
			style = flowMapping
		}
		s.at, s.mayBeEntry = s.at+1, true
		s.open = append(s.open, collection{style: style, run: s.at, entry: s.at})
	case c == '"' || c == '\'':
		s.skipQuoted(c)
	case c == '&':
		s.skipWord()
		s.pin(s.open)
	case c == '*':
		s.skipWord()
		s.aliases = append(s.aliases, alias{start, s.text[start+1 : s.at]})
	case c == '!':
		s.skipWord()
	case (c == '-' || c == '?' || c == ':') && s.blankAt(s.at+1), c == ':' && s.inFlow():
		s.at++
	default:
		s.skipPlain()
	}
}

func (s *scanner) top() *collection { return &s.open[len(s.open)-1] }
func (s *scanner) inFlow() bool     { return len(s.open) > 0 && s.top().style >= flowList }

func (s *scanner) nextEntry() {
	c := s.top()
	if c.pinned {
		c.run = s.at
	}
	c.entry, c.pinned = s.at, false
	if c.entry-c.run >= s.pieceBytes {
		s.pin(s.open)
		c.pinned = false // the new entry starts the next run
	}
}

// pin keeps the current entry of each collection in the outline, and cuts the runs before them.
func (s *scanner) pin(open []collection) {
	for i := range open {
		c := &open[i]
		if c.run < c.entry {
			s.cut(c)
		}
		c.pinned, c.inOutline = true, true
	}
}

func (s *scanner) cut(c *collection) {
	names := map[string]bool{}
	for ; len(s.aliases) > 0 && s.aliases[0].at < c.entry; s.aliases = s.aliases[1:] {
		if a := s.aliases[0]; a.at >= c.run {
			names[string(a.name)] = true
		}
	}
	if len(bytes.TrimSpace(s.text[c.run:c.entry])) > 0 {
		aliases := slices.Sorted(maps.Keys(names))
		s.pieces = append(s.pieces, piece{start: c.run, end: c.entry, style: c.style, column: c.column, aliases: aliases})
	}
	c.run = c.entry
}

func (s *scanner) close() {
	if s.top().inOutline {
		s.pin(s.open)
	}
	s.open = s.open[:len(s.open)-1]
}

func (s *scanner) closeWhile(ends func(*collection) bool) {
	for len(s.open) > 0 && ends(s.top()) {
		s.close()
	}
}

func (s *scanner) blankAt(i int) bool { return i >= len(s.text) || s.text[i] <= ' ' }

func (s *scanner) atWord(word string) bool {
	return s.blankAt(s.at+len(word)) && bytes.HasPrefix(s.text[s.at:], []byte(word))
}

func (s *scanner) atFlowMark() bool { return strings.IndexByte(",[]{}", s.text[s.at]) >= 0 }

func (s *scanner) skipLine() {
	for s.at < len(s.text) && s.text[s.at] != '\n' {
		s.at++
	}
}

func (s *scanner) skipWord() {
	for !s.blankAt(s.at) && !s.atFlowMark() {
		s.at++
	}
}

func (s *scanner) skipPlain() {
	flow := s.inFlow()
	for s.at++; s.at < len(s.text); s.at++ {
		c := s.text[s.at]
		if c == '\n' || c == ':' && s.blankAt(s.at+1) || c == '#' && s.blankAt(s.at-1) || flow && s.atFlowMark() {
			return
		}
	}
}

// skipQuoted takes a doubled single quote for two strings side by side, which comes to the same.
func (s *scanner) skipQuoted(quote byte) {
	for s.at++; s.at < len(s.text) && s.text[s.at] != quote; s.at++ {
		if quote == '"' && s.text[s.at] == '\\' {
			s.at++
		}
	}
	s.at++
}

// skipBlockScalar passes a | or >, and the lines after it that are blank or indented under the current entry.
func (s *scanner) skipBlockScalar() {
	s.skipLine()
	for line := range bytes.Lines(s.text[s.at:]) {
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		if len(s.open) > 0 && indent <= s.top().column && len(bytes.TrimSpace(line)) > 0 {
			break
		}
		s.at += len(line)
	}
	s.lineStart, s.mayBeEntry = s.at, true
}
