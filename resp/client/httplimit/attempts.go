package httplimit

import (
	"sync"
	"time"
)

const (
	// unsettledWait is the wait of a request that was refused while its caller had charges that may be undone.
	unsettledWait = time.Second
	// answerSkew bounds the wait for the answers to requests that were asked about together.
	answerSkew = 100 * time.Millisecond
)

// An attemptTable follows the requests whose response may undo their charge. A caller is in it only while they have one.
type attemptTable struct {
	mu       sync.Mutex // guards byCaller, and the attempts in it
	byCaller map[[2]string]*attempts
}

// attempts are one user's requests to one service.
type attempts struct {
	table             *attemptTable
	key               [2]string
	present, asking   int
	admitted, settled int
	answered          chan struct{} // nil unless someone waits; closed when one is admitted or none is asking
}

// join adds a request that is about to ask the store, and tells how many have been settled so far.
// The request must call decided, and then leave.
func (t *attemptTable) join(user, service string) (a *attempts, settled int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := [2]string{user, service}
	if t.byCaller == nil {
		t.byCaller = map[[2]string]*attempts{}
	}
	if a = t.byCaller[key]; a == nil {
		a = &attempts{table: t, key: key}
		t.byCaller[key] = a
	}
	a.present++
	a.asking++
	return a, a.settled
}

func (a *attempts) decided(admitted bool) {
	a.table.mu.Lock()
	defer a.table.mu.Unlock()
	if admitted {
		a.admitted++
	}
	a.asking--
	if a.answered != nil && (admitted || a.asking == 0) {
		close(a.answered)
		a.answered = nil
	}
}

func (a *attempts) leave(settled bool) {
	a.table.mu.Lock()
	defer a.table.mu.Unlock()
	if settled {
		a.settled++
	}
	a.present--
	if a.present == 0 {
		delete(a.table.byCaller, a.key)
	}
}

// wereOpen reports whether an admitted request has been unsettled at any time since join. The store may have admitted
// one whose answer is still on its way, so it waits briefly for those.
func (a *attempts) wereOpen(settledAtJoin int) bool {
	a.table.mu.Lock()
	defer a.table.mu.Unlock()
	if a.admitted == settledAtJoin && a.asking > 0 {
		a.awaitAnswers()
	}
	return a.admitted > settledAtJoin
}

// awaitAnswers needs the table's lock, and lets go of it meanwhile.
func (a *attempts) awaitAnswers() {
	if a.answered == nil {
		a.answered = make(chan struct{})
	}
	answered := a.answered
	a.table.mu.Unlock()
	defer a.table.mu.Lock()
	select {
	case <-answered:
	case <-time.After(answerSkew):
	}
}
