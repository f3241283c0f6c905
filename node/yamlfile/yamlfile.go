// Package yamlfile reads the YAML and JSON files that people write: rules, routes and Envoy's descriptors.
//
// A file is read as a tree of text, never through YAML's typing, so that 007 and no stay the names they look like.
// Every error gives the line and the cause in the writer's terms.
//
// The YAML library takes up to 200 bytes of memory for each byte of text. So a long file is cut into an outline and
// pieces (see pieces.go), and a piece is read only while its entries are visited.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxDepth = 64 // of lists and mappings in each other

// ErrEmpty is the error for a file with nothing but comments in it.
var ErrEmpty = errors.New("there is nothing in it")

// ReadFile returns the text of a file of at most maxBytes, which is a number of whole MiB.
func ReadFile(path string, maxBytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file, maxBytes)
}

// ReadAll is ReadFile for a file that is open, and may be a pipe.
func ReadAll(file *os.File, maxBytes int) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	tooLarge := fmt.Errorf("%s is larger than %d MB", file.Name(), maxBytes>>20)
	if info.Size() > int64(maxBytes) {
		return nil, tooLarge
	}
	text := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := text.ReadFrom(io.LimitReader(file, int64(maxBytes)+1)); err != nil {
		return nil, err
	}
	if text.Len() > maxBytes {
		return nil, tooLarge
	}
	return text.Bytes(), nil
}

// Parse returns the top of a file's one document. The Node keeps text, and is not safe for concurrent use.
func Parse(text []byte) (Node, error) { return parse(text, pieceBytes) }

func parse(text []byte, pieceBytes int) (_ Node, err error) {
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
			return Node{}, err
		}
	}
	doc := &document{text: bytes.TrimPrefix(text, []byte("\ufeff"))}
	if len(text) > 2*pieceBytes {
		doc.pieces = findPieces(doc.text, pieceBytes)
	}
	root, err := doc.readOutline()
	if err != nil {
		return Node{}, err
	}
	return Node{raw: root, doc: doc}, nil
}

// decode returns the one document that has anything in it. The text comes after linesBefore lines of its file.
func decode(text []byte, linesBefore int) (root *yaml.Node, err error) {
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	if err != nil {
		return nil, err
	}
	for {
		var document yaml.Node
		switch err := loader.Load(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, ErrEmpty
		case errors.Is(err, io.EOF):
			walk(root, func(node *yaml.Node) { node.Line += linesBefore })
			return root, nil
		case err != nil:
			return nil, syntaxError(err, text, linesBefore)
		case len(document.Content) == 0 || Node{raw: document.Content[0]}.Blank():
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document; put everything in one", linesBefore+document.Content[0].Line)
		default:
			root = document.Content[0]
		}
	}
}

func walk(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, child := range node.Content {
		walk(child, visit)
	}
}

// syntaxError rewords the library's error, and adds what it leaves out.
func syntaxError(err error, text []byte, linesBefore int) error {
	problem, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	message := "not valid YAML: " + problem.Message
	if problem.Mark.Line > 0 {
		message = fmt.Sprintf("line %d: %s", linesBefore+problem.Mark.Line, message)
	}
	if start := problem.ContextMark.Line; start > 0 && start != problem.Mark.Line {
		message += fmt.Sprintf(", in what starts on line %d", linesBefore+start)
	}
	number := linesBefore
	for line := range bytes.Lines(text) {
		number++
		if slip := slipIn(line); slip != "" {
			return fmt.Errorf("%s (line %d %s)", message, number, slip)
		}
	}
	return errors.New(message)
}

// slipIn names a character that editors and web pages put in unnoticed.
func slipIn(line []byte) string {
	switch content := bytes.TrimLeft(line, " "); {
	case !utf8.Valid(line):
		return "is not UTF-8; save the file as UTF-8"
	case bytes.HasPrefix(content, []byte("\t")):
		return "is indented with a tab; use spaces"
	case bytes.ContainsRune(line, '\u00a0'):
		return "has a no-break space; use a plain one"
	case bytes.HasPrefix(content, []byte("```")):
		return "is a Markdown fence; remove it"
	}
	return ""
}
