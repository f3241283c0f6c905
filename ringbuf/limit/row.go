package limit

// A Row is what one limit says of a call.
type Row struct {
	Pair      int // which of the call's pairs it is for
	Limit     Limit
	Allowed   bool
	Delayed   bool  // a bucket allows the call only if it waits for RetryMs
	Capacity  int64 // the most that can be used at once
	Used      int64 // before the call; it stays in this process
	Remaining int64
	RetryMs   int64 // -1 if the call can never pass
	ResetMs   int64
	WindowMs  int64
}

// Binds reports whether a row says more about a call than another: by a longer wait to pass, then by a longer delay,
// and with neither, by less remaining.
func (r *Row) Binds(other *Row) bool {
	switch {
	case r.RetryMs == 0 && other.RetryMs == 0:
		return r.Remaining < other.Remaining
	case r.RetryMs != 0 && other.RetryMs != 0 && r.Delayed != other.Delayed:
		return other.Delayed
	}
	// As an unsigned number, the -1 of "never" is the longest wait.
	return uint64(r.RetryMs) > uint64(other.RetryMs)
}

// Binding returns the first of the rows that bind most, or nil. A soft limit never binds.
func Binding(rows []Row) (most *Row) {
	for i := range rows {
		if !rows[i].Limit.Soft && (most == nil || rows[i].Binds(most)) {
			most = &rows[i]
		}
	}
	return most
}

// Describe makes d an answer that gives a row, or no limit if that is nil.
func (d *Decision) Describe(allowed bool, row *Row) {
	if row == nil {
		*d = Decision{Allowed: allowed, Limit: -1, Remaining: -1}
		return
	}
	d.Allowed, d.Pair, d.Limit, d.Remaining = allowed, row.Pair, row.Capacity, row.Remaining
	d.RetryMs, d.ResetMs, d.WindowMs = row.RetryMs, row.ResetMs, row.WindowMs
}

// Forced makes a row for a next call of cost 1 into that of a denied call whose cost was recorded all the same.
func (r *Row) Forced(fitted bool) {
	if r.Allowed = fitted; r.Delayed {
		r.RetryMs, r.Delayed = 0, false
	}
}
