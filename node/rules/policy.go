package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Bounds on policies.
const (
	MaxPolicies        = 16 // with the default one
	MaxPolicyNameBytes = 64
)

// DefaultPolicy is what people call the policy whose name in a Key is empty.
const DefaultPolicy = "default"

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

// A Subject is whom a policy counts.
type Subject uint8

// The subjects, from the most private count to the most shared.
const (
	User Subject = iota
	Account
	Address
	Subnet
	Everyone
)

var subjectNames = []string{User: "user", Account: "account", Address: "address", Subnet: "subnet"}

// Per says who gets a count of their own.
type Per struct {
	Subject Subject
	Service bool
}

// DefaultPer is that of the default policy, and of any that does not say.
var DefaultPer = Per{User, true}

const perNone = "none"

// ParsePer reads fields such as "account, service", or "none".
func ParsePer(text string) (Per, error) {
	per := Per{Subject: Everyone}
	if strings.EqualFold(strings.TrimSpace(text), perNone) {
		return per, nil
	}
	for field := range strings.SplitSeq(strings.ToLower(text), ",") {
		field = strings.TrimSpace(field)
		switch subject := slices.Index(subjectNames, field); {
		case field == "service" && !per.Service:
			per.Service = true
		case subject >= 0 && per.Subject == Everyone:
			per.Subject = Subject(subject)
		default:
			return per, fmt.Errorf("per cannot have %.40q there; it takes at most one of user, account, address and subnet, "+
				"with or without service", field)
		}
	}
	return per, nil
}

// Fields returns the names of what has a count of its own.
func (p Per) Fields() (fields []string) {
	if p.Subject != Everyone {
		fields = append(fields, subjectNames[p.Subject])
	}
	if p.Service {
		fields = append(fields, "service")
	}
	return fields
}

// String is the inverse of ParsePer.
func (p Per) String() string { return cmp.Or(strings.Join(p.Fields(), ", "), perNone) }

var errSharedLockout = errors.New("a count that all callers share cannot have a lockout, as one caller would lock out all")

// Check says why a policy that counts in this way cannot have some limits.
func (p Per) Check(limits []limit.Limit) error { return p.checkLockout(hasLockout(limits)) }

func (p Per) checkLockout(lockout bool) error {
	if lockout && p.Subject == Everyone {
		return errSharedLockout
	}
	return nil
}

func hasLockout(limits []limit.Limit) bool {
	return slices.ContainsFunc(limits, func(l limit.Limit) bool { return l.LockoutMs > 0 })
}

// A usage sums up the live entries of one policy, so that a look-up tries only what could match.
type usage struct {
	defined bool
	per     Per
	global  bool
	scopes  [ruleKinds]scopeSet
	ranges  rangeSizes
	covers  [ruleKinds]commonCover
	lockout bool
	sums    uint64 // see Policy.Sums

	mostLimits int // of any one rule
}

func (u *usage) add(o *usage) {
	if o.defined {
		u.defined, u.per, u.global = true, o.per, o.global
	}
	for kind, set := range o.scopes {
		u.scopes[kind] |= set
		u.covers[kind].add(o.covers[kind])
	}
	u.ranges.addAll(o.ranges)
	u.lockout = u.lockout || o.lockout
	u.sums += o.sums
	u.mostLimits = max(u.mostLimits, o.mostLimits)
}

func (t *Table) usage(policy string) (u usage) {
	if known := t.total.policies[policy]; known != nil {
		u = *known
	}
	if policy == "" {
		u.defined, u.per = true, DefaultPer
	}
	return u
}

// Definition returns that of a policy which exists, as the default one always does.
func (t *Table) Definition(policy string) Entry {
	u := t.usage(policy)
	return Entry{Key: Key{Kind: Definition, Policy: policy}, Per: u.per, Global: u.global}
}

// Policies returns the definitions by name, which leaves out the default policy. Rules of any other policy have no
// effect; they remain if it was deleted on one side of a split while the other added them.
func (t *Table) Policies() (definitions []Entry) {
	for _, name := range slices.Sorted(maps.Keys(t.total.policies)) {
		if u := t.total.policies[name]; u.defined && name != "" {
			definitions = append(definitions, t.Definition(name))
		}
	}
	return definitions
}

// Check says why the policies cannot all be enforced as they are written.
func (t *Table) Check() error {
	for _, e := range t.Policies() {
		if err := t.Admit(e); err != nil {
			return err
		}
	}
	if len(t.Policies()) >= MaxPolicies {
		return ErrTooManyPolicies
	}
	return nil
}

// Admit says why a valid rule or definition cannot be written to this table.
func (t *Table) Admit(e Entry) (err error) {
	switch u := t.usage(e.Policy); {
	case e.Kind == Definition && !u.defined && len(t.Policies())+1 >= MaxPolicies:
		return ErrTooManyPolicies
	case e.Kind == Definition:
		err = e.Per.checkLockout(u.defined && u.lockout)
	case !u.defined:
		return fmt.Errorf("there is no policy %s", e.Policy)
	default:
		err = u.per.Check(e.Limits)
	}
	if err != nil {
		return fmt.Errorf("policy %s: %w", e.Policy, err)
	}
	return nil
}

// WithoutRulesOf returns the change that deletes a policy's rules of some kinds.
func (t *Table) WithoutRulesOf(policy string, wanted ...Kind) (change Batch) {
	if t.total.policies[policy] == nil {
		return nil
	}
	for _, r := range t.live(wanted) {
		if string(r.policy()) == policy {
			change.addDeletion(r)
		}
	}
	return change
}
