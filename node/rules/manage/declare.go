package manage

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
)

// declarations returns the subcommands for the names of one kind, which are units or stored attributes.
func (m *manager) declarations(kind rules.Kind) []*command.Command {
	list := func(c *command.Call) error {
		replyTexts(c, m.rules.Set().Stored.Declared(kind))
		return nil
	}
	add := func(c *command.Call) error { return m.declare(c, kind, false) }
	remove := func(c *command.Call) error { return m.declare(c, kind, true) }
	return []*command.Command{
		{Name: "add", Arity: -3, Needs: auth.Rules, Run: add, Summary: "Declares names.", Syntax: "<name>..."},
		{Name: "rem", Arity: -3, Needs: auth.Rules, Run: remove, Summary: "Takes names back.", Syntax: "<name>..."},
		{Name: "list", Arity: 2, Run: list, Summary: "Lists the names."},
	}
}

// declare replies with how many of the names it has added or removed.
func (m *manager) declare(c *command.Call, kind rules.Kind, deleted bool) error {
	var names []string
	for _, name := range c.Args[2:] {
		names = append(names, strings.ToLower(string(name)))
	}
	slices.Sort(names)
	names = slices.Compact(names)
	var count int64
	plan := func(current *rules.Table) (change rules.Batch, err error) {
		count = 0
		for _, name := range names {
			e := rules.Entry{Key: rules.Key{Kind: kind, Name: name}, Deleted: deleted}
			if err := cmp.Or(e.Validate(), current.Admit(e)); err != nil {
				return nil, err
			}
			if _, existed := current.Get(e.Key); existed == deleted {
				count++
				current, _ = current.With(rules.BatchOf(e)) // for the next name's Admit
			}
			change.Add(e)
		}
		return change, nil
	}
	// It takes no FORCE, as no rule changes.
	_, _, err := m.carryOut(c, guarded{event: "declared names changed", plan: plan, given: force}, m.rules.Update)
	c.Int(count)
	return err
}
