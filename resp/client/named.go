package client

import (
	"slices"
	"strings"
)

// A named is a pair's attributes or named costs, in order of name. Pairs share one, and so never change it in place.
type named[V comparable] []entry[V]

type entry[V comparable] struct {
	name  string
	value V
}

func (n named[V]) find(name string) (at int, found bool) {
	return slices.BinarySearchFunc(n, name, func(e entry[V], name string) int { return strings.Compare(e.name, name) })
}

func (n named[V]) get(name string) (value V) {
	if at, found := n.find(name); found {
		return n[at].value
	}
	return value
}

func (n named[V]) set(name string, value V) named[V] {
	at, found := n.find(name)
	after := n[at:]
	if found {
		after = after[1:]
	}
	return slices.Concat(n[:at], named[V]{{name, value}}, after)
}

// merged has the other's value where both have one.
func (n named[V]) merged(other named[V]) named[V] {
	if len(n) == 0 {
		return other
	}
	for _, e := range other {
		n = n.set(e.name, e.value)
	}
	return n
}

func (n named[V]) digest(d digest) digest {
	for _, e := range n {
		d = digestOf(d, e)
	}
	return d
}
