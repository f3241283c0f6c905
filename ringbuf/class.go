package ringbuf

// A class is a dense array of blocks of one size.
type class struct {
	pages []ref
	count int32
	next  ref // where the next block goes if the last page has room, or 0 if unknown; it spares reading pages
}

func (s *Shard) find(key *Key) *block {
	if s.buckets == 0 {
		return nil
	}
	label := labelOf(key)
	for at := *s.bucket(key.hash); at != 0; {
		b := s.arena.block(at)
		if b.has(key, label) {
			return b
		}
		at = b.next
	}
	return nil
}

// keyOf borrows from the block.
func (s *Shard) keyOf(b *block) Key { return s.table.Key(b.kind(), b.user(), b.service()) }

func (s *Shard) hashOf(b *block) uint64 { return s.table.hash(b.user(), b.service()) }

// insert adds a block whose body has room for bodyBytes. The caller gives it an entry.
func (s *Shard) insert(key *Key, bodyBytes int) *block {
	s.growIndex(s.records.Add(1))
	class := s.arena.classFor(bodyBytes)
	at, bucket := s.push(class), s.bucket(key.hash)
	b := s.arena.block(at)
	b.next, b.label = *bucket, labelOf(key)|uint32(class)
	copy(b.body[copy(b.body[:], key.User):], key.Service)
	*bucket = at
	return b
}

// reserve moves a block to a class with room for bodyBytes, if it lacks that. A block never moves
// to a smaller class, so a cursor that goes through the classes in order misses none.
func (s *Shard) reserve(b *block, key *Key, bodyBytes int) *block {
	if bodyBytes <= b.bodyBytes() {
		return b
	}
	class, oldClass, link := s.arena.classFor(bodyBytes), b.class(), s.linkTo(b, key.hash)
	from, to := *link, s.push(class)
	s.arena.copy(to, from, classBytes[oldClass])
	*link = to
	b = s.arena.block(to)
	b.label = b.label&^classMask | uint32(class)
	s.pop(oldClass, from)
	return b
}

// remove takes a block whose entries have been released.
func (s *Shard) remove(b *block, hash uint64) {
	if b.isSpilled() {
		s.heap.free(s.arena, b.head())
	}
	link := s.linkTo(b, hash)
	at := *link
	*link = b.next
	s.pop(b.class(), at)
	s.shrinkIndex(s.records.Add(-1))
}

// nth is the place of block i of a class.
func (s *Shard) nth(class, i int) ref {
	size := uint32(classBytes[class])
	perPage := pageBytes / size
	return s.classes[class].pages[uint32(i)/perPage] + s.arena.refs(int(uint32(i)%perPage*size))
}

func (s *Shard) push(class int) ref {
	c, size := &s.classes[class], classBytes[class]
	if int(c.count) == len(c.pages)*(pageBytes/size) {
		c.next = s.arena.take()
		c.pages = append(c.pages, c.next)
	} else if c.next == 0 {
		c.next = s.nth(class, int(c.count))
	}
	at := c.next
	c.count, c.next = c.count+1, at+s.arena.refs(size)
	s.warmBeside(at, size)
	return at
}

// warmBeside fetches a block's neighbour, which the next push or pop of its class will need. That comes much later.
func (s *Shard) warmBeside(at ref, distance int) {
	start := s.arena.address(at) + uintptr(distance)
	prefetchLines(start, min(max(distance, -distance), warmBytes))
}

// pop fills the hole that an unlinked block left with the last block of its class.
func (s *Shard) pop(class int, hole ref) {
	c := &s.classes[class]
	c.count--
	last := s.nth(class, int(c.count))
	c.next = last
	s.warmBeside(last, -classBytes[class])
	if last != hole {
		s.move(last, hole)
	}
	if last == c.pages[len(c.pages)-1] {
		s.arena.free(last)
		c.pages = c.pages[:len(c.pages)-1]
	}
}

func (s *Shard) move(from, to ref) {
	b := s.arena.block(from)
	s.arena.copy(to, from, classBytes[b.class()])
	*s.linkTo(b, s.hashOf(b)) = to
}
