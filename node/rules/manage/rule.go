package manage

import (
	"cmp"
	"fmt"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// The commands that write store their entry even if it changes nothing here, so that it wins over older writes that
// have yet to arrive.

func (m *manager) setRule(by *auth.Credential, args [][]byte) command.Handler {
	o, err := parseRule(args, setKeywords)
	if err != nil {
		return failWith(err)
	}
	if o.Seen&(limited|unlimited) == 0 {
		return failWith(errNoLimits)
	}
	e := o.rule
	e.UntilMs = m.rules.NowMs() + int64(o.forMs)
	return m.write(by, m.queueFor(e.Kind), "rule set", func(current *rules.Draft) (rules.Batch, error) {
		if e.Kind == rules.Override {
			current = m.rules.Set().Stored.Draft() // which has the policies
		}
		return rules.BatchOf(e), cmp.Or(e.CheckReach(), current.Admit(e))
	}, func(c *command.Call) { c.OK() })
}

func (m *manager) deleteRule(by *auth.Credential, args [][]byte) command.Handler {
	o, err := parseRule(args, deleteKeywords)
	if err != nil {
		return failWith(err)
	}
	key, existed := o.rule.Key, false
	return m.write(by, m.queueFor(key.Kind), "rule deleted", func(current *rules.Draft) (rules.Batch, error) {
		_, existed = current.Get(key)
		return rules.BatchOf(rules.Entry{Key: key, Deleted: true}), nil
	}, func(c *command.Call) { c.Bool(existed) })
}

func (m *manager) queueFor(kind rules.Kind) *queue {
	if kind == rules.Override {
		return m.overrides
	}
	return m.stored
}

// write queues an edit. The handler waits until it is durable, logs what it changed, and replies.
func (m *manager) write(by *auth.Credential, q *queue, event string, plan editPlan, reply func(*command.Call)) command.Handler {
	e := q.add(keepingCalendars(by, permitted(by, plan)))
	return func(c *command.Call) error {
		if err := q.await(e); err != nil {
			return refusal(err)
		}
		m.audit(c, event, e.diff)
		reply(c)
		return nil
	}
}

func failWith(err error) command.Handler { return func(*command.Call) error { return err } }

func (m *manager) listRules(c *command.Call) error {
	set := m.rules.Set()
	bytes := set.Overrides.ListingBytes(rules.Override) + set.Stored.ListingBytes(rules.Enforced, rules.Shadow)
	return c.Client.Account().WithRoom(bytes, func() {
		overrides, stored := set.Overrides.ListRules(rules.Override), set.Stored.ListRules(rules.Enforced, rules.Shadow)
		add := func(e rules.Entry) { c.Texts(describe(&e, m.rules.NowMs())) }
		c.Array(overrides.Len() + stored.Len())
		sendEach(c, overrides.All(), add)
		sendEach(c, stored.All(), add)
	})
}

func describe(e *rules.Entry, nowMs int64) string {
	switch {
	case e == nil:
		return none
	case e.Kind == rules.Override:
		seconds := min(max((e.UntilMs-nowMs+999)/1000, 1), limit.MaxWindowMs/1000)
		return fmt.Sprintf("%s (%s left)", e, limit.FormatWindow(uint32(seconds*1000)))
	}
	return e.String()
}

// export writes the file twice, since a string's length comes before it.
func (m *manager) export(c *command.Call) error {
	table := m.rules.Set().Stored
	return c.Client.Account().WithRoom(table.ListingBytes(rules.Kinds...), func() {
		lines, size := rulefile.Lines(table), 0
		for line := range lines {
			size += len(line)
		}
		c.Out = fmt.Appendf(c.Out, "$%d\r\n", size)
		sendEach(c, lines, func(line string) { c.Out = append(c.Out, line...) })
		c.Out = append(c.Out, "\r\n"...)
	})
}
