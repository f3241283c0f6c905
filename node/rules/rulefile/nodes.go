package rulefile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

func errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}

// follow returns what an alias stands for.
func follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isBlank(node *yaml.Node) bool {
	return node == nil || node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// itemsOf treats a lone value as a list of one.
func itemsOf(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

// fields returns a mapping's value for each of the known names, in any letter case, or nil where it has none.
func fields(node *yaml.Node, what string, known ...string) ([]*yaml.Node, error) {
	if node.Kind != yaml.MappingNode {
		return nil, errorAt(node, `%s must be "field: value" pairs, of %s`, what, strings.Join(known, ", "))
	}
	values := make([]*yaml.Node, len(known))
	for pair := range slices.Chunk(node.Content, 2) {
		label := follow(pair[0]).Value
		i := slices.Index(known, strings.ToLower(label))
		if i < 0 {
			return nil, errorAt(pair[0], "unknown field %.40q; %s has %s", label, what, strings.Join(known, ", "))
		}
		if values[i] != nil {
			return nil, errorAt(pair[0], "duplicate field %s", known[i])
		}
		values[i] = follow(pair[1])
	}
	return values, nil
}

// name returns a user, group or service as it was written.
func name(node *yaml.Node, what string) (string, error) {
	if node.Kind != yaml.ScalarNode {
		return "", errorAt(node, "%s must be one name; put it in quotes if it has brackets or a colon", what)
	}
	text, quoted := node.Value, node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	switch tag := node.ShortTag(); {
	case tag == "!!binary":
		quoted = true
		if err := node.Decode(&text); err != nil {
			return "", errorAt(node, "%s is not base64", what)
		}
	case !strings.HasPrefix(tag, "!!"):
		return "", errorAt(node, "%s starts with !, so it needs quotes", what)
	}
	if text == "" {
		return "", errorAt(node, "%s is empty", what)
	}
	if slip := likelySlip(text); slip != "" && !quoted {
		return "", errorAt(node, `%s %.40q %s; put it in straight quotes if that is its name`, what, text, slip)
	}
	return text, nil
}

// likelySlip says what makes an unquoted name look like a mistake, whose rule would silently match no call.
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
