package rules

import (
	"context"
	"errors"
	"sync/atomic"
)

// Kinds are those of the entries that a Source holds.
var Kinds = []Kind{DeclaredUnit, StoredAttribute, Definition, Enforced, Shadow, Member, UserProfile, AccountProfile}

// A Source is the authority for all but overrides. Decisions never call it.
type Source interface {
	// Table returns the last good rules, or nil if there have never been any.
	Table() *Table
	// Err says why Table may be out of date, or returns nil.
	Err() error
	// Run follows the authority until ctx ends.
	Run(ctx context.Context)
	// Update carries out a plan, all or nothing and durably.
	// When it succeeds, Table has the change.
	Update(ctx context.Context, plan Plan) error
	// Close follows the end of Run.
	Close() error
}

// A Plan returns the unstamped change to make to the current rules, or the reason to make none.
type Plan func(current *Table) (Batch, error)

// ErrRefused is in the error of an Update that changed nothing because of what some entry says.
var ErrRefused = errors.New("nothing was changed")

// Published is the part of a Source that others read while it works.
type Published struct {
	OnChange func() // called after each new table, if set; must not block
	table    atomic.Pointer[Table]
	err      atomic.Pointer[error]
}

// Table returns the last table published, or nil.
func (p *Published) Table() *Table { return p.table.Load() }

// Publish makes t the current table.
func (p *Published) Publish(t *Table) {
	if p.table.Swap(t) != t && p.OnChange != nil {
		p.OnChange()
	}
}

// Err returns the last error reported.
func (p *Published) Err() error {
	if err := p.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Report records the outcome of the source's latest attempt, and says whether it differs from the one before.
func (p *Published) Report(err error) (news bool) {
	old := p.Err()
	p.err.Store(&err)
	if old == nil || err == nil {
		return old != nil || err != nil
	}
	return old.Error() != err.Error()
}
