// Package rules holds the rules that give each call its limits.
//
// A Table is an immutable collection of entries: policies, their rules, shadow rules and temporary overrides, group
// memberships, profiles and declared names. A change makes a new Table that shares every untouched shard with the old
// one, so readers need no lock and a write rebuilds only the shards it falls in. Entries are packed into byte slices,
// which the collector does not scan, in the same encoding that goes to disk and to peers (see Batch). A Set is the view
// that decisions read.
//
// A look-up tries a policy's patterns in the order of winning (pattern.go). The answers that depend only on the service
// and the group are kept for the life of a Set (general.go).
//
// The sub-packages are a call's attributes (attr), the sources of tables (embedded, rulefile, postgres), the rules of a
// running node (live), and the commands that read and change them (manage).
package rules

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Default holds when no rule of the default policy matches.
var Default = limit.Limit{Max: 100, WindowMs: 10_000}

// A Kind says what an entry does. The values are stored.
type Kind uint8

// The kinds of entry. The first three are kinds of rule.
const (
	Enforced        Kind = iota
	Shadow               // counts what it would deny
	Override             // temporary; beats every rule of its policy, and a caller's LIMIT
	Member               // puts User in the group MemberOf
	Definition           // makes Policy exist, and says whom it counts
	mark                 // see Seen
	UserProfile          // gives User the attributes in Profile
	AccountProfile       // the same for the account that User names
	DeclaredUnit         // lets rules and prices use the unit Name
	StoredAttribute      // lets only profiles give the attribute Name
	kinds

	ruleKinds = Override + 1
)

func (k Kind) String() string {
	return [kinds]string{"rule", "shadow", "override", "member", "policy", "mark", "profile", "profile", "unit", "stored"}[k]
}

func (k Kind) isProfile() bool     { return k == UserProfile || k == AccountProfile }
func (k Kind) isDeclaration() bool { return k == DeclaredUnit || k == StoredAttribute }

// A Key names an entry. An empty field matches everything; User, Group and Address exclude each other.
type Key struct {
	Kind                 Kind
	Policy               string // empty for the default policy
	User, Group, Service string
	Address              netip.Prefix // as ParseRange returns it
	With                 attr.List    // from Match; a value that ends in * is a prefix
	Name                 string       // that is declared, in lower case
}

// An Entry is one of the things that a Kind names, or the deletion of one.
type Entry struct {
	Key
	Limits   []limit.Limit // normalized; none means unlimited. They may be a table's own, so do not change them
	Weight   int           // of a rule's tenants in a fair share; 0 if it gives none, which means 1
	UntilMs  int64         // when an override ends, on the clock of whoever holds the entry
	MemberOf string
	Profile  attr.List
	Deleted  bool

	// These are a policy's definition.
	Per    attr.Per
	Global bool   // it counts the hits of all regions
	Fair   string // the attribute among whose values its windows are divided, in lower case
	Prices []PriceRow
}

// Match adds one attribute of a rule's `with`, by its name in any letter case. An address, and a service or a group that
// is no prefix, go to their own fields, so that one rule has one key.
func (k *Key) Match(name, value string) (err error) {
	name, _ = attr.ParseName(name) // List.Add refuses a bad one
	exact := value != "" && !isPrefix(value)
	switch {
	case name == attr.Address && !k.Address.IsValid():
		k.Address, err = ParseRange(value)
	case name == attr.Service && exact && k.Service == "":
		k.Service = value
	case name == attr.Group && exact && k.Group == "":
		k.Group = value
	default:
		k.With, err = k.With.Add(name, value)
	}
	return err
}

// Compare orders keys for people: by policy, then general before particular, then by name. Declared names come
// first, and members and profiles last.
func (k Key) Compare(o Key) int {
	if c := k.Kind.section() - o.Kind.section(); c != 0 {
		return c
	}
	if c := cmp.Or(strings.Compare(k.Policy, o.Policy), strings.Compare(k.User, o.User)); c != 0 {
		return c
	}
	return cmp.Or(compareBool(o.Kind == Definition, k.Kind == Definition), k.Address.Compare(o.Address),
		strings.Compare(k.Group, o.Group), strings.Compare(k.Service, o.Service), cmp.Compare(k.With, o.With),
		strings.Compare(k.Name, o.Name), cmp.Compare(k.Kind, o.Kind))
}

func (k Kind) section() int {
	return [kinds]int{DeclaredUnit: -2, StoredAttribute: -1, Member: 1, UserProfile: 2, AccountProfile: 3}[k]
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
