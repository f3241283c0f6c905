package support

import (
	"github.com/ringlimit/ringlimit/node/decide"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/tally"
)

// KindShare is that of a tenant's share of a fair policy's count.
const KindShare = "share"

// readShares adds what PEEK says of the user's shares, which only the count's owner can work out.
func (l *lookup) readShares() error {
	for _, p := range l.set.Policies() {
		if p.Fair == "" {
			continue
		}
		for _, service := range l.services(nil) {
			if err := l.readShare(p, service); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lookup) readShare(p *rules.Policy, service string) error {
	q := l.queryFor(service)
	if service == "" || !p.Per.Reaches(&q.Call) {
		return nil
	}
	fill := func(r *decide.Request) error {
		r.Verb, r.Detail = decide.Peek, true
		pair, err := r.AddPair(q.User, q.Service)
		if err == nil {
			pair.Call, pair.Policy = q.Clone(), []byte(p.String())
		}
		return err
	}
	return l.Decide(fill, func(result *decide.Result) {
		for _, row := range result.Rows {
			if row.Per == p.Per {
				continue
			}
			key := keyOf(l.Table, p, &q, row.Limit.Unit)
			c := newCount(&key, KindShare)
			c.With = append(c.With, Attribute{p.Fair, tally.Name(p.Value(&q, p.Fair))})
			c.Source, c.Limit, c.Capacity, c.Remaining = FromShare, row.Limit.String(), row.Capacity, row.Remaining
			c.Used, c.RetryMs, c.ResetMs, c.WindowMs, c.Blocked = row.Capacity-row.Remaining, row.RetryMs, row.ResetMs, row.WindowMs, !row.Allowed
			if len(l.query.Service) > 0 || c.Used > 0 || c.Blocked {
				l.report.Counts = append(l.report.Counts, c)
			}
		}
	})
}
