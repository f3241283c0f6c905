package laws

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// repliesAreWhole lets the laws go by the rows.
func repliesAreWhole(t *trial) *breach {
	for _, e := range t.history {
		if !e.reply.decision || t.mayLackRows(e) {
			continue
		}
		if e.reply.allowed == slices.ContainsFunc(e.reply.rows, func(r row) bool { return !r.allowed }) {
			return breachAt(e, "a call is allowed if all its rows are")
		}
		if !slices.ContainsFunc(bindingRows(e), func(r row) bool { return r.summary() == e.reply.summary }) {
			return breachAt(e, "the reply is not that of the limit that binds most")
		}
	}
	return answered(t)
}

// bindingRows returns those that may be the reply's: the longest wait, or else the least remaining.
func bindingRows(e *event) []row {
	rows := slices.DeleteFunc(slices.Clone(e.reply.rows), func(r row) bool { return r.limit.Soft })
	if len(rows) == 0 {
		return []row{{limit: limit.Limit{Max: -1}, remaining: -1}}
	}
	// In a denial, a row that allows and has a wait is either delayed, which does not bind, or forced, which does.
	counted := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.allowed && e.reply.denied() })
	most := slices.MaxFunc(counted, compareBinding)
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return compareBinding(r, most) < 0 })
}

func compareBinding(a, b row) int {
	if a.retryMs == 0 && b.retryMs == 0 {
		return cmp.Compare(b.remaining, a.remaining)
	}
	return cmp.Compare(uint64(a.retryMs), uint64(b.retryMs)) // -1 is the longest
}

func (r row) summary() string {
	return fmt.Sprint(r.limit.Capacity(), r.remaining, r.retryMs, r.resetMs)
}

// answered keeps the laws from passing because nothing was decided. Law 4 judges the errors about an id.
func answered(t *trial) *breach {
	for _, e := range t.history {
		if e.reply.failed() && !e.reply.refusesID() {
			return breachAt(e, "that is an error")
		}
	}
	return nil
}
