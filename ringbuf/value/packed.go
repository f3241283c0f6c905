package value

// A collection is packed while it has at most so many items and bytes. Each use then reads it from the start.
const (
	maxPackedItems = 128
	maxPackedBytes = 8 << 10
)

// packed is a small collection: its items in order, one after another.
type packed struct {
	kind  Kind
	count int
	data  []byte // its capacity is the room that the entry has
}

// A spot is where an item is, or would be.
type spot struct{ at, end int }

func (p *packed) find(name []byte, it *Item) (s spot, rank int, found bool) {
	for ; s.end < len(p.data); rank++ {
		s = spot{s.end, p.kind.readItem(p.data, s.end, it)}
		if string(it.Name) == string(name) {
			return s, rank, true
		}
	}
	return spot{s.end, s.end}, rank, false
}

// search returns the first item that is not below.
func (p *packed) search(below func(Item) bool) (at, rank int) {
	var it Item
	for ; at < len(p.data); rank++ {
		end := p.kind.readItem(p.data, at, &it)
		if !below(it) {
			break
		}
		at = end
	}
	return at, rank
}

// place is the spot of a sorted set's item, which must not be there yet.
func (p *packed) place(it *Item) spot {
	var other Item
	at := 0
	for at < len(p.data) {
		end := p.kind.readItem(p.data, at, &other)
		if !other.before(it) {
			break
		}
		at = end
	}
	return spot{at, at}
}

// span is the spot of the items from one rank up to another.
func (p *packed) span(from, to int) spot {
	if from == p.count {
		return spot{len(p.data), len(p.data)}
	}
	at := p.skip(0, from)
	if to == p.count {
		return spot{at, len(p.data)}
	}
	return spot{at, p.skip(at, to-from)}
}

func (p *packed) skip(at, items int) int {
	var it Item
	for range items {
		at = p.kind.readItem(p.data, at, &it)
	}
	return at
}

func (p *packed) each(from, to int, reverse bool, yield func(Item) bool) {
	var it Item
	at := p.skip(0, from)
	if !reverse {
		for range to - from {
			at = p.kind.readItem(p.data, at, &it)
			if !yield(it) {
				return
			}
		}
		return
	}
	var starts [maxPackedItems]uint16
	for i := range to - from {
		starts[i], at = uint16(at), p.kind.readItem(p.data, at, &it)
	}
	for i := to - from - 1; i >= 0; i-- {
		p.kind.readItem(p.data, int(starts[i]), &it)
		if !yield(it) {
			return
		}
	}
}

// cut removes the items of a spot.
func (p *packed) cut(s spot, items int) {
	p.data = append(p.data[:s.at], p.data[s.end:]...)
	p.count -= items
}

// insert needs room for the item.
func (p *packed) insert(at int, it *Item) {
	size, old := p.kind.itemBytes(it), len(p.data)
	p.data = p.data[:old+size]
	copy(p.data[at+size:], p.data[at:old])
	p.kind.appendItem(p.data[:at], it)
	p.count++
}
