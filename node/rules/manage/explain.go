package manage

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/support"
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
	q, err := parseQuery(args)
	if err != nil {
		return nil, err
	}
	fields := explainPolicy(set.Default(), q, nowMs)
	for _, p := range set.Policies()[1:] {
		// Of the other policies, only the rule is shown when there is none.
		all := append([]string{"count", describeCount(p, q)}, explainPolicy(p, q, nowMs)...)
		for field := range slices.Chunk(all, 2) {
			if field[0] == "rule" || field[1] != none {
				fields = append(fields, p.Name+":"+field[0], field[1])
			}
		}
	}
	return fields, nil
}

func parseQuery(args [][]byte) (rules.Query, error) {
	user, service := args[0], args[1]
	q, _, err := support.ParseQuery(user, args[2:], support.CallerKeywords)
	q.Service = service
	return q, cmp.Or(command.CheckName("user", user), command.CheckName("service", service), err)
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
