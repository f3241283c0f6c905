// Package rulefile reads and writes rules as YAML, and follows a file as a source of rules.
//
// A file is read as a tree of text, never through YAML's typing, so that 007 and no stay the names they look like.
// Anything doubtful refuses the whole file, with its line.
package rulefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// MaxBytes bounds a rules file.
const MaxBytes = 256 << 20

var errEmpty = errors.New(`there are no rules in it; write "rules: []" to have none`)

// Parse reads the text of a rules file.
func Parse(text []byte) (*rules.Table, error) {
	p := parser{lines: map[rules.Key]int{}}
	rest, err := p.readPieces(text)
	if err != nil {
		return nil, err
	}
	root, err := decode(rest)
	if err != nil {
		return nil, WithLikelyCause(err, rest)
	}
	top, err := fields(root, "the file", "rules", "groups")
	if err != nil {
		return nil, err
	}
	if isBlank(top[0]) {
		return nil, errEmpty
	}
	if err := p.rules(top[0]); err != nil {
		return nil, err
	}
	if err := p.groups(top[1]); err != nil {
		return nil, err
	}
	return rules.NewTable(p.entries), nil
}

// decode returns the one document that has anything in it.
func decode(text []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errEmpty
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case len(document.Content) == 0 || isBlank(document.Content[0]):
		case root != nil:
			return nil, errorAt(document.Content[0], "a second YAML document; put all the rules in one")
		default:
			root = document.Content[0]
		}
	}
}

// WithLikelyCause adds what the YAML library's messages leave out: the characters that editors and web pages slip in.
func WithLikelyCause(err error, text []byte) error {
	if _, ok := errors.AsType[*yaml.LoadError](err); !ok {
		return err
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		content := bytes.TrimLeft(line, " ")
		switch {
		case !utf8.Valid(line):
			return fmt.Errorf("%w (line %d is not UTF-8; save the file as UTF-8)", err, i+1)
		case bytes.HasPrefix(content, []byte("\t")):
			return fmt.Errorf("%w (line %d is indented with a tab; use spaces)", err, i+1)
		case bytes.ContainsRune(line, '\u00a0'):
			return fmt.Errorf("%w (line %d has a no-break space; use a plain one)", err, i+1)
		case bytes.HasPrefix(content, []byte("```")):
			return fmt.Errorf("%w (line %d is a Markdown fence; remove it)", err, i+1)
		}
	}
	return err
}

type parser struct {
	entries rules.Batch
	lines   map[rules.Key]int // where each key was given
}

func (p *parser) rules(list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode {
		return errorAt(list, `rules must be a list, each starting with "- "`)
	}
	for _, item := range list.Content {
		e, err := parseRule(follow(item))
		if err != nil {
			return err
		}
		if line, repeated := p.lines[e.Key]; repeated {
			return errorAt(item, "duplicate: %s is also on line %d", e.Key, line)
		}
		if err := p.add(item, e); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) add(at *yaml.Node, e rules.Entry) error {
	if err := e.Validate(); err != nil {
		return errorAt(at, "%w", err)
	}
	p.lines[e.Key] = at.Line
	p.entries.Add(e)
	return nil
}

var ruleFields = []string{"user", "group", "service", "limits", "shadow"}

func parseRule(node *yaml.Node) (e rules.Entry, err error) {
	values, err := fields(node, "a rule", ruleFields...)
	if err != nil {
		return e, err
	}
	for i, target := range []*string{&e.User, &e.Group, &e.Service} {
		if values[i] != nil {
			if *target, err = name(values[i], ruleFields[i]); err != nil {
				return e, err
			}
		}
	}
	limits, shadow := values[3], values[4]
	if limits == nil {
		return e, errorAt(node, "a rule needs limits, such as [100/10s] or unlimited")
	}
	if e.Limits, err = parseLimits(limits); err != nil || shadow == nil {
		return e, err
	}
	e.Kind, err = parseShadow(shadow)
	return e, err
}

func parseLimits(node *yaml.Node) ([]limit.Limit, error) {
	items := itemsOf(node)
	if len(items) == 0 || len(items) > 2*limit.MaxWindows {
		return nil, errorAt(node, "limits must be unlimited, or 1 to %d limits such as [100/10s]", limit.MaxWindows)
	}
	var all []limit.Limit
	for _, item := range items {
		text := follow(item)
		if text.Kind != yaml.ScalarNode {
			return nil, errorAt(item, "a limit is a count and a window, such as 100/10s")
		}
		limits, err := limit.ParseList(text.Value)
		if err != nil {
			return nil, errorAt(item, "%w", err)
		}
		if len(limits) == 0 && len(items) > 1 {
			return nil, errorAt(item, "unlimited cannot stand beside other limits")
		}
		all = append(all, limits...)
	}
	return limit.Normalize(all), nil
}

func parseShadow(node *yaml.Node) (rules.Kind, error) {
	switch strings.ToLower(node.Value) {
	case "true", "yes", "on":
		return rules.Shadow, nil
	case "false", "no", "off":
		return rules.Enforced, nil
	}
	return 0, errorAt(node, "shadow must be true or false")
}

func (p *parser) groups(node *yaml.Node) error {
	if isBlank(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return errorAt(node, "groups must map each group to its users, such as premium: [alice, bob]")
	}
	groupLines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		group, err := name(follow(pair[0]), "group")
		if err != nil {
			return err
		}
		if line, repeated := groupLines[group]; repeated {
			return errorAt(pair[0], "duplicate: group %s is also on line %d", rules.Quote(group), line)
		}
		groupLines[group] = pair[0].Line
		if err := p.members(group, follow(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) members(group string, users *yaml.Node) error {
	if !isBlank(users) && users.Kind != yaml.SequenceNode {
		return errorAt(users, "the users of group %s must be a list, such as [alice, bob]", rules.Quote(group))
	}
	for _, item := range users.Content {
		user, err := name(follow(item), "user")
		if err != nil {
			return err
		}
		e := rules.Entry{Key: rules.Key{Kind: rules.Member, User: user}, MemberOf: group}
		if line, repeated := p.lines[e.Key]; repeated {
			return errorAt(item, "user %s is already in a group, on line %d; a user has one group", rules.Quote(user), line)
		}
		if err := p.add(item, e); err != nil {
			return err
		}
	}
	return nil
}
