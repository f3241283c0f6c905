package status

import (
	"encoding/json"
	"fmt"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/tally"
)

const (
	defaultTopRows = 10
	// topBytes is about what it takes to add up a minute's denials, whatever the number of rows asked for.
	topBytes = 1 << 20
)

// Commands returns the package's rows of the table.
func (r *Reporter) Commands() []*command.Command {
	return []*command.Command{
		{Name: "ratelimit.status", Arity: 1, Needs: auth.Read, Run: r.status, Summary: "Describes every node, as JSON."},
		{
			Name: "ratelimit.forget", Arity: 2, Needs: auth.Admin, Run: r.forget, Syntax: "<node>",
			Summary: "Says that a lost node is gone for good, with the counts that only it held.",
		},
		{
			Name: "ratelimit.top", Arity: -1, Needs: auth.Read, Run: r.top, Syntax: topSyntax,
			Summary: "Lists who was denied most in the last minute, in the whole cluster.",
		},
	}
}

func (r *Reporter) status(c *command.Call) error {
	text, _ := json.Marshal(r.All()) // none of its types can fail
	c.Bulk(text)
	return nil
}

func (r *Reporter) forget(c *command.Call) error {
	name := string(c.Args[1])
	switch wasMissed, err := r.Cluster.Forget(name); {
	case err != nil:
		return fmt.Errorf("ERR %w", err)
	case !wasMissed:
		return fmt.Errorf("ERR no node is missing a member named %s", command.Quote(c.Args[1]))
	}
	r.Cluster.Log.Warn("a member is forgotten, with the counts that only it held", "member", name, c.Asker())
	c.OK()
	return nil
}

const topSyntax = "[COUNT <n>] [SERVICE <service>] [DETAIL] [SHADOW]"

const (
	optionCount command.Option = 1 << iota
	optionService
	optionDetail
	optionShadow
)

var topKeywords = command.Keywords{
	{Name: "count", Value: "<n>", Option: optionCount},
	{Name: "service", Value: "<service>", Option: optionService},
	{Name: "detail", Option: optionDetail},
	{Name: "shadow", Option: optionShadow},
}

func parseTop(args [][]byte) (q Question, detail bool, err error) {
	q.Top = defaultTopRows
	o := command.Options{Args: args}
	for o.More() {
		switch option, err := o.Next(topKeywords); {
		case err != nil:
			return q, false, fmt.Errorf("ERR syntax error at %s; write RATELIMIT.TOP %s", command.Quote(o.Args[0]), topSyntax)
		case option == optionCount:
			rows, err := o.Count()
			if err != nil || rows < 1 || rows > tally.MaxTop {
				return q, false, fmt.Errorf("ERR COUNT %s must be from 1 to %d", command.Quote(o.Value), tally.MaxTop)
			}
			q.Top = int(rows)
		case option == optionService:
			service, err := o.Name()
			if err != nil {
				return q, false, err
			}
			q.Service = tally.Name(service)
		}
	}
	q.Shadow = o.Seen&optionShadow != 0
	return q, o.Seen&optionDetail != 0, nil
}

func (r *Reporter) top(c *command.Call) error {
	q, detail, err := parseTop(c.Args[1:])
	if err != nil {
		return err
	}
	return c.Client.Account().WithRoom(topBytes, func() { replyTop(c, r.Overview(q).Top, detail) })
}

func replyTop(c *command.Call, rows []tally.Throttled, detail bool) {
	c.Array(len(rows))
	for _, row := range rows {
		numbers := []int64{int64(row.Denied), row.Limit, row.WindowMs, row.RetryMs, int64(row.SecondsAgo)}
		var details []string
		if detail {
			details = []string{row.Policy, row.LimitText}
		}
		c.Array(2 + len(numbers) + len(details))
		c.Texts(string(row.User), string(row.Service))
		for _, n := range numbers {
			c.Int(n)
		}
		c.Texts(details...)
	}
}
