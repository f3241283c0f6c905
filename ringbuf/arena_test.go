package ringbuf

import "testing"

func TestTheLargestTableCanAddressItsLastPage(t *testing.T) {
	a, err := newArena(MaxTableBytes)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unmap(a.mem) }()
	if a.offset(a.lastRef) < MaxTableBytes || classBytes[a.classFor(1)]%a.offset(1) != 0 {
		t.Errorf("refs of %d bytes reach %d, and the least block has %d", a.offset(1), a.offset(a.lastRef), classBytes[a.classFor(1)])
	}
}

func TestPagesMoveDownSoThatTheTopIsReleased(t *testing.T) {
	table, err := New(1, 256<<20)
	if err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	s := table.Shard(0)
	add := func(user int, size int, deadlineMs int64) {
		key := table.Key(Counted, []byte{byte(user), byte(user >> 8), byte(user >> 16)}, nil)
		r := s.Open(&key)
		r.SetDeadline(r.Add(1, 1, size, size), deadlineMs)
	}
	for user := range 300_000 {
		add(user, 1, 1000)
	}
	for user := range 5000 {
		add(300_000+user, 50, Never)
	}
	for range 400 {
		table.Sweep(1000)
	}
	if s.Keys() != 5000 || table.arena.touched > 3*hugeBytes {
		t.Errorf("%d keys, %d bytes resident", s.Keys(), table.arena.touched)
	}
}
