// Package rules holds the rules that give each call its limits.
//
// A Table is an immutable collection of entries: policies, their rules, shadow rules and temporary overrides, and group
// memberships. A change makes a new Table that shares every untouched shard with the old one, so readers need no lock
// and a write rebuilds only the shards it falls in. Entries are packed into byte slices, which the collector does not
// scan, in the same encoding that goes to disk and to peers (see Batch). A Set is the view that decisions read.
//
// The sub-packages are the sources of tables (embedded, rulefile, postgres), the rules of a running node (live), and
// the commands that read and change them (manage).
package rules

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Default holds when no rule of the default policy matches.
var Default = limit.Limit{Max: 100, WindowMs: 10_000}

// A Kind says what an entry does. The values are stored.
type Kind uint8

// The kinds of entry. The first three are kinds of rule.
const (
	Enforced   Kind = iota
	Shadow          // counts what it would deny
	Override        // temporary; beats every rule of its policy, and a caller's LIMIT
	Member          // puts User in the group MemberOf
	Definition      // makes Policy exist, and says whom it counts
	mark            // see Seen
	kinds

	ruleKinds = Override + 1
)

func (k Kind) String() string {
	return [kinds]string{"rule", "shadow", "override", "member", "policy", "mark"}[k]
}

// A Key names an entry. An empty field matches everything; User, Group and Address exclude each other.
type Key struct {
	Kind                 Kind
	Policy               string // empty for the default policy
	User, Group, Service string
	Address              netip.Prefix // as ParseRange returns it
}

// An Entry is a rule, a membership or a policy's definition, or the deletion of one.
type Entry struct {
	Key
	Limits   []limit.Limit // normalized; none means unlimited. They may be a table's own, so do not change them
	MemberOf string
	Per      Per
	Global   bool  // the policy counts the hits of all regions
	UntilMs  int64 // when an override ends, on the clock of whoever holds the entry
	Deleted  bool
}

// A scope is the set of fields that a key names, numbered in order of precedence. The values are stored.
type scope uint8

const (
	addressService scope = iota
	addressOnly
	userService
	userOnly
	groupService
	serviceOnly
	groupOnly
	everyone
	scopes
)

func (k Key) scope() scope {
	switch {
	case k.Address.IsValid() && k.Service != "":
		return addressService
	case k.Address.IsValid():
		return addressOnly
	case k.User != "" && k.Service != "":
		return userService
	case k.User != "":
		return userOnly
	case k.Group != "" && k.Service != "":
		return groupService
	case k.Service != "":
		return serviceOnly
	case k.Group != "":
		return groupOnly
	}
	return everyone
}

// A scopeSet has a bit for each scope.
type scopeSet uint8

const (
	addressScopes scopeSet = 1<<addressService | 1<<addressOnly
	userScopes    scopeSet = 1<<userService | 1<<userOnly
	groupScopes   scopeSet = 1<<groupService | 1<<groupOnly
	serviceScopes scopeSet = 1<<addressService | 1<<userService | 1<<groupService | 1<<serviceOnly
)

func (s scopeSet) has(one scope) bool { return s&(1<<one) != 0 }

// A shape is a kind and a scope in one number.
type shape uint8

func shapeOf(k Kind, s scope) shape { return shape(k)*shape(scopes) + shape(s) }
func (s shape) kind() Kind          { return Kind(s / shape(scopes)) }
func (s shape) scope() scope        { return scope(s % shape(scopes)) }

// Validate says why an entry cannot be stored in any table.
func (e Entry) Validate() error {
	switch {
	case max(len(e.User), len(e.Group), len(e.Service), len(e.MemberOf)) > ringbuf.MaxNameBytes:
		return fmt.Errorf("a user, group or service has at most %d bytes", ringbuf.MaxNameBytes)
	case e.User != "" && e.Group != "":
		return errors.New("a rule names a user or a group, not both")
	case e.Address.IsValid() && e.User+e.Group != "":
		return errors.New("a rule names a user, a group or an address, and only one of them")
	case e.Address != canonicalRange(e.Address):
		return errors.New("the address is not in its plain form")
	case e.Kind == Member && (e.scope() != userOnly || e.Policy != "" || e.MemberOf == "" && !e.Deleted):
		return errors.New("a membership needs a user and a group")
	case e.Kind == Definition && (e.scope() != everyone || e.Policy == "" && e.Per != DefaultPer && !e.Deleted):
		return errors.New("the policy default always exists, and is per user and service")
	case e.Kind < ruleKinds && (e.User == "*" || e.Group == "*" || e.Service == "*"):
		return errors.New("* is not a wildcard: leave the field out to match everything")
	case e.Policy != "" && !isPolicyName(e.Policy):
		return errPolicyName
	}
	return limit.Check(e.Limits)
}

// Compare orders keys for people: by policy, then general before particular, then by name. Members come last.
func (k Key) Compare(o Key) int {
	if (k.Kind == Member) != (o.Kind == Member) {
		return compareBool(k.Kind == Member, o.Kind == Member)
	}
	if c := cmp.Or(strings.Compare(k.Policy, o.Policy), strings.Compare(k.User, o.User)); c != 0 {
		return c
	}
	return cmp.Or(compareBool(o.Kind == Definition, k.Kind == Definition), k.Address.Compare(o.Address),
		strings.Compare(k.Group, o.Group), strings.Compare(k.Service, o.Service), cmp.Compare(k.Kind, o.Kind))
}

// compareBool puts false first.
func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// String gives a form such as "rule group=premium service=search", on one line whatever the names hold.
func (k Key) String() string {
	if k.Kind == Definition {
		return "policy " + cmp.Or(k.Policy, DefaultPolicy)
	}
	text := k.Kind.String() + field("policy", k.Policy)
	if k.scope() == everyone {
		return text + " default"
	}
	return text + field("user", k.User) + field("group", k.Group) + field("address", FormatRange(k.Address)) +
		field("service", k.Service)
}

// Text gives the limits of a rule, the group of a member, or whom a policy counts.
func (e Entry) Text() string {
	switch {
	case e.Kind < ruleKinds:
		return limit.FormatList(e.Limits)
	case e.Kind == Definition && e.Global:
		return e.Per.String() + globalSuffix
	case e.Kind == Definition:
		return e.Per.String()
	}
	return e.MemberOf
}

const globalSuffix = "; global"

// ParseDefinition is the inverse of Text for a policy's definition.
func ParseDefinition(text string) (per Per, global bool, err error) {
	text, global = strings.CutSuffix(text, globalSuffix)
	per, err = ParsePer(text)
	return per, global, err
}

// Value is Text for people.
func (e Entry) Value() string {
	switch e.Kind {
	case Member:
		return Quote(e.MemberOf)
	case Definition:
		return "per " + e.Text()
	}
	return e.Text()
}

func (e Entry) String() string { return e.Key.String() + ": " + e.Value() }

func field(label, name string) string {
	if name == "" {
		return ""
	}
	return " " + label + "=" + Quote(name)
}

// Quote returns a name as it is, or quoted if it holds a space or anything that does not print.
func Quote(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool {
		return r == ' ' || r == '"' || r == unicode.ReplacementChar || !unicode.IsPrint(r)
	}) {
		return strconv.Quote(name)
	}
	return name
}
