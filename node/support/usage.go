package support

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/period"
)

// maxExpectedBytes bounds the room that is made for rows before they are found.
const maxExpectedBytes = 4 << 20

var (
	usageKeywords = command.Keywords{
		{Name: "previous", Option: optionPrevious}, {Name: "calls", Option: optionCalls},
		{Name: "partial", Option: optionPartial},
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
	policy := d.Rules().Policy(string(c.Args[1]))
	if policy == nil {
		return fmt.Errorf("ERR there is no policy %s", command.Quote(c.Args[1]))
	}
	at, err := ParseCursor(c.Args[2])
	o := command.Options{Args: c.Args[3:]}
	for err == nil && o.More() {
		_, err = o.Next(usageKeywords)
	}
	if err != nil {
		return err
	}
	u := usage{policy: policy.Name, atMs: at.beganMs(), given: o.Seen}
	if at.isFirst() {
		u.gaps.Add(d.ClusterGaps()...)
	}
	account, charged := c.Client.Account(), 0
	defer func() { account.Add(-charged) }()
	err = d.Scanner.Each(d.Context, at.partitions(), scan.Filter{Kinds: countKinds, Type: op.Period}, func(keys *scan.Copy) error {
		keys.Each(u.add)
		u.gaps.AddLack(keys.Lack, u.periods(), u.atMs)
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
	policy string
	atMs   int64
	given  command.Option

	reply  command.Reply
	rows   int
	totals []period.Total
	gaps   scan.Gaps
}

func (u *usage) periods() scan.Periods {
	if u.given&optionPrevious != 0 {
		return scan.Ended
	}
	return scan.Running
}

func (u *usage) add(r *ringbuf.Record) {
	whose := attr.WhoseKey(r.Key())
	if string(whose.Policy) != u.policy {
		return
	}
	u.totals = period.Totals(u.totals[:0], r)
	for _, t := range u.totals {
		if u.wants(t) {
			u.rows++
			u.reply.Array(5)
			u.reply.Bulk(whose.Subject())
			u.reply.Bulk(whose.Service())
			u.reply.Int(t.StartMs)
			u.reply.Int(t.EndMs)
			u.reply.Int(t.Used)
		}
	}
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
