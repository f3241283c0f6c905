package rules

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// Bounds on policies.
const (
	MaxPolicies        = 16 // with the default one
	MaxPolicyNameBytes = 64
)

// DefaultPolicy is what people call the policy whose name in a Key is empty.
const DefaultPolicy = attr.DefaultPolicy

var (
	errPolicyName = fmt.Errorf("a policy's name has 1 to %d letters, digits, dots, dashes and underscores", MaxPolicyNameBytes)
	// ErrTooManyPolicies refuses one past MaxPolicies.
	ErrTooManyPolicies = fmt.Errorf("there can be at most %d policies, counting default", MaxPolicies)
)

// ParsePolicyName returns a name as a Key holds it.
func ParsePolicyName(name string) (string, error) {
	switch {
	case strings.EqualFold(name, DefaultPolicy):
		return "", nil
	case !isPolicyName(name):
		return "", errPolicyName
	}
	return name, nil
}

func isPolicyName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return name != "" && len(name) <= MaxPolicyNameBytes && strings.TrimLeft(name, allowed) == "" &&
		!strings.EqualFold(name, DefaultPolicy)
}

// Definition returns that of a policy which exists, as the default one always does.
func (t *Table) Definition(policy string) Entry {
	if e := t.usage(policy).definition; e != nil {
		return *e
	}
	return Entry{Key: Key{Kind: Definition, Policy: policy}, Per: attr.DefaultPer}
}

// IsImplied reports whether a definition is the one that the default policy has anyway.
func (e Entry) IsImplied() bool { return e.Policy == "" && e.Text() == attr.DefaultPer.String() }

// Policies returns the definitions by name, which leaves out the default policy. Rules of any other policy have no
// effect; they remain if it was deleted on one side of a split while the other added them.
func (t *Table) Policies() (definitions []Entry) {
	for _, name := range slices.Sorted(maps.Keys(t.total.policies)) {
		if e := t.usage(name).definition; e != nil && name != "" {
			definitions = append(definitions, *e)
		}
	}
	return definitions
}

// Declared returns, in order, the names of the kind DeclaredUnit or StoredAttribute.
func (t *Table) Declared(kind Kind) []string { return t.usage("").names(isDeclared, kind) }

// WithoutRulesOf returns the change that deletes a policy's rules of some kinds.
func (t *Table) WithoutRulesOf(policy string, wanted ...Kind) (change Batch) {
	for h := range t.rulesOf(policy, wanted...) {
		change.addDeletion(h.record())
	}
	return change
}

func (t *Table) rulesOf(policy string, wanted ...Kind) iter.Seq[hit] {
	return func(yield func(hit) bool) {
		if t.total.policies[policy] == nil {
			return
		}
		for h, r := range t.live(wanted) {
			if string(r.policy()) == policy && !yield(h) {
				return
			}
		}
	}
}
