package rulefile

import (
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/yamlfile"
)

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

func (p *parser) profiles(node yamlfile.Node) error {
	if node.Blank() {
		return nil
	}
	fields, err := node.Fields("profiles", "users", "accounts")
	if err != nil {
		return err
	}
	if err := p.profilesOf(rules.UserProfile, "user", fields["users"]); err != nil {
		return err
	}
	return p.profilesOf(rules.AccountProfile, "account", fields["accounts"])
}

func (p *parser) profilesOf(kind rules.Kind, what string, node yamlfile.Node) error {
	return node.EachPair(what+"s", func(key, body yamlfile.Node) (err error) {
		e := rules.Entry{Key: rules.Key{Kind: kind}}
		if e.User, err = p.name(key, what); err != nil {
			return err
		}
		if e.Profile, err = parseList(body, "a profile"); err != nil {
			return err
		}
		return p.add(key, e)
	})
}
