package budget

import (
	"sync/atomic"
	"time"
)

// recheckAfter is how often the head of a queue looks at a condition that time alone can make true.
const recheckAfter = 100 * time.Millisecond

// A queue is goroutines that wait for memory. Only the first is woken when some is freed.
type queue struct {
	length atomic.Int32
	head   chan struct{} // full while someone is first; a channel serves its senders in order
	freed  chan struct{}
}

func newQueue() queue { return queue{head: make(chan struct{}, 1), freed: make(chan struct{}, 1)} }

func (q *queue) empty() bool { return q.length.Load() == 0 }

func (q *queue) wake() {
	if !q.empty() {
		signal(q.freed)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// wait returns nil once the caller is first and try, which is told for how long, has succeeded.
func (q *queue) wait(gone <-chan struct{}, timeout time.Duration, try func(first time.Duration) bool) error {
	q.length.Add(1)
	defer q.length.Add(-1)
	expired := time.After(timeout)
	select {
	case q.head <- struct{}{}:
	case <-gone:
		return ErrEvicted
	case <-expired:
		return ErrBusy
	}
	defer func() { <-q.head }()
	for since := time.Now(); !try(time.Since(since)); {
		select {
		case <-q.freed:
		case <-time.After(recheckAfter):
		case <-gone:
			return ErrEvicted
		case <-expired:
			return ErrBusy
		}
	}
	return nil
}
