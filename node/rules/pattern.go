package rules

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/ringlimit/ringlimit/node/rules/attr"
)

// A pattern is what some rules of one kind have in common: the attributes that they name, and how closely, whatever the
// values. A call's attributes spell the key of the only rule of a pattern that could match it. So a look-up tries a
// policy's patterns, best first, and its work does not grow with the number of rules.
type pattern struct {
	form
	text  string // see appendPattern
	kind  Kind
	shape shape
	is4   bool // of its address
	bits  int
	with  []term

	// These depend on the policy.
	terms   []term   // all of them, by the attributes that they mean
	varying []string // see Policy.varies
	place   int      // in the order of winning
}

// A term is a condition on one attribute.
type term struct {
	name      string
	closeness int // exact, or 1 more than the bytes of a prefix or the bits of a range; 0 is no condition
}

const exact = math.MaxUint16

// ruleUser names the term of a rule's User, whose meaning depends on the policy.
const ruleUser = "USER"

func isPrefix[T ~string | ~[]byte](value T) bool { return len(value) > 0 && value[len(value)-1] == '*' }

// accepts reports whether a value meets one of a rule's With.
func accepts(want string, value []byte) bool {
	if isPrefix(want) && len(value) > 0 {
		want, value = want[:len(want)-1], value[:min(len(want)-1, len(value))]
	}
	return want == string(value)
}

// terms yields a rule's conditions, each with its value. Both are borrowed from the record.
func (r record) terms() iter.Seq2[string, []byte] {
	return func(yield func(name string, value []byte) bool) {
		subject, with := r.conditions()
		if len(subject) > 0 && !yield(r.shape().form().subjectTerm(), subject) {
			return
		}
		if len(r.service()) > 0 && !yield(attr.Service, r.service()) {
			return
		}
		for len(with) > 0 {
			var name, value []byte
			name, value, with = attr.Cut(with)
			if !yield(unsafe.String(unsafe.SliceData(name), len(name)), value) {
				return
			}
		}
	}
}

func (f form) subjectTerm() string {
	if f.subject == attr.User {
		return ruleUser
	}
	return f.subject
}

// appendPattern appends a rule's shape less its kind; the length of its address and its bits, if it has one; and then
// its With, as an attr.List whose values are each term's closeness.
func appendPattern(out []byte, r record) []byte {
	subject, with := r.conditions()
	out = append(out, byte(r.shape())-byte(int(r.kind())*len(forms)))
	if r.shape().form().subject == attr.Address {
		out = append(out, byte(len(subject)-1), subject[len(subject)-1])
	}
	for len(with) > 0 {
		var name, value []byte
		name, value, with = attr.Cut(with)
		closeness := exact
		if isPrefix(value) {
			closeness = len(value)
		}
		out = attr.AppendAttr(out, string(name), le.AppendUint16(make([]byte, 0, 2), uint16(closeness)))
	}
	return out
}

// readPattern is the inverse of appendPattern.
func (p *Policy) readPattern(kind Kind, text string) *pattern {
	t := &pattern{text: text, kind: kind, shape: shape(text[0]) + shape(int(kind)*len(forms))}
	t.form, text = t.shape.form(), text[1:]
	if t.subject == attr.Address {
		t.is4, t.bits, text = text[0] == 4, int(text[1]), text[2:]
		t.terms = append(t.terms, term{attr.Address, t.bits + 1})
	} else if t.subject != "" {
		t.terms = append(t.terms, term{t.subjectTerm(), exact})
	}
	if t.service {
		t.terms = append(t.terms, term{attr.Service, exact})
	}
	for name, closeness := range attr.List(text).All() {
		t.with = append(t.with, term{name, int(le.Uint16([]byte(closeness)))})
	}
	t.terms = append(t.terms, t.with...)
	for i, term := range t.terms {
		if p.varies(term.name) {
			t.varying = append(t.varying, term.name)
		}
		t.terms[i].name = p.attributeOf(term.name)
	}
	return t
}

// attributeOf returns the attribute that a term is about.
func (p *Policy) attributeOf(term string) string {
	if term == ruleUser {
		return userAttribute(p.Per)
	}
	return term
}

// userAttribute returns what a rule's User and a stored membership are about in a policy.
func userAttribute(per attr.Per) string {
	if per.Has(attr.Account) && !per.Has(attr.User) {
		return attr.Account
	}
	return attr.User
}

func (t *pattern) closeness(attribute string) (closest int) {
	for _, term := range t.terms {
		if term.name == attribute {
			closest = max(closest, term.closeness)
		}
	}
	return closest
}

func (t *pattern) byUserAlone() bool { return t.subject == attr.User && t.with == nil }

// isGeneral reports whether the service and the group say which of the pattern's rules matches.
func (t *pattern) isGeneral() bool {
	return (t.subject == "" || t.subject == attr.Group) && t.with == nil
}

// The places of attributes in the order that picks a rule. Those of the Per come between the user and the service.
const (
	addressRank = iota
	userRank
	serviceRank = userRank + attr.MaxPer + 1
	otherRank   = serviceRank + 1 // by name
	groupRank   = otherRank + 1
)

func (p *Policy) rankOf(attribute string) int {
	switch inPer := slices.Index(p.perNames, attribute); {
	case attribute == attr.Address:
		return addressRank
	case attribute == attr.User:
		return userRank
	case attribute == attr.Service:
		return serviceRank
	case inPer >= 0:
		return serviceRank - 1 - inPer
	case attribute == attr.Group:
		return groupRank
	}
	return otherRank
}

// arrange puts patterns in the order of winning. A shadow rule applies where it would win if it were enforced, so that
// its count is what enforcing it would deny.
func (p *Policy) arrange(patterns []*pattern) {
	for _, t := range patterns {
		for _, term := range t.terms {
			p.ranked = append(p.ranked, term.name)
		}
	}
	slices.SortFunc(p.ranked, func(a, b string) int { return cmp.Or(p.rankOf(a)-p.rankOf(b), strings.Compare(a, b)) })
	p.ranked = slices.Compact(p.ranked)
	slices.SortStableFunc(patterns, func(a, b *pattern) int {
		if name := p.firstDifference(a, b); name != "" {
			return b.closeness(name) - a.closeness(name)
		}
		// Only `user: x` and the same in `with` are left to tell apart.
		return cmp.Or(len(a.with)-len(b.with), cmp.Compare(b.kind, a.kind))
	})
	for place, t := range patterns {
		if t.place = place; t.isGeneral() {
			p.general = append(p.general, t)
		} else {
			p.particular = append(p.particular, t)
		}
	}
}

// firstDifference returns the attribute that decides between two patterns, or "".
func (p *Policy) firstDifference(a, b *pattern) string {
	for _, name := range p.ranked {
		if a.closeness(name) != b.closeness(name) {
			return name
		}
	}
	return ""
}
