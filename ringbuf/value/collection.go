package value

import (
	"encoding/binary"
	"iter"

	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/op"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	// MaxItems bounds a collection. A log for a limit of 100,000 can take as many again before it is trimmed.
	MaxItems = 200_000
	// MaxCollectionBytes bounds its items, with their scores and lengths, so that it fits one op.
	MaxCollectionBytes = op.MaxBodyBytes - 1
	// maxChangeBytes is the size of change from which the whole collection is journaled instead.
	maxChangeBytes = 1 << 20
)

// After the header, a collection's payload has its items if it is packed. Otherwise the entry owns a tree.
//
//	| header | fragmentBit or 0 | count | bytes of the items | items | spare room
//	     6            1             1             2
const (
	fragmentAt  = headerBytes
	countAt     = fragmentAt + 1
	sizeAt      = countAt + 1
	itemsAt     = sizeAt + 2
	mostPayload = itemsAt + maxPackedBytes
)

// A Collection reads and changes the hash, sorted set, list or set of one key, for one command. A key with no value is an
// empty collection, and an emptied one is deleted. It keeps its buffer from one Open to the next.
//
// Ranks count from 0, and a range of them leaves out its end. The items given to it must not borrow from the shard.
type Collection struct {
	record ringbuf.Record
	entry  *ringbuf.Entry // nil while the key has no value
	packed
	tree *tree // if set, packed has only the kind

	openedLen int
	wanted    int // by the first items, as Fits has found, so that a new entry has room for them all

	changed, created bool
	noting           bool   // changes are wanted for the journal
	changes          []byte // the body of a Change
	gained           int    // see Gained
}

// Open reports false if the key holds another kind. After any change, call Save before the shard is used again.
func (c *Collection) Open(r ringbuf.Record, kind Kind) bool {
	c.record = r
	e := c.record.Find(op.Value, 0)
	if e != nil && markUsed(&c.record, e) != kind {
		return false
	}
	c.load(e, kind)
	c.openedLen = c.Len()
	return true
}

func (c *Collection) load(e *ringbuf.Entry, kind Kind) {
	c.entry, c.packed, c.tree = e, packed{kind: kind}, nil
	c.changed, c.created, c.noting = false, false, false
	if e == nil {
		return
	}
	if c.tree, _ = c.record.Object(e).(*tree); c.tree == nil {
		payload := c.record.Data(e)
		c.count = int(payload[countAt])
		c.data = payload[itemsAt:][:binary.LittleEndian.Uint16(payload[sizeAt:])]
	}
}

// Len is the number of items.
func (c *Collection) Len() int {
	if c.tree != nil {
		return c.tree.leaves.Len()
	}
	return c.count
}

// Gained is by how many items all the collections opened so far have grown.
func (c *Collection) Gained() int { return c.gained }

// Bytes is the size of the items, with their scores and lengths.
func (c *Collection) Bytes() int {
	if c.tree != nil {
		return c.tree.size
	}
	return len(c.data)
}

// Find returns the item of a name. It is not for lists.
func (c *Collection) Find(name []byte) (it Item, found bool) {
	if c.tree == nil {
		if _, _, found = c.find(name, &it); !found {
			return Item{}, false
		}
		return it, true
	}
	l, found := c.tree.byName[string(name)]
	return c.tree.item(l), found
}

// Search counts a sorted set's items that are below, which must hold for all up to some rank and for none after it.
func (c *Collection) Search(below func(Item) bool) int {
	if c.tree != nil {
		return c.tree.search(below)
	}
	_, rank := c.search(below)
	return rank
}

// Rank is that of an item in a sorted set.
func (c *Collection) Rank(it Item) int {
	return c.Search(func(other Item) bool { return other.before(&it) })
}

// Range visits the items from one rank up to another, or the same items backwards.
func (c *Collection) Range(from, to int, reverse bool) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		switch {
		case from >= to:
		case c.tree != nil:
			c.tree.each(from, to, reverse, yield)
		default:
			c.each(from, to, reverse, yield)
		}
	}
}

// All visits every item in order.
func (c *Collection) All() iter.Seq[Item] { return c.Range(0, c.Len(), false) }

// At returns the item of a rank.
func (c *Collection) At(rank int) (it Item) {
	if c.tree != nil {
		return c.tree.item(c.tree.at(rank))
	}
	c.kind.readItem(c.data, c.skip(0, rank), &it)
	return it
}

// Fits reports whether the collection stays within its limits if it gains some items, and each in place of any of its name.
func (c *Collection) Fits(count int, item func(i int) Item) bool {
	items, size := c.Len()+count, c.Bytes()
	for i := range count {
		it := item(i)
		if len(it.Name) > MaxBytes || len(it.Value) > MaxBytes {
			return false
		}
		size += c.kind.itemBytes(&it)
	}
	if c.entry == nil && count <= maxPackedItems && size <= maxPackedBytes {
		c.wanted = size
	}
	within := func() bool { return items <= MaxItems && size <= MaxCollectionBytes }
	if within() || c.kind == List {
		return within()
	}
	replaced := map[string]bool{}
	for i := range count {
		if old, found := c.Find(item(i).Name); found && !replaced[string(old.Name)] {
			replaced[string(old.Name)] = true
			items, size = items-1, size-c.kind.itemBytes(&old)
		}
	}
	return within()
}

