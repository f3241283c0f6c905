package manage

import (
	"cmp"
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
)

var (
	policyKeywords = command.Keywords{
		{Name: "per", Value: "<fields>", Option: per, Excludes: per},
		{Name: "global", Option: global, Excludes: global},
	}
	errDeleteDefault = errors.New("ERR the policy default cannot be deleted; delete its rules instead")
)

func (m *manager) setPolicy(c *command.Call) error {
	e, err := parsePolicy(c)
	if err != nil {
		return err
	}
	if e.Policy == "" && e.Per == rules.DefaultPer && e.Global == m.rules.Set().Default().Global {
		return command.ReplyOK(c)
	}
	err = m.update(c, "policy set", e.Kind, func(current *rules.Table) (change rules.Batch, err error) {
		// A split may have left rules of an earlier policy of this name.
		if _, exists := current.Get(e.Key); !exists && e.Policy != "" {
			change = current.WithoutRulesOf(e.Policy, rules.Enforced, rules.Shadow)
		}
		change.Add(e)
		return change, cmp.Or(e.Validate(), current.Admit(e))
	})
	if err != nil {
		return err
	}
	return command.ReplyOK(c)
}

func parsePolicy(c *command.Call) (e rules.Entry, err error) {
	e = rules.Entry{Key: rules.Key{Kind: rules.Definition}, Per: rules.DefaultPer}
	e.Policy, err = rules.ParsePolicyName(string(c.Args[2]))
	for o := (command.Options{Args: c.Args[3:]}); err == nil && o.More(); {
		option, problem := o.Next(policyKeywords)
		switch {
		case problem != nil:
			return e, problem
		case option == global:
			e.Global = true
		default:
			e.Per, err = rules.ParsePer(string(o.Value))
		}
	}
	return e, refusal(err)
}

func (m *manager) deletePolicy(c *command.Call) error {
	e, err := parsePolicy(c)
	if err != nil {
		return err
	}
	if e.Policy == "" {
		return errDeleteDefault
	}
	var existed bool
	err = m.update(c, "policy deleted", e.Kind, func(current *rules.Table) (rules.Batch, error) {
		_, existed = current.Get(e.Key)
		change := current.WithoutRulesOf(e.Policy, rules.Enforced, rules.Shadow)
		change.Add(rules.Entry{Key: e.Key, Deleted: true})
		return change, nil
	})
	if err != nil {
		return err
	}
	c.Bool(existed)
	return m.update(c, "rule deleted", rules.Override, func(current *rules.Table) (rules.Batch, error) {
		return current.WithoutRulesOf(e.Policy, rules.Override), nil
	})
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
