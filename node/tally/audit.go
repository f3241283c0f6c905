package tally

import "log/slog"

// maxAuditLines is how many lines about resets the log takes in a second. Programs reset a count at every login.
const maxAuditLines = 100

// AuditLog returns the log for one line about a reset, or nil if this second has had its lines. Those are summed up.
func (t *Tally) AuditLog() *slog.Logger {
	if t.audited.Add(1) > maxAuditLines {
		return nil
	}
	return t.log
}

func (t *Tally) logUnaudited() {
	if left := t.audited.Swap(0) - maxAuditLines; left > 0 {
		t.log.Info("more resets", "lines_left_out", left)
	}
}