// FitsAlone is Fits for a new collection.
func FitsAlone(kind Kind, count int, item func(i int) Item) bool {
	c := Collection{packed: packed{kind: kind}}
	return c.Fits(count, item)
}

// Put adds an item that Fits, or replaces the one of its name. It is not for lists.
func (c *Collection) Put(it Item) (added bool) {
	if c.begin(putChange) {
		c.changes = c.kind.appendItem(c.changes, &it)
	}
	c.makeRoom(&it)
	if c.tree != nil {
		return c.tree.put(&it)
	}
	var old Item
	s, _, found := c.find(it.Name, &old)
	if found {
		c.cut(s, 1)
	}
	if c.kind == SortedSet {
		s = c.place(&it)
	}
	c.insert(s.at, &it)
	return !found
}

// Insert gives a list an element that Fits, before the one of a rank.
func (c *Collection) Insert(rank int, element []byte) {
	if c.begin(insertChange) {
		c.changes = wire.AppendBytes(wire.Append(c.changes, uint64(rank)), element)
	}
	it := Item{Name: element}
	c.makeRoom(&it)
	if c.tree != nil {
		c.tree.add(c.tree.orderAt(rank), &it)
	} else {
		c.insert(c.span(rank, rank).at, &it)
	}
}

// Remove drops the item of a name, and reports whether there was one. It is not for lists.
func (c *Collection) Remove(name []byte) bool {
	if _, found := c.Find(name); !found {
		return false
	}
	if c.begin(removeChange) {
		c.changes = wire.AppendBytes(c.changes, name)
	}
	if c.tree != nil {
		c.tree.remove(c.tree.byName[string(name)])
	} else {
		s, _, _ := c.find(name, &Item{})
		c.cut(s, 1)
	}
	return true
}

// Cut drops the items from one rank up to another.
func (c *Collection) Cut(from, to int) {
	if from >= to {
		return
	}
	if c.begin(cutChange) {
		c.changes = wire.Append(c.changes, uint64(from), uint64(c.Len()-(to-from)))
	}
	if c.tree != nil {
		c.tree.cut(from, to)
	} else {
		c.cut(c.span(from, to), to-from)
	}
}

// begin starts a change, and reports whether its arguments are to be appended to c.changes.
func (c *Collection) begin(what change) bool {
	switch {
	case c.changed:
	case c.entry == nil:
		e, _ := c.record.Write(op.Value, 0, itemsAt+c.wanted, mostPayload)
		c.record.SetDeadline(e, ringbuf.Never)
		c.load(empty(&c.record, e, c.kind, true), c.kind)
		c.created = true
	default:
		c.record.Touch(c.entry)
		c.noting, c.changes = c.record.Journals(false), append(c.changes[:0], byte(c.kind))
	}
	c.changed = true
	if c.noting {
		c.changes = append(c.changes, byte(what))
	}
	return c.noting
}

// empty makes an entry a collection with no items.
func empty(r *ringbuf.Record, e *ringbuf.Entry, kind Kind, fresh bool) *ringbuf.Entry {
	e = r.SetObject(e, nil)
	fill(r, e, kind, make([]byte, itemsAt-headerBytes), fresh)
	return e
}

// makeRoom grows the entry for one more item, or turns to a tree.
func (c *Collection) makeRoom(it *Item) {
	size := len(c.data) + c.kind.itemBytes(it)
	switch {
	case c.tree != nil || size <= cap(c.data) && c.count < maxPackedItems:
	case size <= maxPackedBytes && c.count < maxPackedItems:
		c.resize(min(size+size/8, maxPackedBytes)) // with some to spare, or each item would move them all
	default:
		t := newTree(c.kind)
		for it := range c.All() {
			t.put(&it)
		}
		c.entry = c.record.Resize(c.entry, itemsAt, itemsAt)
		c.tree, c.packed = t, packed{kind: c.kind}
	}
}

func (c *Collection) resize(size int) {
	c.entry = c.record.Resize(c.entry, itemsAt+size, mostPayload)
	c.data = c.record.Data(c.entry)[itemsAt:][:len(c.data)]
}

// store puts into the entry what the changes have left only in c.
func (c *Collection) store() {
	if c.tree != nil {
		c.entry = c.record.SetObject(c.entry, c.tree)
		return
	}
	payload := c.record.Data(c.entry)
	payload[countAt] = byte(c.count)
	binary.LittleEndian.PutUint16(payload[sizeAt:], uint16(len(c.data)))
}

// Save completes the changes, if there are any, and journals them.
func (c *Collection) Save() {
	if c.changed {
		c.store()
		c.gained += max(c.Len()-c.openedLen, 0)
		switch {
		case c.Len() == 0:
			Delete(&c.record)
		case c.created || len(c.changes) > maxChangeBytes:
			c.record.NotePut(c.entry)
		case c.noting:
			c.record.NoteChange(c.entry, c.changes, false)
		}
	}
	*c = Collection{changes: c.changes[:0], gained: c.gained} // so as not to keep a tree alive
	if cap(c.changes) > maxPackedBytes {
		c.changes = nil
	}
}
