package rulefile

import (
	"cmp"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/yamlfile"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// policies reads all the definitions and then all the rules, as those of default may stand at the top of the file.
func (p *parser) policies(node, topRules yamlfile.Node) error {
	type ruleList struct {
		policy string
		items  yamlfile.Node
	}
	lists := []ruleList{{"", topRules}}
	err := node.EachPair("policies", func(key, body yamlfile.Node) error {
		e, items, err := parsePolicy(key, body)
		if err != nil {
			return err
		}
		lists = append(lists, ruleList{e.Policy, items})
		if e.Policy != "" && !items.Given() {
			p.file.Omitted.RulesOf = append(p.file.Omitted.RulesOf, e.Policy)
		}
		if e.IsImplied() {
			return nil
		}
		return p.addToFrame(key, e)
	})
	for i := 0; err == nil && i < len(lists); i++ {
		err = p.rules(lists[i].policy, lists[i].items)
	}
	return err
}

func parsePolicy(key, body yamlfile.Node) (e rules.Entry, list yamlfile.Node, err error) {
	e.Kind = rules.Definition
	name, err := key.Name("policy")
	if err != nil {
		return e, list, err
	}
	if e.Policy, err = rules.ParsePolicyName(name); err != nil {
		return e, list, key.Errorf("%w", err)
	}
	fields, err := body.Fields("a policy", "per", "global", "fair", "prices", "rules")
	if err != nil {
		return e, list, err
	}
	if list = fields["rules"]; list.Given() && list.Blank() && e.Policy != "" {
		return e, list, key.Errorf(`the rules of policy %s are blank; write "rules: []" to have none`, name)
	}
	var bad [4]error
	e.Per, bad[0] = parsePer(fields["per"])
	e.Global, bad[1] = fields["global"].Bool("global")
	e.Fair, bad[2] = fields["fair"].Name("fair")
	e.Prices, bad[3] = parsePrices(fields["prices"])
	e.Fair = strings.ToLower(e.Fair)
	return e, list, cmp.Or(bad[:]...)
}

func parsePrices(list yamlfile.Node) (rows []rules.PriceRow, err error) {
	err = list.Each(func(item yamlfile.Node) error {
		fields, err := item.Fields("a row of prices")
		if err != nil {
			return err
		}
		var row rules.PriceRow
		if row.With, err = parseList(fields["with"], "with"); err != nil {
			return err
		}
		delete(fields, "with")
		err = eachValue(fields, row.Add)
		rows = append(rows, row)
		return err
	})
	return rows, err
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

func (p *parser) rules(policy string, list yamlfile.Node) error {
	if !list.Blank() && !list.IsList() {
		return list.Errorf(`rules must be a list, each starting with "- "`)
	}
	frame := p.frame.Draft()
	return list.Each(func(item yamlfile.Node) error {
		e, err := p.rule(item)
		if err != nil {
			return err
		}
		e.Policy = policy
		if err := frame.Admit(e); err != nil {
			return item.Errorf("%w", err)
		}
		if err := e.CheckReach(); err != nil && p.file.OutOfReach == nil {
			p.file.OutOfReach = item.Errorf("%w", err)
		}
		return p.add(item, e)
	})
}

func (p *parser) rule(node yamlfile.Node) (e rules.Entry, err error) {
	fields, err := node.Fields("a rule", "user", "group", "address", "service", "with", "limits", "weight", "shadow")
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
	err = cmp.Or(err, attributes(fields["with"], "with", e.Match))
	if weight := name("weight"); weight != "" && err == nil {
		if e.Weight, err = rules.ParseWeight(weight); err != nil {
			return e, fields["weight"].Errorf("%w", err)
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
