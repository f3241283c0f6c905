// Package auth says who a client is, and what it may do.
//
// Users holds a node's credentials: those of --requirepass and --adminpass, and those of the users file. A client keeps
// the Credential that it logged in with, whose rights follow the file. A call that another node must judge takes them
// along, so only the node that was asked needs to know the client.
package auth

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// Rights is a set of them. Nodes send each other these values.
type Rights uint16

// The rights. A users file can give those up to Admin, which has all the others.
const (
	Decide Rights = 1 << iota
	Redis
	Read
	Unblock
	Rules
	Profiles
	Admin

	// ResetAnyPolicy comes with Unblock, and with --requirepass.
	ResetAnyPolicy
	// RefundCalendars comes with --requirepass.
	RefundCalendars

	allRights = RefundCalendars<<1 - 1
)

var rightNames = []string{"decide", "redis", "read", "unblock", "rules", "profiles", "admin"}

// String names those that a users file can give.
func (r Rights) String() string {
	var names []string
	for i, name := range rightNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// A grant is what a credential may do. It never changes.
type grant struct {
	rights   Rights
	services []string // none means all; one that ends in * is a prefix
	policies []string // none means all
}

// A Credential is a name with one of its passwords. It is safe for concurrent use.
// The nil Credential is the node's own, and may do anything.
type Credential struct {
	Name string

	grant   atomic.Pointer[grant]
	removed context.Context
	remove  context.CancelFunc
}

func newCredential(name string, g grant) *Credential {
	c := &Credential{Name: name}
	c.grant.Store(&g)
	c.removed, c.remove = context.WithCancel(context.Background())
	return c
}

// OnRemoval calls f in a goroutine once the credential has left the users file, unless stop is called first.
func (c *Credential) OnRemoval(f func()) (stop func() bool) { return context.AfterFunc(c.removed, f) }

// String is the name, for a log.
func (c *Credential) String() string {
	if c == nil {
		return "none"
	}
	return c.Name
}

// A Refusal is the reply to what a credential may not do.
type Refusal string

func (r Refusal) Error() string { return "NOPERM " + string(r) }

func (c *Credential) refuse(format string, args ...any) error {
	return Refusal("the credential " + c.Name + " " + fmt.Sprintf(format, args...))
}

// Can reports whether the credential has any of some rights.
func (c *Credential) Can(anyOf Rights) bool { return c == nil || c.grant.Load().rights&anyOf != 0 }

// Check returns a Refusal unless the credential has any of some rights, or none is asked for.
func (c *Credential) Check(anyOf Rights) error {
	if anyOf == 0 || c.Can(anyOf) {
		return nil
	}
	return c.lacks(anyOf)
}

func (c *Credential) lacks(anyOf Rights) error {
	if c.Name == DefaultName {
		return c.refuse("lacks the right %s; give another, or the admin password: AUTH admin <password>", anyOf)
	}
	return c.refuse("lacks the right %s", anyOf)
}

// CheckService returns a Refusal unless the credential may count calls of a service.
func (c *Credential) CheckService(service []byte) error {
	if c == nil {
		return nil
	}
	services := c.grant.Load().services
	if len(services) == 0 || slices.ContainsFunc(services, func(pattern string) bool { return matches(pattern, service) }) {
		return nil
	}
	return c.refuse("is not for the service %.64q", string(service))
}

func matches(pattern string, name []byte) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return len(name) >= len(prefix) && string(name[:len(prefix)]) == prefix
	}
	return string(name) == pattern
}

// CheckRules returns a Refusal unless the credential may change the rules and overrides of a policy. The empty name
// stands for what is more than one policy's rules, such as a definition or a unit.
func (c *Credential) CheckRules(policy string) error {
	if err := c.Check(Rules); err != nil || c == nil {
		return err
	}
	if policies := c.grant.Load().policies; len(policies) > 0 && !slices.Contains(policies, policy) {
		return c.refuse("may change only the rules and overrides of the policy %s", strings.Join(policies, " or "))
	}
	return nil
}

// AppendBinary appends what another node needs to run keyed commands as the credential. That holds no password.
func (c *Credential) AppendBinary(dst []byte) []byte {
	g := c.grant.Load()
	dst = wire.Append(wire.AppendBytes(dst, c.Name), uint64(g.rights), uint64(len(g.services)))
	for _, service := range g.services {
		dst = wire.AppendBytes(dst, service)
	}
	return dst
}

// ReadBinary is the inverse of AppendBinary.
func ReadBinary(fields *wire.Reader) *Credential {
	name := string(fields.Bytes())
	g := grant{rights: Rights(fields.Uint())}
	for range fields.Below(maxListed + 1) {
		g.services = append(g.services, string(fields.Bytes()))
	}
	return newCredential(name, g)
}
