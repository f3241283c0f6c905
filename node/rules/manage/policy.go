package manage

import (
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
)

var (
	deletePolicyKeywords = command.Keywords{forceKeyword}
	setPolicyKeywords    = command.Keywords{
		{Name: "per", Value: "<attributes>", Option: per, Excludes: per},
		{Name: "fair", Value: "<attribute>", Option: fair, Excludes: fair},
		{Name: "price", Value: "<row>", Option: price},
		{Name: "global", Option: global, Excludes: global},
		forceKeyword,
	}
	errDropsPrices   = errors.New("nothing was changed, as this removes the policy's prices; give them again to keep them. " + ForceHint)
	errDeleteDefault = errors.New("ERR the policy default cannot be deleted; delete its rules instead")
)

func (m *manager) setPolicy(c *command.Call) error {
	e, given, err := parsePolicy(c, setPolicyKeywords)
	if err != nil {
		return err
	}
	if e.IsImplied() && m.rules.Set().Stored.Definition("").IsImplied() {
		return command.ReplyOK(c)
	}
	plan := func(current *rules.Table) (change rules.Batch, err error) {
		old, exists := current.Get(e.Key)
		if len(old.Prices) > 0 && len(e.Prices) == 0 && given&force == 0 {
			return nil, errDropsPrices
		}
		if !exists && e.Policy != "" { // a split may have left rules of an earlier policy of this name
			change = current.WithoutRulesOf(e.Policy, rules.Enforced, rules.Shadow)
		}
		change.Add(e)
		return change, current.Admit(e)
	}
	if _, _, err := m.carryOut(c, guarded{event: "policy set", plan: plan, given: given}, m.rules.Update); err != nil {
		return err
	}
	return command.ReplyOK(c)
}

func parsePolicy(c *command.Call, keywords command.Keywords) (e rules.Entry, given command.Option, err error) {
	e = rules.Entry{Key: rules.Key{Kind: rules.Definition}, Per: attr.DefaultPer}
	e.Policy, err = rules.ParsePolicyName(string(c.Args[2]))
	o := command.Options{Args: c.Args[3:]}
	for err == nil && o.More() {
		option, problem := o.Next(keywords)
		switch {
		case problem != nil:
			return e, 0, problem
		case option == global:
			e.Global = true
		case option == per:
			e.Per, err = attr.ParsePer(string(o.Value))
		case option == fair:
			e.Fair, err = attr.ParseName(string(o.Value))
		case option == price:
			var row rules.PriceRow
			row, err = rules.ParsePriceRow(string(o.Value))
			e.Prices = append(e.Prices, row)
		}
	}
	if err == nil {
		err = e.Validate()
	}
	return e, o.Seen, refusal(err)
}

func (m *manager) deletePolicy(c *command.Call) error {
	e, given, err := parsePolicy(c, deletePolicyKeywords)
	if err != nil {
		return err
	}
	if e.Policy == "" {
		return errDeleteDefault
	}
	var existed bool
	plan := func(current *rules.Table) (rules.Batch, error) {
		_, existed = current.Get(e.Key)
		change := current.WithoutRulesOf(e.Policy, rules.Enforced, rules.Shadow)
		change.Add(rules.Entry{Key: e.Key, Deleted: true})
		return change, nil
	}
	if _, _, err := m.carryOut(c, guarded{event: "policy deleted", plan: plan, given: given}, m.rules.Update); err != nil {
		return err
	}
	c.Bool(existed)
	return m.write(c.Credential, m.overrides, "rule deleted", func(*rules.Draft) (rules.Batch, error) {
		return m.rules.Set().Overrides.WithoutRulesOf(e.Policy, rules.Override), nil
	}, func(*command.Call) {})(c)
}

func (m *manager) listPolicies(c *command.Call) error {
	stored := m.rules.Set().Stored
	policies := stored.Policies()
	c.Array(1 + len(policies))
	c.Texts(stored.Definition("").String())
	for _, e := range policies {
		c.Texts(e.String())
	}
	return nil
}
