// Package rules holds the rules that give each user and service its limits.
//
// A Table is an immutable collection of entries: rules, shadow rules, temporary overrides and group memberships.
// A change makes a new Table that shares every untouched shard with the old one, so readers need no lock and a
// write rebuilds only the shards it falls in. Entries are packed into byte slices, which the collector does not
// scan, in the same encoding that goes to disk and to peers (see Batch). A Set is the view that decisions read.
//
// The sub-packages are the sources of tables (embedded, rulefile, postgres), the store that publishes the Set of
// a running node, and the commands that read and change it.
package rules

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// Default holds when no rule matches.
var Default = limit.Limit{Max: 100, WindowMs: 10_000}

// A Kind says what an entry does. The values are stored.
type Kind uint8

// The kinds of entry.
const (
	Enforced Kind = iota
	Shadow        // counts what it would deny
	Override      // temporary; beats every rule and a caller's LIMIT
	Member        // puts User in the group MemberOf
	kinds
)

func (k Kind) String() string {
	return [kinds]string{"rule", "shadow", "override", "member"}[k]
}

// A Key names an entry. An empty field matches everything; User and Group exclude each other.
type Key struct {
	Kind                 Kind
	User, Group, Service string
}

// An Entry is a rule or a membership, or the deletion of one.
type Entry struct {
	Key
	Limits   []limit.Limit // sorted by window, one per window; none means unlimited
	MemberOf string
	UntilMs  int64 // when an override ends, on the clock of whoever holds the entry
	Deleted  bool
}

// A scope is the set of fields that a key names, numbered in order of precedence. The values are stored.
type scope uint8

const (
	userService scope = iota
	userOnly
	groupService
	serviceOnly
	groupOnly
	everyone
	scopes
)

func (k Key) scope() scope {
	switch {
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

// A shape is a kind and a scope in one number.
type shape uint8

const shapes = shape(kinds) * shape(scopes)

func shapeOf(k Kind, s scope) shape { return shape(k)*shape(scopes) + shape(s) }
func (s shape) kind() Kind          { return Kind(s / shape(scopes)) }
func (s shape) scope() scope        { return scope(s % shape(scopes)) }

// Validate says why an entry cannot be stored.
func (e Entry) Validate() error {
	switch {
	case max(len(e.User), len(e.Group), len(e.Service), len(e.MemberOf)) > ringbuf.MaxNameBytes:
		return fmt.Errorf("a user, group or service has at most %d bytes", ringbuf.MaxNameBytes)
	case e.User != "" && e.Group != "":
		return errors.New("a rule names a user or a group, not both")
	case e.Kind == Member && (e.scope() != userOnly || e.MemberOf == "" && !e.Deleted):
		return errors.New("a membership needs a user and a group")
	case e.Kind != Member && (e.User == "*" || e.Group == "*" || e.Service == "*"):
		return errors.New("* is not a wildcard: leave the field out to match everything")
	}
	return limit.Check(e.Limits)
}

// Compare orders keys for people: general before particular, then by name.
func (k Key) Compare(o Key) int {
	if k.Kind == Member != (o.Kind == Member) {
		return cmp.Compare(k.Kind, o.Kind)
	}
	if c := strings.Compare(k.User, o.User); c != 0 {
		return c
	}
	return cmp.Or(strings.Compare(k.Group, o.Group), strings.Compare(k.Service, o.Service), cmp.Compare(k.Kind, o.Kind))
}

// String gives a form such as "rule group=premium service=search", on one line whatever the names hold.
func (k Key) String() string {
	if k.scope() == everyone {
		return k.Kind.String() + " default"
	}
	return k.Kind.String() + field("user", k.User) + field("group", k.Group) + field("service", k.Service)
}

// Value gives the limits of a rule, or the group of a member.
func (e Entry) Value() string {
	if e.Kind == Member {
		return Quote(e.MemberOf)
	}
	return limit.FormatList(e.Limits)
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
