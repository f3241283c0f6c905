package yamlfile

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A piece is a run of whole entries of one list or mapping. In the outline, a placeholder entry stands in its place,
// followed by as many line breaks as it had:
//
//	rules:                            rules:
//	  - {user: a, limits: &l 1/s}       - {user: a, limits: &l 1/s}
//	  - {user: b, limits: *l}           - !piece/0 [*l ,]
//	  - {user: c, limits: *l}
//	  - {user: d, limits: 5/s}          - {user: d, limits: 5/s}
//
// Anchors stay in the outline, and a placeholder repeats its piece's aliases, so the library resolves them.
//
// The library also checks the scanner that chose the cuts: a placeholder that it finds as an entry proves that the
// piece starts at one, and a piece that it can read alone ends at one. A wrong cut is an error, never another meaning.
type piece struct {
	start, end int // in the text
	style      style
	column     int      // of a block's entries
	aliases    []string // distinct
	line       int      // of start
}

type style uint8

const (
	blockList style = iota
	blockMapping
	flowList
	flowMapping
)

// forms gives each style's placeholder, and what goes around a piece and a first entry to make them a document.
var forms = [...]struct{ placeholder, before, after string }{
	blockList:    {"- %s [%s]", "- [%s]\n", ""},
	blockMapping: {"%s _: [%s]", "_: [%s]\n", ""},
	flowList:     {"%s [%s], ", "[[%s],\n", "]"},
	flowMapping:  {"%s _: [%s], ", "{_: [%s],\n", "}"},
}

const (
	pieceBytes    = 32 << 10
	maxWholeBytes = 512 << 10 // of an outline or a piece, which bounds the library's memory
	pieceTag      = "!piece/"
)

var errTooDense = fmt.Errorf("more than %d KB of it cannot be read an entry at a time; "+
	"look for an unclosed quote or bracket, a very long value, or an anchor (&name) in most entries", maxWholeBytes>>10)

// A document is what the Nodes of one file share.
type document struct {
	text         []byte
	pieces       []piece
	placeholders map[*yaml.Node]*piece
	visits       int
}

func (d *document) readOutline() (*yaml.Node, error) {
	outline := d.outline()
	if len(outline)-countLines(outline) > maxWholeBytes {
		return nil, errTooDense
	}
	root, err := decode(outline, 0)
	if err != nil || len(d.pieces) == 0 {
		return root, err
	}
	d.placeholders = map[*yaml.Node]*piece{}
	walk(root, func(node *yaml.Node) {
		number, tagged := strings.CutPrefix(node.Tag, pieceTag)
		if i, err := strconv.Atoi(number); tagged && err == nil && i == len(d.placeholders) && i < len(d.pieces) {
			d.placeholders[node] = &d.pieces[i]
		}
	})
	if found := len(d.placeholders); found < len(d.pieces) {
		return nil, d.pieces[found].misread()
	}
	return root, nil
}

func (p *piece) misread() error {
	return fmt.Errorf("line %d: in a file this long, a value of several lines needs quotes", p.line)
}

// outline also numbers the pieces' lines.
func (d *document) outline() (out []byte) {
	at, line := 0, 1
	for i := range d.pieces {
		p := &d.pieces[i]
		kept, cut := d.text[at:p.start], d.text[p.start:p.end]
		p.line = line + countLines(kept)
		out = append(out, kept...)
		out = fmt.Appendf(out, forms[p.style].placeholder, pieceTag+strconv.Itoa(i), p.listAliases("*"))
		if breaks := countLines(cut); breaks > 0 {
			last := cut[bytes.LastIndexByte(cut, '\n')+1:]
			indent := len(last) - len(bytes.TrimLeft(last, " "))
			out = append(out, strings.Repeat("\n", breaks)+strings.Repeat(" ", indent)...)
		}
		at, line = p.end, p.line+countLines(cut)
	}
	if at == 0 {
		return d.text
	}
	return append(out, d.text[at:]...)
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }

func (p *piece) listAliases(mark string) string {
	var list strings.Builder
	for _, name := range p.aliases {
		list.WriteString(mark + name + " ,")
	}
	return list.String()
}

// readPiece returns the entries that a placeholder stands for: items, or keys and values in turn.
func (d *document) readPiece(p *piece, placeholder []*yaml.Node) ([]*yaml.Node, error) {
	if p.end-p.start > maxWholeBytes {
		return nil, fmt.Errorf("line %d: %w", p.line, errTooDense)
	}
	if isList := p.style == blockList || p.style == flowList; isList != (len(placeholder) == 1) {
		return nil, p.misread()
	}
	// The first entry has a stand-in for each anchor that the piece needs.
	form, indent := forms[p.style], strings.Repeat(" ", p.column)
	before := indent + fmt.Sprintf(form.before, p.listAliases("&")) + indent
	root, err := decode(slices.Concat([]byte(before), d.text[p.start:p.end], []byte(form.after)), p.line-2)
	if err != nil {
		return nil, err
	}
	value := len(placeholder) - 1
	for i, standIn := range root.Content[value].Content {
		*standIn = *placeholder[value].Content[i].Alias
	}
	return root.Content[len(placeholder):], nil
}
