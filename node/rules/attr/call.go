// Package attr says what a call's attributes are, and whose count they reach. Nodes and clients share it.
//
// A Call has the attributes of one pair. A Per lists those that a policy counts by. Key.Set turns the two into the
// key of a count, and WhoseKey reads one back. A List is attributes in the form that rules and profiles store.
package attr

import (
	"bytes"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// The attributes that every call has a place for. Subnet is worked out from the address, and only a Per can name it.
const (
	User    = "user"
	Service = "service"
	Account = "account"
	Group   = "group"
	Address = "address"
	Subnet  = "subnet"
)

// Bounds on attributes.
const (
	MaxWith       = 16 // that a caller, a rule or a profile gives, beside those above
	MaxNameBytes  = 32
	MaxValueBytes = ringbuf.MaxNameBytes
)

// An Attr is one attribute. Its name is in lower case.
type Attr struct{ Name, Value []byte }

// A Call is the attributes of one pair. It borrows their bytes, and owns the whole capacity of With.
// A missing attribute has the empty value.
type Call struct {
	User, Service, Account, Group []byte
	Address                       netip.Addr // from ParseAddress; if it is zero, a user named "ip:…" gives it
	With                          []Attr     // all the others
}

// ParseName returns an attribute's name in lower case. It allocates only if that takes a change.
func ParseName[T ~string | ~[]byte](name T) (T, error) {
	valid, upper := len(name) > 0 && len(name) <= MaxNameBytes, false
	for i := 0; valid && i < len(name); i++ {
		c := name[i]
		upper = upper || 'A' <= c && c <= 'Z'
		valid = 'a' <= c|0x20 && c|0x20 <= 'z' || i > 0 && (c == '_' || '0' <= c && c <= '9')
	}
	switch {
	case !valid:
		return name, fmt.Errorf("%.40q cannot name an attribute: use a letter, then up to %d letters, digits or underscores",
			string(name), MaxNameBytes-1)
	case upper:
		return T(bytes.ToLower([]byte(name))), nil
	}
	return name, nil
}

// parse checks one attribute that a user has written, and returns its name in lower case.
func parse[T ~string | ~[]byte](name, value T) (T, error) {
	name, err := ParseName(name)
	switch {
	case err != nil:
		return name, err
	case string(name) == Subnet:
		return name, errSubnet
	case len(value) > MaxValueBytes:
		return name, fmt.Errorf("the value of %s has more than %d bytes", string(name), MaxValueBytes)
	}
	return name, nil
}

var errTooMany = fmt.Errorf("there can be at most %d attributes beside user, service, account, group and address", MaxWith)

func errTwice(name string) error { return fmt.Errorf("the attribute %s is given twice", name) }

// Set adds an attribute that a caller gives, by its name in any letter case. It refuses one that the call has.
func (c *Call) Set(name, value []byte) error {
	name, err := parse(name, value)
	if err != nil {
		return err
	}
	if string(name) == Address {
		return c.setAddress(value)
	}
	switch place := c.place(borrow(name)); {
	case place != nil && len(*place) > 0:
		return errTwice(string(name))
	case place == nil && len(c.With) >= MaxWith:
		return errTooMany
	}
	c.Put(name, value)
	return nil
}

func (c *Call) setAddress(text []byte) (err error) {
	if c.Address.IsValid() {
		return errTwice(Address)
	}
	if c.Address, err = ParseAddress(text); err != nil {
		return fmt.Errorf("address %w", err)
	}
	return nil
}

// Put gives any attribute but the address a value, in place of what it had. It checks nothing.
func (c *Call) Put(name, value []byte) {
	if place := c.place(borrow(name)); place != nil {
		*place = value
	} else if len(value) > 0 {
		c.With = append(c.With, Attr{})
		last := &c.With[len(c.With)-1]
		last.Name, last.Value = name, value
	}
}

// Drop empties any attribute but the address.
func (c *Call) Drop(name string) {
	if place := c.place(name); place != nil {
		*place = nil
	}
}

// borrow spares a name the copy. Nothing may keep the string.
func borrow(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// place returns where an attribute's value is, or nil.
func (c *Call) place(name string) *[]byte {
	switch name {
	case User:
		return &c.User
	case Service:
		return &c.Service
	case Account:
		return &c.Account
	case Group:
		return &c.Group
	}
	for i := range c.With {
		if string(c.With[i].Name) == name {
			return &c.With[i].Value
		}
	}
	return nil
}

// Get returns an attribute as rules and counts see it, by its name in lower case. The account defaults to the user.
// The address and the subnet are the names of their counts, as "ip:192.0.2.7", and only they allocate.
func (c *Call) Get(name string) []byte {
	value, _ := c.get(name, nil)
	return value
}

// get appends to buffer a value that has to be made.
func (c *Call) get(name string, buffer []byte) (value, grown []byte) {
	if place := c.place(name); place != nil {
		if name == Account && len(*place) == 0 {
			return c.User, buffer
		}
		return *place, buffer
	}
	if name != Address && name != Subnet {
		return nil, buffer
	}
	grown = appendCounted(buffer, c.From().Addr(), name == Subnet)
	return slices.Clip(grown[len(buffer):]), grown
}

// From returns where the call is known to come from: one address, an IPv6 user's /64, or the zero Prefix.
func (c *Call) From() netip.Prefix {
	if c.Address.IsValid() {
		return netip.PrefixFrom(c.Address, c.Address.BitLen())
	}
	return rangeOfUser(c.User)
}

// All yields the attributes that have been given a value, in a form that Set takes.
func (c *Call) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, name := range [...]string{User, Service, Account, Group} {
			if value := *c.place(name); len(value) > 0 && !yield(name, value) {
				return
			}
		}
		if c.Address.IsValid() && !yield(Address, c.Address.AppendTo(nil)) {
			return
		}
		for _, a := range c.With {
			if len(a.Value) > 0 && !yield(string(a.Name), a.Value) {
				return
			}
		}
	}
}

// Reset empties the call, and keeps the room of With.
func (c *Call) Reset() { *c = Call{With: c.With[:0]} }

// Clone returns a call that shares no memory with c.
func (c *Call) Clone() Call {
	clone := Call{Address: c.Address}
	for name, value := range c.All() {
		if name != Address {
			clone.Put([]byte(name), bytes.Clone(value))
		}
	}
	return clone
}
