package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

func (r *request) setRule(out []byte) ([]byte, error) {
	o, err := parseOptions(r.args, "LIMIT", "UNLIMITED", "FOR")
	if err != nil {
		return nil, err
	}
	if o.unlimited == (len(o.Limits) > 0) {
		return nil, fmt.Errorf("%w: give either LIMIT or UNLIMITED", errUsage)
	}
	o.UntilMs = r.store.NowMs() + int64(o.forMs)
	if _, err := r.write(o.Entry); err != nil {
		return nil, err
	}
	r.log.Info("rule set", "rule", o.String(), "client", r.client)
	return redcon.AppendOK(out), nil
}

func (r *request) deleteRule(out []byte) ([]byte, error) {
	o, err := parseOptions(r.args, "OVERRIDE")
	if err != nil {
		return nil, err
	}
	o.Deleted = true
	existed, err := r.write(o.Entry)
	if err != nil || !existed {
		return redcon.AppendInt(out, 0), err
	}
	r.log.Info("rule deleted", "rule", o.Key.String(), "client", r.client)
	return redcon.AppendInt(out, 1), nil
}

// write stores an entry even if it changes nothing here, so that it wins over older writes that have yet to arrive.
func (r *request) write(e rules.Entry) (existed bool, err error) {
	update := r.store.Update
	if e.Kind == rules.Override {
		update = r.store.UpdateOverrides
	}
	err = update(r.ctx, func(current *rules.Table) rules.Batch {
		_, existed = current.Get(e.Key)
		return rules.BatchOf(e)
	})
	return existed, err
}

func (r *request) listRules(out []byte) ([]byte, error) {
	set := r.store.Set()
	entries := slices.Concat(rules.Sort(set.Overrides.All(rules.Override)), rules.Sort(set.Stored.All(rules.Enforced, rules.Shadow)))
	out = redcon.AppendArray(out, len(entries))
	for _, e := range entries {
		out = appendText(out, []byte(describe(e, r.store.NowMs())))
	}
	return out, nil
}

func describe(e *rules.Entry, nowMs int64) string {
	switch {
	case e == nil:
		return "none"
	case e.Kind == rules.Override:
		seconds := min(max((e.UntilMs-nowMs+999)/1000, 1), limit.MaxWindowMs/1000)
		return fmt.Sprintf("%s (%s left)", e, limit.FormatWindow(uint32(seconds*1000)))
	}
	return e.String()
}

func (r *request) explain(out []byte) ([]byte, error) {
	var group string
	if len(r.args) == 4 && strings.EqualFold(r.args[2], "group") {
		group = r.args[3]
	} else if len(r.args) != 2 {
		return nil, errUsage
	}
	if err := CheckNames(r.args...); err != nil {
		return nil, err
	}
	return appendStrings(out, Explain(r.store.Set().Explain(r.args[0], r.args[1], group), r.store.NowMs())), nil
}

// CheckNames refuses a user, service or group that no call can have.
func CheckNames(names ...string) error {
	if slices.ContainsFunc(names, func(name string) bool { return name == "" || len(name) > ringbuf.MaxNameBytes }) {
		return fmt.Errorf("a user, group or service has 1 to %d bytes", ringbuf.MaxNameBytes)
	}
	return nil
}

// Explain returns the reply to EXPLAIN: fields, each followed by its value.
func Explain(e rules.Explanation, nowMs int64) []string {
	rule, group := e.Rule.String(), "none"
	if e.BuiltIn {
		rule = "built-in default: " + e.Rule.Value()
	}
	if e.GroupStored {
		group = rules.Quote(e.Group) + " (stored)"
	} else if e.Group != "" {
		group = rules.Quote(e.Group) + " (from the caller)"
	}
	return []string{
		"limits", limit.FormatList(e.Limits()), "rule", rule, "group", group,
		"shadow", describe(e.Shadow, nowMs), "override", describe(e.Override, nowMs),
	}
}

func (r *request) export(out []byte) ([]byte, error) {
	return appendText(out, rulefile.Format(r.store.Set().Stored)), nil
}
