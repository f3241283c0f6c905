package manage

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

const none = "none"

func (m *manager) explain(c *command.Call) error {
	fields, err := Explain(m.rules.Set(), c.Args[2:], m.rules.NowMs())
	replyTexts(c, fields)
	return err
}

// Explain answers EXPLAIN's arguments with fields, each followed by its value. The error is a reply.
func Explain(set *rules.Set, args [][]byte, nowMs int64) ([]string, error) {
	given, costs, err := parseCall(args)
	if err != nil {
		return nil, err
	}
	q := rules.Query{Call: given.Clone()}
	set.Apply(&q)
	var fields []string
	add := func(prefix string, all []string) {
		for field := range slices.Chunk(all, 2) {
			if field[0] == "rule" || field[1] != none {
				fields = append(fields, prefix+field[0], field[1])
			}
		}
	}
	fields = explainPolicy(set.Default(), q, nowMs)
	add("", explainPrices(set.Default(), q, costs))
	for _, p := range set.Policies()[1:] {
		count := []string{"count", describeCount(p, q)}
		add(p.Name+":", slices.Concat(count, explainPolicy(p, q, nowMs), explainPrices(p, q, costs)))
	}
	add("", []string{"profile", describeProfile(given, q), "ignored", describeIgnored(set, given, q, costs)})
	return fields, nil
}

var callKeywords = command.Keywords{
	{Name: attr.Group, Value: "<name>", Option: group, Excludes: group},
	{Name: attr.Account, Value: "<name>", Option: account, Excludes: account},
	{Name: attr.Address, Value: "<ip>", Option: address, Excludes: address},
	withKeyword,
	{Name: "cost", Value: "[<unit>] <n>", Option: cost},
}

func parseCall(args [][]byte) (call attr.Call, costs limit.Costs, err error) {
	call.User, call.Service, costs.Plain = args[0], args[1], 1
	err = cmp.Or(command.CheckName("user", call.User), command.CheckName("service", call.Service))
	for o := (command.Options{Args: args[2:]}); err == nil && o.More(); {
		keyword := o.Args[0]
		var option command.Option
		switch option, err = o.Next(callKeywords); option {
		case address:
			call.Address, err = attr.ParseAddress(o.Value)
			err = command.BadValue("ADDRESS", o.Value, err)
		case group, account:
			_, err = o.Name()
			err = cmp.Or(err, refusal(call.Set(keyword, o.Value)))
		case with:
			value, missing := o.Another()
			err = cmp.Or(missing, refusal(call.Set(o.Value, value)))
		case cost:
			err = parseCost(&o, &costs)
		}
	}
	return call, costs, err
}

func parseCost(o *command.Options, costs *limit.Costs) (err error) {
	if startsWithDigit(o.Value) {
		costs.Plain, err = o.Count()
		return err
	}
	amount := limit.Amount{Name: bytes.ToLower(o.Value)}
	if o.Value, err = o.Another(); err != nil {
		return err
	}
	amount.N, err = o.Count()
	if string(amount.Name) != "calls" {
		costs.Named = append(costs.Named, amount)
	}
	return err
}

// explainPrices gives a policy's row of prices for a call, and the cost that comes of it.
func explainPrices(p *rules.Policy, q rules.Query, costs limit.Costs) []string {
	e := p.Explain(q)
	if e.Prices == nil || e.Deciding() == nil {
		return nil
	}
	var pair limit.Pair
	pair.SetCost(&costs, e.Prices.Prices, nil)
	return []string{"prices", e.Prices.String(), "cost", strconv.FormatInt(pair.Cost, 10)}
}

// describeProfile lists the attributes that profiles have given a call, or changed.
func describeProfile(given attr.Call, q rules.Query) string {
	var list attr.List
	for name, value := range q.All() {
		if name != attr.Address && !bytes.Equal(value, given.Get(name)) {
			list = list.Put(name, string(value))
		}
	}
	return cmp.Or(rules.FormatList(list), none)
}

// describeIgnored lists what makes no difference to a call, so that a misspelt name is found.
func describeIgnored(set *rules.Set, given attr.Call, q rules.Query, costs limit.Costs) string {
	var notes []string
	for name, value := range given.All() {
		if name != attr.Address && !bytes.Equal(value, q.Get(name)) {
			notes = append(notes, "the caller's "+name+" (profiles decide it)")
		}
	}
	for _, a := range q.With {
		if len(a.Value) > 0 && !set.Uses(a.Name) {
			notes = append(notes, "attribute "+string(a.Name)+" (no rule uses it)")
		}
	}
	for _, amount := range costs.Named {
		if _, used := set.Unit(amount.Name); !used {
			notes = append(notes, "unit "+rules.Quote(string(amount.Name))+" (no rule uses it)")
		}
	}
	return cmp.Or(strings.Join(notes, ", "), none)
}

func explainPolicy(p *rules.Policy, q rules.Query, nowMs int64) []string {
	e := p.Explain(q)
	limits, rule, group := none, describe(e.Rule, nowMs), none
	if deciding := e.Deciding(); deciding != nil {
		limits = limit.FormatList(deciding.Limits)
	}
	if e.BuiltIn {
		rule = "built-in default: " + e.Rule.Value()
	}
	if e.GroupStored {
		group = rules.Quote(e.Group) + " (stored)"
	} else if e.Group != "" {
		group = rules.Quote(e.Group) + " (from the caller)"
	}
	return []string{
		"limits", limits, "rule", rule, "group", group,
		"shadow", describe(e.Shadow, nowMs), "override", describe(e.Override, nowMs),
	}
}

// describeCount says whose count a call would go to, as in "account acme, service search".
func describeCount(p *rules.Policy, q rules.Query) string {
	if !p.Per.Reaches(&q.Call) {
		return "skipped, as the call has no address"
	}
	var parts []string
	if p.Per.First() == "" {
		parts = append(parts, "all callers")
	}
	for _, name := range p.Per.Names() {
		parts = append(parts, name+" "+cmp.Or(rules.Quote(string(p.Value(&q, name))), `""`))
	}
	return strings.Join(parts, ", ")
}
