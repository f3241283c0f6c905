package attr

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// MaxPer is the most attributes that a Per lists.
const MaxPer = 6

// Per lists the attributes whose every value has a count of its own. The zero Per is one count for all calls.
// Equal lists are equal values. The service always comes last, as its place makes no difference.
type Per struct {
	text string // the names, joined by commas
	has  uint8  // a bit for each of perBits, and hasOther
}

// perBits starts with the attributes that make a count a caller's own, from the most private. The places are stored.
var perBits = [...]string{User, Account, Address, Subnet, Service}

const (
	hasUser = 1 << iota
	hasAccount
	hasAddress
	hasSubnet
	hasService
	hasOther
	hasCaller = hasUser | hasAccount | hasAddress | hasSubnet
)

// SharedRank is the Rank of a shared count, and the highest.
const SharedRank = 4

// DefaultPer is that of the default policy, and of any that does not say.
var DefaultPer = perOf(User + "," + Service)

const perNone = "none"

func perOf(text string) Per {
	p := Per{text: text}
	for name := range strings.SplitSeq(text, ",") {
		if bit := slices.Index(perBits[:], name); bit >= 0 {
			p.has |= 1 << bit
		} else if name != "" {
			p.has |= hasOther
		}
	}
	return p
}

// PerOf checks a list of names, in any letter case.
func PerOf(names ...string) (Per, error) {
	if len(names) > MaxPer {
		return Per{}, fmt.Errorf("per takes at most %d attributes", MaxPer)
	}
	var list []string
	for _, written := range names {
		name, err := ParseName(strings.TrimSpace(written))
		if err != nil {
			return Per{}, fmt.Errorf("per: %w", err)
		}
		if name == perNone || slices.Contains(list, name) {
			return Per{}, fmt.Errorf("per cannot have %q there; list each attribute once", name)
		}
		list = append(list, name)
	}
	if at := slices.Index(list, Service); at >= 0 {
		list = append(slices.Delete(list, at, at+1), Service)
	}
	return perOf(strings.Join(list, ",")), nil
}

// ParsePer reads names with commas between them, or "none".
func ParsePer(text string) (Per, error) {
	if strings.EqualFold(strings.TrimSpace(text), perNone) {
		return Per{}, nil
	}
	return PerOf(strings.Split(text, ",")...)
}

// Text gives the names joined by commas alone, or "none". It does not allocate.
func (p Per) Text() string { return cmp.Or(p.text, perNone) }

// String is Text with a space after each comma.
func (p Per) String() string { return strings.ReplaceAll(p.Text(), ",", ", ") }

// Names returns the attributes in order.
func (p Per) Names() []string {
	return strings.FieldsFunc(p.text, func(r rune) bool { return r == ',' })
}

// Has reports whether an attribute is listed.
func (p Per) Has(name string) bool {
	for listed := range strings.SplitSeq(p.text, ",") {
		if listed == name {
			return name != ""
		}
	}
	return false
}

// First returns the attribute whose value chooses the slot, or "" if there is none but the service.
func (p Per) First() string {
	if first, _, _ := strings.Cut(p.text, ","); first != Service {
		return first
	}
	return ""
}

// Shared reports whether a count belongs to no user, account, address or subnet.
func (p Per) Shared() bool { return p.has&hasCaller == 0 }

// Rank orders the charging of counts, from 0 for a user's own to SharedRank.
func (p Per) Rank() int { return bits.TrailingZeros8(p.has | 1<<SharedRank) }

// NeedsAddress reports whether a call with no address has no count.
func (p Per) NeedsAddress() bool { return p.has&(hasAddress|hasSubnet) != 0 }

// Brief reports whether the list has at most one of user, account, address and subnet, and else only the service.
// Its Rank and whether it has the service then say all of it, and BriefPer is their inverse.
func (p Per) Brief() bool { return p.has&hasOther == 0 && bits.OnesCount8(p.has&hasCaller) <= 1 }

// BriefPer returns the Brief list with a Rank.
func BriefPer(rank int, service bool) Per {
	if service {
		return briefPers[rank][1]
	}
	return briefPers[rank][0]
}

var briefPers = func() (all [SharedRank + 1][2]Per) {
	for rank, name := range perBits[:SharedRank] {
		all[rank] = [2]Per{perOf(name), perOf(name + "," + Service)}
	}
	all[SharedRank][1] = perOf(Service)
	return all
}()
