// Package rulefile reads and writes rules as YAML, and follows a file as a source of rules.
// Anything doubtful refuses the whole file, with its line.
package rulefile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// MaxBytes bounds a rules file.
const MaxBytes = 256 << 20

const maxNotes = 20

var errEmpty = errors.New(`there are no rules in it; write "rules: []" to have none`)

// A File is what a rules file says.
type File struct {
	*rules.Table
	HasGroups  bool     // it says who is in groups, even if that is no one
	Notes      []string // about names that may not do what was meant; only the first few
	OutOfReach error    // the first rule that fails rules.Key.CheckReach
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
	top, err := root.Fields("the file", "rules", "policies", "groups")
	if err != nil {
		return nil, err
	}
	if top["rules"].Blank() && top["policies"].Blank() {
		return nil, errEmpty
	}
	p := parser{room: room, lines: map[xxh3.Uint128]int32{}}
	if err := p.rules("", attr.DefaultPer, top["rules"]); err != nil {
		return nil, err
	}
	if err := top["policies"].EachPair("policies", p.policy); err != nil {
		return nil, err
	}
	if err := p.groups(top["groups"]); err != nil {
		return nil, err
	}
	file := p.file // a copy, which does not keep the parser's memory
	p.lines = nil  // makes room for the table
	file.Table, file.HasGroups = rules.NewTable(p.entries), !top["groups"].Blank()
	return &file, nil
}

type parser struct {
	room     rules.Room
	file     File
	entries  rules.Batch
	lines    map[xxh3.Uint128]int32 // where each key was given; a hash takes a tenth of a key's memory
	policies int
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
			"line %d: %s %s matches only that very name; * is not a wildcard", node.Line(), what, rules.Quote(name)))
	}
	return name, err
}

func (p *parser) policy(key, body yamlfile.Node) error {
	e, list, err := parsePolicy(key, body)
	switch {
	case err != nil:
		return err
	case e.Policy == "" && e.Per == attr.DefaultPer && !e.Global: // it needs no definition
	case e.Policy == "":
		err = p.add(key, e)
	case p.policies+1 == rules.MaxPolicies:
		return key.Errorf("%w", rules.ErrTooManyPolicies)
	default:
		p.policies++
		err = p.add(key, e)
	}
	if err != nil || list.Blank() {
		return err
	}
	return p.rules(e.Policy, e.Per, list)
}

func parsePolicy(key, body yamlfile.Node) (definition rules.Entry, list yamlfile.Node, err error) {
	definition.Kind = rules.Definition
	name, err := key.Name("policy")
	if err != nil {
		return definition, list, err
	}
	if definition.Policy, err = rules.ParsePolicyName(name); err != nil {
		return definition, list, key.Errorf("%w", err)
	}
	fields, err := body.Fields("a policy", "per", "global", "rules")
	if err != nil {
		return definition, list, err
	}
	if definition.Global, err = fields["global"].Bool("global"); err != nil {
		return definition, list, err
	}
	// The rules of default may stand at the top of the file.
	if list = fields["rules"]; list.Blank() && definition.Policy != "" {
		return definition, list, key.Errorf(`policy %s has no rules; write "rules: []" to have none`, name)
	}
	definition.Per, err = parsePer(fields["per"])
	return definition, list, err
}

func parsePer(node yamlfile.Node) (attr.Per, error) {
	if !node.Given() {
		return attr.DefaultPer, nil
	}
	fields, err := node.Texts("per")
	switch {
	case err != nil:
		return attr.Per{}, err
	case node.Blank():
		return attr.Per{}, node.Errorf(`per is empty; write a list such as [account], or [] for one count for everything`)
	case len(fields) == 0:
		return attr.Per{}, nil
	}
	per, err := attr.ParsePer(strings.Join(fields, ","))
	if err != nil {
		return per, node.Errorf("%w", err)
	}
	return per, nil
}

func (p *parser) rules(policy string, per attr.Per, list yamlfile.Node) error {
	if !list.Blank() && !list.IsList() {
		return list.Errorf(`rules must be a list, each starting with "- "`)
	}
	return list.Each(func(item yamlfile.Node) error {
		e, err := p.rule(item)
		if err != nil {
			return err
		}
		if err := rules.CheckLockout(per, e.Limits); err != nil {
			return item.Errorf("%w", err)
		}
		if err := e.CheckReach(); err != nil && p.file.OutOfReach == nil {
			p.file.OutOfReach = item.Errorf("%w", err)
		}
		e.Policy = policy
		return p.add(item, e)
	})
}

func (p *parser) rule(node yamlfile.Node) (e rules.Entry, err error) {
	fields, err := node.Fields("a rule", "user", "group", "address", "service", "limits", "shadow")
	if err != nil {
		return e, err
	}
	name := func(what string) string {
		name, bad := p.name(fields[what], what)
		err = cmp.Or(err, bad)
		return name
	}
	e.User, e.Group, e.Service = name("user"), name("group"), name("service")
	if address := name("address"); address != "" && err == nil {
		if e.Address, err = rules.ParseRange(address); err != nil {
			return e, fields["address"].Errorf("%w", err)
		}
	}
	shadow, bad := fields["shadow"].Bool("shadow")
	switch {
	case err != nil || bad != nil:
		return e, cmp.Or(err, bad)
	case !fields["limits"].Given():
		return e, node.Errorf("a rule needs limits, such as [100/10s] or unlimited")
	case shadow:
		e.Kind = rules.Shadow
	}
	e.Limits, err = parseLimits(fields["limits"])
	return e, err
}

func parseLimits(node yamlfile.Node) (all []limit.Limit, err error) {
	wrongCount := func() error {
		return node.Errorf("limits must be unlimited, or 1 to %d limits such as [100/10s]", limit.MaxLimits)
	}
	items, unlimited := 0, false
	err = node.Each(func(item yamlfile.Node) error {
		if items++; items > 2*limit.MaxLimits {
			return wrongCount()
		}
		text, err := item.Text("a limit")
		if err != nil {
			return item.Errorf("a limit is a count and a window, such as 100/10s")
		}
		limits, err := limit.ParseList(text)
		if err != nil {
			return item.Errorf("%w", err)
		}
		if unlimited = unlimited || len(limits) == 0; unlimited && items > 1 {
			return item.Errorf("unlimited cannot stand beside other limits")
		}
		all = append(all, limits...)
		return nil
	})
	if items == 0 {
		return nil, wrongCount()
	}
	return limit.Normalize(all), err
}

func (p *parser) groups(node yamlfile.Node) error {
	if !node.Blank() && !node.IsMapping() {
		return node.Errorf("groups must map each group to its users, such as premium: [alice, bob]")
	}
	return node.EachPair("groups", func(key, users yamlfile.Node) error {
		group, err := p.name(key, "group")
		if err != nil {
			return err
		}
		if line, repeated := p.claim(key, rules.Key{Kind: rules.Member, Group: group}); repeated {
			return key.Errorf("duplicate: group %s is also on line %d", rules.Quote(group), line)
		}
		return p.members(group, users)
	})
}

func (p *parser) members(group string, users yamlfile.Node) error {
	if !users.Blank() && !users.IsList() {
		return users.Errorf("the users of group %s must be a list, such as [alice, bob]", rules.Quote(group))
	}
	return users.Each(func(item yamlfile.Node) error {
		user, err := p.name(item, "user")
		if err != nil {
			return err
		}
		return p.add(item, rules.Entry{Key: rules.Key{Kind: rules.Member, User: user}, MemberOf: group})
	})
}
