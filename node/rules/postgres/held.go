package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ringlimit/ringlimit/node/rules"
)

// heldBack has the keys for which a node keeps what it had, whatever the tables say, each with the reason. The
// constraints miss a few bad rows, and older schemas let many in. None may stop other changes, and none may lift a limit:
//
//   - A bad row leaves its last good version in force. A starting node takes that from a peer.
//   - A new bad row has no such version, but may be meant to replace rules under other keys. So the rules and policies
//     that are deleted in the same read wait for it.
//
// While there are any, every read is of everything. The map never changes once it is published.
type heldBack map[rules.Key]error

var (
	errBadRow  = errors.New("bad row")
	errWaiting = errors.New("its deletion waits for a bad row")
)

func (s *Source) heldBack() heldBack {
	if held := s.held.Load(); held != nil {
		return *held
	}
	return nil
}

// err names the first bad row, or is nil.
func (h heldBack) err() error {
	bad := slices.DeleteFunc(slices.Collect(maps.Keys(h)), h.waits)
	if len(bad) == 0 {
		return nil
	}
	first := slices.MinFunc(bad, rules.Key.Compare)
	return fmt.Errorf("%w (%s): %w; mend it or delete it. Held back: bad rows %d, deletions that came with them %d",
		errBadRow, first, h[first], len(bad), len(h)-len(bad))
}

func (h heldBack) waits(k rules.Key) bool { return errors.Is(h[k], errWaiting) }

// holdDeletions adds those of a change that must wait for the bad rows in h.
func (h heldBack) holdDeletions(table *rules.Table, change rules.Batch, before heldBack) {
	var lacking, isNew bool
	for k := range h {
		if _, hasVersion := table.Get(k); !hasVersion && k.Kind != rules.Shadow {
			lacking, isNew = true, isNew || before[k] == nil
		}
	}
	if !lacking {
		return
	}
	for e := range change.All() {
		limits := e.Kind == rules.Enforced || e.Kind == rules.Definition
		if _, exists := table.Get(e.Key); e.Deleted && limits && exists && h[e.Key] == nil && (isNew || before.waits(e.Key)) {
			h[e.Key] = errWaiting
		}
	}
}

// holdPolicies adds the definitions in next that would switch off a lockout, or put another policy past the bound.
func (h heldBack) holdPolicies(table, next *rules.Table) {
	room := rules.MaxPolicies - 1
	var added []rules.Key
	for _, e := range next.Policies() {
		old, existed := table.Get(e.Key)
		if !existed {
			added = append(added, e.Key)
			continue
		}
		room--
		if err := next.Admit(e); err != nil && next.Admit(old) == nil {
			h[e.Key] = err
		}
	}
	for _, k := range added[min(max(room, 0), len(added)):] {
		h[k] = rules.ErrTooManyPolicies
	}
}

// asIn returns the change that gives the keys what they have in a table.
func (h heldBack) asIn(table *rules.Table) (change rules.Batch) {
	for k := range h {
		if e, ok := table.Get(k); ok {
			change.Add(e)
		} else if e = (rules.Entry{Key: k, Deleted: true}); e.Validate() == nil {
			change.Add(e)
		}
	}
	return change
}

// besides returns the keys that a change leaves out.
func (h heldBack) besides(change rules.Batch) heldBack {
	if len(h) == 0 {
		return nil
	}
	rest := maps.Clone(h)
	for e := range change.All() {
		delete(rest, e.Key)
	}
	return rest
}

// maxKeptEntries is as many of the longest entries as fit one message to a peer.
const maxKeptEntries = 2000

// Offers reports whether Kept has an answer: there are bad rows, and not too many keys are held back.
func (s *Source) Offers() bool {
	held := len(s.heldBack())
	return 0 < held && held <= maxKeptEntries && s.Table() != nil
}

// Kept returns what is in force for the keys that are held back, for a peer's Inherit.
func (s *Source) Kept() (kept rules.Batch) {
	for k := range s.heldBack() {
		if e, ok := s.Table().Get(k); ok {
			kept.Add(e)
		}
	}
	return kept
}

// Inherit has a starting node keep what a running peer has Kept. It fails only if the node has no rules yet.
func (s *Source) Inherit(ctx context.Context, kept rules.Batch) error {
	if err := s.Refresh(ctx); s.Table() == nil {
		return err
	}
	if err := s.reading.take(ctx); err != nil {
		return err
	}
	defer s.reading.release()
	if len(s.heldBack()) == 0 {
		return nil
	}
	held, change := maps.Clone(s.heldBack()), rules.Batch(nil)
	for k := range held.besides(kept) {
		if held.waits(k) { // it was deleted while this node was away, and not with the bad row
			change.Add(rules.Entry{Key: k, Deleted: true})
			delete(held, k)
		}
	}
	for e := range kept.All() {
		if held[e.Key] == nil {
			held[e.Key] = errWaiting
		}
	}
	table, change := s.Table().With(rules.Append(change, kept))
	s.held.Store(&held)
	s.install(change, table)
	s.at = position{} // the peer may be behind
	return nil
}
