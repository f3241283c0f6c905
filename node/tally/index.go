package tally

// indexSlots is eight for each service, so nearly every search ends at the first.
const indexSlots = 8 * MaxServices

// An index finds the services that are counted by name, by a seeded hash that the caller has. It never changes.
type index struct {
	all   []*service
	slots [indexSlots]*service
}

func newIndex(all []*service) *index {
	x := &index{all: all}
	for _, s := range all {
		at := s.hash
		for x.slots[at%indexSlots] != nil {
			at++
		}
		x.slots[at%indexSlots] = s
	}
	return x
}

func (x *index) find(hash uint64, name []byte) *service {
	for at := hash; ; at++ {
		if s := x.slots[at%indexSlots]; s == nil || s.hash == hash && s.name == string(name) {
			return s
		}
	}
}
