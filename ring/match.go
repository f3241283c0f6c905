package ring

import "slices"

// rule says where partitions may go.
type rule struct {
	// allows says whether node n may have partition p beside the others that have it.
	allows func(p, n int, others []int) bool
	// class is equal for cases in which allows gives the same answers, so that a
	// search need try only one of them.
	class func(p int, others []int) uint64
}

// matching gives partitions to nodes, under a rule and a cap for each node.
type matching struct {
	rule
	room   []int   // by node: how many more it may take
	held   [][]int // by node: its partitions, mostly best score first
	chosen [][]int // by partition: its nodes
}

// match chooses want nodes for each partition, taking pairs in order of score.
// The rule must always allow some node. It is never broken; a cap is, but only
// when no way is found to keep it. match takes ownership of caps.
func match(nodes []node, caps []int, want int, r rule) [][]int {
	partitions := len(nodes[0].ranking)
	m := matching{rule: r, room: caps, held: rows(len(nodes), slices.Max(caps)), chosen: rows(partitions, want)}
	for score, missing := 0, partitions*want; score < partitions && missing > 0; score++ {
		for n := range nodes {
			if m.room[n] == 0 {
				continue
			}
			if p := int(nodes[n].ranking[score]); len(m.chosen[p]) < want && m.fits(p, n, m.chosen[p]) {
				m.give(p, n)
				missing--
			}
		}
	}
	for p := range m.chosen {
		for len(m.chosen[p]) < want {
			m.squeezeIn(p)
		}
	}
	return m.chosen
}

// rows returns n empty rows, each with room for width values.
func rows(n, width int) [][]int {
	cells, table := make([]int, n*width), make([][]int, n)
	for i := range table {
		table[i] = cells[i*width : i*width : (i+1)*width]
	}
	return table
}

func (m *matching) fits(p, n int, others []int) bool {
	return !slices.Contains(others, n) && m.allows(p, n, others)
}

func (m *matching) give(p, n int) {
	m.chosen[p] = append(m.chosen[p], n)
	m.held[n] = append(m.held[n], p)
	m.room[n]--
}

func (m *matching) takeBack(p, n int) {
	m.chosen[p] = remove(m.chosen[p], n)
	m.held[n] = remove(m.held[n], p)
	m.room[n]++
}

func remove(list []int, value int) []int {
	i := slices.Index(list, value)
	return slices.Delete(list, i, i+1)
}

// move is one link of a chain: a partition goes to a node, from the node of an
// earlier link.
type move struct {
	partition, to int
	after         int // index of the earlier link; -1 if nobody gives the partition up
}

// squeezeIn finds one more node for p when all that may have it are full. It
// searches breadth first for the shortest chain of moves that ends at a node
// with room. If there is none, it raises the lowest caps that are in the way.
func (m *matching) squeezeIn(p int) {
	s := search{matching: m, unreached: make([]int, len(m.room)), tried: map[uint64]bool{}}
	for n := range s.unreached {
		s.unreached[n] = n
	}
	found := s.offer(p, m.chosen[p], -1)
	var others []int
	for i := 0; !found && i < len(s.moves); i++ {
		from := s.moves[i].to
		for _, q := range slices.Backward(m.held[from]) {
			others = remove(append(others[:0], m.chosen[q]...), from)
			if found = !s.inChain(q, i) && s.offer(q, others, i); found {
				break
			}
		}
	}
	if found {
		s.apply()
		return
	}
	load := func(link move) int { return len(m.held[link.to]) }
	least := load(slices.MinFunc(s.moves, func(a, b move) int { return load(a) - load(b) }))
	for _, link := range s.moves {
		if load(link) == least {
			m.room[link.to]++
		}
	}
}

// search is the state of one squeezeIn. Each node is reached at most once.
type search struct {
	*matching
	moves     []move
	unreached []int
	tried     map[uint64]bool // by class
}

// offer notes a move of p to each new node that may have it, and stops with
// true at one that has room.
func (s *search) offer(p int, others []int, after int) bool {
	class := s.class(p, others)
	if s.tried[class] {
		return false
	}
	s.tried[class] = true
	left := s.unreached[:0]
	for _, n := range s.unreached {
		if !s.fits(p, n, others) {
			left = append(left, n)
			continue
		}
		s.moves = append(s.moves, move{p, n, after})
		if s.room[n] > 0 {
			return true
		}
	}
	s.unreached = left
	return false
}

// inChain reports whether the chain ending at move i moves p. Two moves of one
// partition could each keep the rule and together break it.
func (s *search) inChain(p, i int) bool {
	for ; i >= 0; i = s.moves[i].after {
		if s.moves[i].partition == p {
			return true
		}
	}
	return false
}

// apply carries out the chain that ends at the last move.
func (s *search) apply() {
	for i := len(s.moves) - 1; i >= 0; i = s.moves[i].after {
		link := s.moves[i]
		if link.after >= 0 {
			s.takeBack(link.partition, s.moves[link.after].to)
		}
		s.give(link.partition, link.to)
	}
}
