package client

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/node/rules/attr"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
)

// A pair is one user and service with their options.
type pair struct {
	user, service, group, account string
	policy                        string // the only one that counts the pair, or that a reset is for
	address                       netip.Addr
	limits                        []limit.Limit // shared
	with                          named[string]
	units                         named[uint32]
	ageMs                         int64
	cost, calls                   uint32
	force, unlessListed           bool
}

func newPair(user, service string) pair { return pair{user: user, service: service, cost: 1, calls: 1} }

func (p *pair) hasAddress() bool {
	return p.address.IsValid() || strings.HasPrefix(p.user, attr.AddressMark)
}

// attributes fills in a call as the store would see the pair, but for profiles. It appends their text to buffer.
func (p *pair) attributes(call *attr.Call, buffer []byte) []byte {
	bytesOf := func(text string) []byte {
		buffer = append(buffer, text...)
		return slices.Clip(buffer[len(buffer)-len(text):])
	}
	call.Reset()
	call.User, call.Service, call.Address = bytesOf(p.user), bytesOf(p.service), p.address
	call.Account, call.Group = bytesOf(p.account), bytesOf(p.group)
	for _, a := range p.with {
		call.Put(bytesOf(a.name), bytesOf(a.value))
	}
	return buffer
}

// A request is a call's arguments. They do not change once the call is sent.
type request struct {
	pair
	and             []pair
	id              string
	invalid         error // of an option
	holdMs, delayMs uint32
	onFailure       Policy
	detail          bool
	once            bool  // the client made the id, so no other call has it
	joining         uint8 // how many Ands the option that is being applied is inside
}

func (r *request) apply(options []Option) {
	for _, option := range options {
		option(r)
	}
}

// join adds a pair. Options set the first pair, so the new one takes its place meanwhile.
func (r *request) join(other pair, options []Option) {
	first, at := r.pair, len(r.and)
	r.pair, r.and = other, append(r.and, other)
	r.joining++
	r.apply(options)
	r.joining--
	r.pair, r.and[at] = first, r.pair
}

// whole is for an option that belongs to no one pair.
func (r *request) whole(option string) *request {
	if r.joining > 0 {
		r.invalid = invalidf("%s applies to the whole call; move it out of And", option)
	}
	return r
}

func (r *request) pairs() iter.Seq2[int, *pair] {
	return func(yield func(int, *pair) bool) {
		more := yield(0, &r.pair)
		for i := 0; more && i < len(r.and); i++ {
			more = yield(i+1, &r.and[i])
		}
	}
}

func (r *request) pairAt(i int) *pair {
	if i == 0 {
		return &r.pair
	}
	return &r.and[i-1]
}

func (r *request) forcesAny() bool {
	for _, p := range r.pairs() {
		if p.force {
			return true
		}
	}
	return false
}

func (r *request) forcesAll() bool {
	return r.force && !slices.ContainsFunc(r.and, func(p pair) bool { return !p.force })
}

func (r *request) hold() time.Duration { return cmp.Or(milliseconds(int64(r.holdMs)), DefaultHold) }

// clone makes a request whose pairs may be changed.
func (r *request) clone() request {
	other := *r
	other.and = slices.Clone(r.and)
	return other
}

// costing is the request with the costs that an outcome leaves it.
func (r *request) costing(final outcome) *request {
	other := r.clone()
	for _, p := range other.pairs() {
		*p = p.ending(final)
	}
	return &other
}

// validate makes the store's checks here, so that a bad call is an error while the store is down too.
func (r *request) validate(op op) error {
	switch {
	case r.invalid != nil:
		return r.invalid
	case 1+len(r.and) > MaxPairs:
		return invalidf("a call joins at most %d pairs", MaxPairs)
	case r.unlessListed:
		return invalidf("UnlessListed applies only inside And")
	case op == opAllow && r.holdMs > 0 && r.id == "":
		return invalidf("Hold needs ID, or Reserve")
	case op == opRefund && r.id != "":
		return invalidf("a call with an ID is given back by Settle, not by Refund")
	case op == opReset && len(r.and) > 0:
		return invalidf("a reset is for one pair")
	}
	for i, p := range r.pairs() {
		if err := p.validate(op); err != nil {
			return err
		}
		for j := range i {
			if earlier := r.pairAt(j); earlier.user == p.user && earlier.service == p.service {
				return invalidf("And repeats a pair")
			}
		}
	}
	return nil
}

func (p *pair) validate(op op) error {
	switch {
	case p.user == "" || len(p.user) > ringbuf.MaxNameBytes:
		return invalidf("the user has %d bytes, not 1 to %d", len(p.user), ringbuf.MaxNameBytes)
	case p.service == "" || len(p.service) > ringbuf.MaxNameBytes:
		return invalidf("the service has %d bytes, not 1 to %d", len(p.service), ringbuf.MaxNameBytes)
	case len(p.group) > ringbuf.MaxNameBytes:
		return invalidf("the group has %d bytes, more than %d", len(p.group), ringbuf.MaxNameBytes)
	case len(p.account) > ringbuf.MaxNameBytes:
		return invalidf("the account has %d bytes, more than %d", len(p.account), ringbuf.MaxNameBytes)
	case len(p.with) > attr.MaxWith:
		return invalidf("a pair has at most %d attributes from With", attr.MaxWith)
	case p.ageMs > 0 && op != opRefund && !p.force:
		return invalidf("Age applies only with Force, or to Refund")
	}
	if len(p.limits) > 1 {
		if err := limit.Check(p.limits); err != nil {
			return invalidf("%v", err)
		}
	}
	return checkUnits(p.units)
}
