package limit

// A Row is what one limit says of a call.
type Row struct {
	Pair      int // which of the call's pairs it is for
	Limit     Limit
	Allowed   bool
	Delayed   bool  // a bucket allows the call only if it waits for RetryMs
	Capacity  int64 // the most that can be used at once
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

// Binding describes the first of the rows that bind most. The call is allowed if every row is.
func Binding(rows []Row) (d Decision) {
	d.describe(rows)
	return d
}

// describe is Binding in place, which spares a hot path the copy.
func (d *Decision) describe(rows []Row) {
	if len(rows) == 0 {
		*d = Decision{Allowed: true, Limit: -1, Remaining: -1}
		return
	}
	most, allowed := &rows[0], rows[0].Allowed
	for i := 1; i < len(rows); i++ {
		allowed = allowed && rows[i].Allowed
		if rows[i].Binds(most) {
			most = &rows[i]
		}
	}
	d.Allowed, d.Pair, d.Limit, d.Remaining = allowed, most.Pair, most.Capacity, most.Remaining
	d.RetryMs, d.ResetMs, d.WindowMs = most.RetryMs, most.ResetMs, most.WindowMs
}
