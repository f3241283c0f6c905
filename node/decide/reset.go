package decide

import (
	"strings"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// reset forgets a step's counts and their shadows.
func (r *runner) reset(shard *ringbuf.Shard, s *step) {
	forget := limit.Reset
	if s.asker.keepsCalendars {
		forget = limit.ResetUnbilled
	}
	for _, count := range s.counts {
		r.key = count.Key
		lost, stays := describeReset(new(shard.Open(&r.key)), s.asker)
		r.logReset(&r.key, lost, s.asker)
		if stays {
			s.err = errCalendarStays
		}
		s.ok = forget(shard, &r.key) || s.ok
		r.key.Kind = attr.ShadowKind(r.key.Kind)
		forget(shard, &r.key)
	}
}

// describeReset says what a record is about to lose, and whether a calendar count stays.
func describeReset(record *ringbuf.Record, by asker) (lost []string, stays bool) {
	for _, h := range limit.Holdings(record) {
		if by.keepsCalendars && h.IsBilled() {
			stays = true
		} else {
			lost = append(lost, h.String())
		}
	}
	if limit.LongestLockoutMs(record) > 0 {
		lost = append(lost, "a lockout")
	}
	return lost, stays
}

// logReset says what a count held. The node that was asked logs the client's address.
func (r *runner) logReset(key *ringbuf.Key, lost []string, by asker) {
	if len(lost) == 0 {
		return
	}
	if log := r.tally.AuditLog(); log != nil {
		whose := attr.WhoseKey(key)
		log.Info("counts reset", "policy", whose.PolicyName(), "subject", tally.Name(whose.Subject()),
			"service", tally.Name(whose.Service()), "old", strings.Join(lost, ", "), "new", 0, "credential", by.name)
	}
}
