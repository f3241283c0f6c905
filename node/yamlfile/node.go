package yamlfile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// Aliases can make a short file stand for a huge tree, so visits to its entries are bounded by its size.
const (
	freeVisits    = 1 << 20
	visitsPerByte = 16
)

// A Node is a value, a list or a mapping. The zero Node is a field that was left out. In its methods, what is the
// writer's name for the node, such as "a rule" or "cost".
type Node struct {
	raw   *yaml.Node // never an alias
	doc   *document
	depth int
}

// Given reports whether the node is in the file, even if blank.
func (n Node) Given() bool { return n.raw != nil }

// Blank reports whether the node was left out, or has no value.
func (n Node) Blank() bool { return n.raw == nil || n.IsValue() && n.raw.ShortTag() == "!!null" }

// IsValue reports whether the node is a single value.
func (n Node) IsValue() bool { return n.raw != nil && n.raw.Kind == yaml.ScalarNode }

// IsList reports whether the node is a list.
func (n Node) IsList() bool { return n.raw != nil && n.raw.Kind == yaml.SequenceNode }

// IsMapping reports whether the node is "key: value" pairs.
func (n Node) IsMapping() bool { return n.raw != nil && n.raw.Kind == yaml.MappingNode }

// Line returns where a given node starts.
func (n Node) Line() int { return n.raw.Line }

// Errorf returns an error that starts with the line of a given node.
func (n Node) Errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %w", n.Line(), fmt.Errorf(format, args...))
}

// Each visits the items of a list until one fails. A blank node has none, and any other is a list of itself.
func (n Node) Each(visit func(item Node) error) error {
	switch {
	case n.Blank():
		return nil
	case !n.IsList():
		return visit(n)
	}
	return n.entries(n.raw.Content, 1, func(entry []*yaml.Node) error { return visit(n.child(entry[0])) })
}

// EachPair visits the keys and values of a mapping until one fails. A blank node has none.
func (n Node) EachPair(what string, visit func(key, value Node) error) error {
	switch {
	case n.Blank():
		return nil
	case !n.IsMapping():
		return n.Errorf(`%s must be "name: value" pairs`, what)
	}
	return n.entries(n.raw.Content, 2, func(entry []*yaml.Node) error { return visit(n.child(entry[0]), n.child(entry[1])) })
}

// entries visits content in entries of size nodes each, and reads the pieces among them.
func (n Node) entries(content []*yaml.Node, size int, visit func(entry []*yaml.Node) error) error {
	n.doc.visits += len(content)
	if n.depth >= maxDepth || n.doc.visits > freeVisits+visitsPerByte*len(n.doc.text) {
		return n.Errorf("aliases (*name) repeat or nest this too often")
	}
	for entry := range slices.Chunk(content, size) {
		var err error
		if p := n.doc.placeholders[entry[0]]; p == nil {
			err = visit(entry)
		} else if entry, err = n.doc.readPiece(p, entry); err == nil {
			err = n.entries(entry, size, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n Node) child(raw *yaml.Node) Node {
	if raw.Kind == yaml.AliasNode {
		raw = raw.Alias
	}
	return Node{raw, n.doc, n.depth + 1}
}

// Fields returns a mapping's values by their names in lower case. If any are known, there can be no others.
// It follows YAML's merge key, "<<".
func (n Node) Fields(what string, known ...string) (map[string]Node, error) {
	if !n.IsMapping() && known == nil {
		return nil, n.Errorf(`%s must be "name: value" pairs`, what)
	}
	if !n.IsMapping() {
		return nil, n.Errorf(`%s must be "field: value" pairs, of %s`, what, strings.Join(known, ", "))
	}
	fields := map[string]Node{}
	var merged Node
	err := n.EachPair(what, func(key, value Node) error {
		switch name := strings.ToLower(key.raw.Value); {
		case name == "<<" && !merged.Given():
			merged = value
		case known != nil && !slices.Contains(known, name):
			return key.Errorf("unknown field %.40q; %s has %s", key.raw.Value, what, strings.Join(known, ", "))
		case fields[name].Given():
			return key.Errorf("duplicate field %.40s", name)
		default:
			fields[name] = value
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return fields, merged.Each(func(other Node) error {
		more, err := other.Fields(what, known...)
		for name, value := range more {
			if !fields[name].Given() {
				fields[name] = value
			}
		}
		return err
	})
}

// Text returns a single value as it was written, or "" if the node was left out.
func (n Node) Text(what string) (text string, err error) {
	switch {
	case !n.Given():
		return "", nil
	case !n.IsValue():
		return "", n.Errorf("%s must be one value; put it in quotes if it has brackets or a colon", what)
	case n.raw.ShortTag() == "!!binary":
		if n.raw.Decode(&text) != nil {
			return "", n.Errorf("%s is not base64", what)
		}
		return text, nil
	case !strings.HasPrefix(n.raw.ShortTag(), "!!"):
		return "", n.Errorf("%s starts with !, so it needs quotes", what)
	}
	return n.raw.Value, nil
}

// Scalar returns a single value with the type that YAML gives it, for data that is only passed on.
func (n Node) Scalar() (value any, err error) {
	err = n.raw.Decode(&value)
	return value, err
}

// Texts returns the Text of Each item.
func (n Node) Texts(what string) (texts []string, err error) {
	err = n.Each(func(item Node) error {
		text, err := item.Text(what)
		texts = append(texts, text)
		return err
	})
	return texts, err
}

// Name is Text for something that is compared exactly. It refuses what is empty, or would silently match nothing.
func (n Node) Name(what string) (string, error) {
	if n.IsList() || n.IsMapping() {
		return "", n.Errorf("%s must be one name; put it in quotes if it has brackets or a colon", what)
	}
	name, err := n.Text(what)
	if err != nil || !n.Given() {
		return "", err
	}
	if name == "" {
		return "", n.Errorf("%s is empty", what)
	}
	quoted := n.raw.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 || n.raw.ShortTag() == "!!binary"
	if slip := likelySlip(name); slip != "" && !quoted {
		return "", n.Errorf(`%s %.40q %s; put it in straight quotes if that is its name`, what, name, slip)
	}
	return name, nil
}

func likelySlip(name string) string {
	switch {
	case strings.IndexAny(name, "“”‘’„") == 0:
		return "has curly quotes"
	case strings.TrimFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) != name:
		return "starts or ends with an invisible character"
	case strings.Contains(name, ", "):
		return "looks like several names"
	}
	return ""
}

// Bool reads true or false as any YAML version spells them. A node that was left out is false.
func (n Node) Bool(what string) (bool, error) {
	if !n.Given() {
		return false, nil
	}
	switch strings.ToLower(n.raw.Value) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, n.Errorf("%s must be true or false", what)
}
