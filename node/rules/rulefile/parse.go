// Package rulefile reads and writes rules as YAML, and follows a file as a source of rules.
// Anything doubtful refuses the whole file, with its line.
package rulefile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/yamlfile"
)

// MaxBytes bounds a rules file.
const MaxBytes = 256 << 20

const maxNotes = 20

var errEmpty = errors.New(`there are no rules in it; write "rules: []" to have none`)

// A File is what a rules file says.
type File struct {
	*rules.Table
	Omitted    Omitted
	Notes      []string // about names that may not do what was meant; only the first few
	OutOfReach error    // the first rule that fails rules.Key.CheckReach
}

// Omitted is what a file says nothing about, so that applying it leaves that alone.
type Omitted struct {
	Groups, Profiles bool
	RulesOf          []string // policies
}

// Parse reads the text of a rules file.
func Parse(text []byte) (*File, error) { return parse(text, 0) }

func parse(text []byte, room rules.Room) (*File, error) {
	root, err := yamlfile.Parse(text)
	if errors.Is(err, yamlfile.ErrEmpty) {
		return nil, errEmpty
	} else if err != nil {
		return nil, err
	}
	top, err := root.Fields("the file", "units", "stored", "rules", "policies", "groups", "profiles")
	if err != nil {
		return nil, err
	}
	if top["rules"].Blank() && top["policies"].Blank() {
		return nil, errEmpty
	}
	p := parser{room: room, frame: new(rules.Table), lines: map[xxh3.Uint128]int32{}}
	if err := p.sections(top); err != nil {
		return nil, err
	}
	file := p.file // a copy, which does not keep the parser's memory
	p.lines = nil  // makes room for the table
	file.Omitted.Groups, file.Omitted.Profiles = top["groups"].Blank(), top["profiles"].Blank()
	file.Table = rules.NewTable(p.entries)
	if err := file.Check(); err != nil {
		return nil, err
	}
	return &file, nil
}

type parser struct {
	room    rules.Room
	file    File
	entries rules.Batch
	frame   *rules.Table           // the declared names and the policies so far, which rules must fit
	lines   map[xxh3.Uint128]int32 // where each key was given; a hash takes a tenth of a key's memory
}

func (p *parser) sections(top map[string]yamlfile.Node) error {
	err := cmp.Or(p.declare(rules.DeclaredUnit, "a unit", top["units"]),
		p.declare(rules.StoredAttribute, "a stored attribute", top["stored"]))
	if err != nil {
		return err
	}
	if err := p.policies(top["policies"], top["rules"]); err != nil {
		return err
	}
	if err := p.groups(top["groups"]); err != nil {
		return err
	}
	return p.profiles(top["profiles"])
}

func (p *parser) declare(kind rules.Kind, what string, list yamlfile.Node) error {
	return list.Each(func(item yamlfile.Node) error {
		name, err := item.Name(what)
		if err != nil {
			return err
		}
		return p.addToFrame(item, rules.Entry{Key: rules.Key{Kind: kind, Name: strings.ToLower(name)}})
	})
}

// addToFrame is add for an entry that later ones depend on.
func (p *parser) addToFrame(at yamlfile.Node, e rules.Entry) error {
	if err := p.add(at, e); err != nil {
		return err
	}
	if err := p.frame.Admit(e); err != nil {
		return at.Errorf("%w", err)
	}
	p.frame, _ = p.frame.With(rules.BatchOf(e))
	return nil
}

// add stores an entry whose key is new.
func (p *parser) add(at yamlfile.Node, e rules.Entry) error {
	if err := e.Validate(); err != nil {
		return at.Errorf("%w", err)
	}
	switch line, repeated := p.claim(at, e.Key); {
	case repeated && e.Kind == rules.Member:
		return at.Errorf("user %s is already in a group, on line %d; a user has one group", rules.Quote(e.User), line)
	case repeated:
		return at.Errorf("duplicate: %s is also on line %d", e.Key, line)
	}
	p.entries.Add(e)
	return p.room.Check(len(p.entries))
}

func (p *parser) claim(at yamlfile.Node, key rules.Key) (earlierLine int32, repeated bool) {
	hash := xxh3.Hash128(rules.BatchOf(rules.Entry{Key: key}))
	earlierLine, repeated = p.lines[hash]
	p.lines[hash] = int32(at.Line())
	return earlierLine, repeated
}

// name reads a user, group or service.
func (p *parser) name(node yamlfile.Node, what string) (string, error) {
	name, err := node.Name(what)
	if strings.HasSuffix(name, "*") && len(p.file.Notes) < maxNotes {
		p.file.Notes = append(p.file.Notes, fmt.Sprintf(
			"line %d: %s %s matches only that very name; * is not a wildcard outside `with`", node.Line(), what, rules.Quote(name)))
	}
	return name, err
}

// attributes passes each of a mapping's names and values to take.
func attributes(node yamlfile.Node, what string, take func(name, value string) error) error {
	if !node.Given() {
		return nil
	}
	fields, err := node.Fields(what)
	if err != nil {
		return err
	}
	return eachValue(fields, take)
}

func eachValue(fields map[string]yamlfile.Node, take func(name, value string) error) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value, err := fields[name].Name(fmt.Sprintf("the value of %.40s", name))
		if err != nil {
			return err
		}
		if err := take(name, value); err != nil {
			return fields[name].Errorf("%w", err)
		}
	}
	return nil
}

// parseList reads a mapping of attributes.
func parseList(node yamlfile.Node, what string) (list attr.List, err error) {
	err = attributes(node, what, func(name, value string) (err error) {
		list, err = list.Add(name, value)
		return err
	})
	return list, err
}
