package manage

import (
	"cmp"
	"fmt"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// The commands that write store their entry even if it changes nothing here, so that it wins over older writes that
// have yet to arrive.

func (m *manager) setRule(c *command.Call) error {
	o, err := parseRule(c, setKeywords)
	if err != nil {
		return err
	}
	if o.Seen&(limited|unlimited) == 0 {
		return errNoLimits
	}
	e := o.rule
	e.UntilMs = m.rules.NowMs() + int64(o.forMs)
	err = m.update(c, "rule set", e.Kind, func(current *rules.Table) (rules.Batch, error) {
		if e.Kind == rules.Override {
			current = m.rules.Set().Stored // which has the policies
		}
		return rules.BatchOf(e), cmp.Or(e.CheckReach(), current.Admit(e))
	})
	if err != nil {
		return err
	}
	return command.ReplyOK(c)
}

func (m *manager) deleteRule(c *command.Call) error {
	o, err := parseRule(c, deleteKeywords)
	if err != nil {
		return err
	}
	key, existed := o.rule.Key, false
	err = m.update(c, "rule deleted", key.Kind, func(current *rules.Table) (rules.Batch, error) {
		_, existed = current.Get(key)
		return rules.BatchOf(rules.Entry{Key: key, Deleted: true}), nil
	})
	c.Bool(existed)
	return err
}

// update carries out a plan on the table that holds entries of a kind, and logs what changed. Its error is a reply.
func (m *manager) update(c *command.Call, event string, kind rules.Kind, plan rules.Plan) error {
	update := m.rules.Update
	if kind == rules.Override {
		update = m.rules.UpdateOverrides
	}
	var before *rules.Table
	var made rules.Batch
	err := update(m.ctx, func(current *rules.Table) (change rules.Batch, err error) {
		change, err = plan(current)
		before, made = current, change
		return change, err
	})
	if err == nil {
		m.audit(c, event, before, made)
	}
	return refusal(err)
}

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
	return c.Client.Account().WithRoom(table.ListingBytes(rules.Enforced, rules.Shadow, rules.Member), func() {
		lines, size := rulefile.Lines(table), 0
		for line := range lines {
			size += len(line)
		}
		c.Out = fmt.Appendf(c.Out, "$%d\r\n", size)
		sendEach(c, lines, func(line string) { c.Out = append(c.Out, line...) })
		c.Out = append(c.Out, "\r\n"...)
	})
}
