package rulefile

import (
	"bytes"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"
)

// The YAML library's tree takes about 2 KB for each rule, which for a million would exhaust a node's memory. So a
// long list of rules is cut between its items and read a piece at a time.
const pieceBytes = 32 << 10

// listStart matches the top-level "rules:" up to the first item of its list, whose indentation it captures.
var listStart = regexp.MustCompile(`(?im)^\x{feff}?rules:(?: +#.*| *\r?)\n(?: *(?:#.*|\r)?\n)*( *)- `)

// readPieces takes in leading rules of a long list, and returns the text with blank lines in their place. It stops at
// the first piece that means anything different on its own, and always leaves the last, so whatever is unusual or
// wrong is met in the rest.
func (p *parser) readPieces(text []byte) (rest []byte, err error) {
	found := listStart.FindSubmatchIndex(text)
	if found == nil {
		return text, nil
	}
	start, indent := found[2], found[3]-found[2]
	at, linesBefore, linesRead := start, countLines(text[:start]), 0
	for {
		piece := nextPiece(text[at:], indent)
		list, _ := decode(piece) // the rest gives the error
		if list == nil || !standsAlone(list, linesBefore+linesRead) {
			break
		}
		if err := p.rules(list); err != nil {
			return nil, err
		}
		at, linesRead = at+len(piece), linesRead+countLines(piece)
	}
	return slices.Concat(text[:start], bytes.Repeat([]byte("\n"), linesRead), text[at:]), nil
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

// nextPiece returns whole items from the start of a list, or nothing if the list ends before a piece is full.
func nextPiece(list []byte, indent int) []byte {
	size := 0
	for line := range bytes.Lines(list) {
		content := bytes.TrimLeft(line, " ")
		depth := len(line) - len(content)
		if depth == indent && bytes.HasPrefix(content, []byte("- ")) {
			if size >= pieceBytes {
				return list[:size]
			}
		} else if depth <= indent && len(bytes.TrimSpace(content)) > 0 && content[0] != '#' {
			break
		}
		size += len(line)
	}
	return nil
}

// standsAlone reports whether a piece has no anchor that later text could use, and gives it the file's line numbers.
func standsAlone(node *yaml.Node, linesBefore int) bool {
	node.Line += linesBefore
	for _, child := range node.Content {
		if !standsAlone(child, linesBefore) {
			return false
		}
	}
	return node.Anchor == ""
}
