package support

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/period"
)

// maxExpectedBytes bounds the room that is made for rows before they are found.
const maxExpectedBytes = 4 << 20

var (
	usageKeywords = command.Keywords{
		{Name: "previous", Option: optionPrevious}, {Name: "calls", Option: optionCalls},
		{Name: "over", Value: "<percent>", Option: optionOver, Excludes: optionOver}, {Name: "partial", Option: optionPartial},
	}
	errCursor = errors.New("ERR invalid cursor; start with 0")
)

// A Cursor is how far a scan of the cluster has got, and when it began, so that all of it is about one period.
// It is 0 at the start and at the end.
type Cursor int64

// ParseCursor reads one from a client.
func ParseCursor(text []byte) (Cursor, error) {
	n, ok := command.ParseInt(text)
	switch {
	case !ok || n < 0 || n%scan.SpanPartitions != 0:
		return 0, errCursor
	case n == 0:
		return Cursor(time.Now().UnixMilli() * ring.Partitions), nil
	}
	return Cursor(n), nil
}

func (c Cursor) isFirst() bool     { return c%ring.Partitions == 0 }
func (c Cursor) beganMs() int64    { return int64(c) / ring.Partitions }
func (c Cursor) partitions() []int { return scan.Span(int(c % ring.Partitions)) }

func (c Cursor) next() Cursor {
	if c += scan.SpanPartitions; c.isFirst() {
		return 0
	}
	return c
}

// Percent is how much of the scan is done, for a cursor that is not 0.
func (c Cursor) Percent() int { return int(c % ring.Partitions * 100 / ring.Partitions) }

func (d *Desk) usage(c *command.Call) error {
	u, err := newUsage(d.Rules(), c.Args[1], c.Args[3:])
	if err != nil {
		return err
	}
	if command.Is(c.Args[2], "columns") {
		c.Array(len(u.columns))
		c.Texts(u.columns...)
		return nil
	}
	at, err := ParseCursor(c.Args[2])
	if err != nil {
		return err
	}
	u.atMs = at.beganMs()
	if at.isFirst() {
		u.gaps.Add(d.ClusterGaps()...)
	}
	account, charged := c.Client.Account(), 0
	defer func() { account.Add(-charged) }()
	err = d.Scanner.Each(d.Context, at.partitions(), scan.Filter{Kinds: countKinds, Type: op.Period}, func(keys *scan.Copy) error {
		keys.Each(u.add)
		u.gaps.AddLack(keys.Lack.In(u.policy.Name), u.periods(), u.atMs)
		if charged == 0 { // the other partitions are likely to be as large
			u.reply.Out = slices.Grow(u.reply.Out, min(len(u.reply.Out)*scan.SpanPartitions, maxExpectedBytes))
		}
		account.Add(len(u.reply.Out) - charged)
		charged = len(u.reply.Out)
		return account.Pace()
	})
	if err != nil {
		return err
	}
	if at.next() == 0 {
		u.gaps.Add(d.ClusterGaps()...)
	}
	return u.gaps.Reply(c, u.given&optionPartial != 0, func() {
		c.Int(int64(at.next()))
		c.Array(u.rows)
		c.Out, _ = account.Append(c.Out, u.reply.Out) // it fails only if the client has gone
	})
}

// usage gathers the rows of one reply.
type usage struct {
	set      *rules.Set
	policy   *rules.Policy
	given    command.Option
	percent  uint32        // of OVER
	services namedServices // for OVER
	further  []string      // attributes that have columns of their own
	columns  []string      // that a row has after its first five

	atMs   int64
	reply  command.Reply
	rows   int
	totals []period.Total
	gaps   scan.Gaps
}

func newUsage(set *rules.Set, policy []byte, options [][]byte) (u *usage, err error) {
	u = &usage{set: set, policy: set.Policy(string(policy))}
	if u.policy == nil {
		return nil, fmt.Errorf("ERR there is no policy %s", command.Quote(policy))
	}
	o := command.Options{Args: options}
	for err == nil && o.More() {
		var option command.Option
		if option, err = o.Next(usageKeywords); option == optionOver {
			u.percent, err = o.Count()
			u.services = servicesOf(u.policy, set.Stored)
		}
	}
	u.given, u.further = o.Seen, furtherNames(u.policy.Per)
	u.columns = slices.Clone(u.further)
	if len(set.Units()) > 0 {
		u.columns = append(u.columns, "unit")
	}
	if u.given&optionOver != 0 {
		u.columns = append(u.columns, "limit")
	}
	return u, err
}

func (u *usage) periods() scan.Periods {
	if u.given&optionPrevious != 0 {
		return scan.Ended
	}
	return scan.Running
}

func (u *usage) add(r *ringbuf.Record) {
	whose := attr.WhoseKey(r.Key())
	if string(whose.Policy) != u.policy.Name {
		return
	}
	u.totals = period.Totals(u.totals[:0], r)
	for _, t := range u.totals {
		if !u.wants(t) {
			continue
		}
		if u.given&optionOver == 0 {
			u.addRow(whose, t, "")
		} else if l, over := u.passed(whose, t); over {
			u.addRow(whose, t, l.String())
		}
	}
}

func (u *usage) addRow(whose attr.Whose, t period.Total, passed string) {
	out, hasUnits := &u.reply, len(u.set.Units()) > 0
	u.rows++
	out.Array(5 + len(u.columns))
	out.Bulk(whose.Subject())
	out.Bulk(whose.Service())
	out.Int(t.StartMs)
	out.Int(t.LeftMs(0))
	out.Int(t.Used)
	for _, name := range u.further {
		out.Bulk(whose.Get(name))
	}
	if hasUnits && t.Calls {
		out.Texts("calls")
	} else if hasUnits {
		out.Bulk(whose.Unit)
	}
	if passed != "" {
		out.Texts(passed)
	}
}

// passed returns the lowest limit of a count, hard or soft, of which it has used the percentage.
func (u *usage) passed(whose attr.Whose, t period.Total) (lowest limit.Limit, over bool) {
	own := queryOf(whose)
	q := withProfiles(u.set, &own)
	for _, service := range u.services.reaching(whose) {
		q.Service = []byte(service)
		m := matchOf(u.policy, &q, whose.Unit)
		for _, l := range slices.Concat(m.Limits, m.Lifted) {
			counts := l.IsBilled() && l.Calendar.Unit() == t.Unit && l.Calls == t.Calls
			if counts && 100*float64(t.Used) >= float64(u.percent)*float64(l.Max) && (!over || l.Max < lowest.Max) {
				lowest, over = l, true
			}
		}
	}
	return lowest, over
}

// wants takes one total for each period, where a subject has counted both its calls and their costs.
func (u *usage) wants(t period.Total) bool {
	if ended := t.EndMs <= u.atMs; t.StartMs > u.atMs || ended != (u.given&optionPrevious != 0) {
		return false
	}
	return t.Calls == (u.given&optionCalls != 0) || !slices.ContainsFunc(u.totals, func(other period.Total) bool {
		return other.StartMs == t.StartMs && other.EndMs == t.EndMs && other.Calls != t.Calls
	})
}
