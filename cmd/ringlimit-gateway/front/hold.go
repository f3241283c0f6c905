package front

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"golang.org/x/sync/semaphore"

	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// freeHeldBytes of each body are held whatever others hold, so that a few large ones cannot stop all requests.
const freeHeldBytes = 16 << 10

var (
	errTooLarge = fmt.Errorf("a request's body has at most %d bytes on this route", maxAheadBytes)
	errNoRoom   = errors.New("the gateway holds too many large requests")
)

// A holding claims memory as a body's bytes come, so that announcing a large one holds none.
type holding struct {
	body          io.Reader
	room          *semaphore.Weighted
	read, claimed int64
}

func (h *holding) Read(p []byte) (int, error) {
	n, err := h.body.Read(p)
	h.read += int64(n)
	more := max(h.read-freeHeldBytes, 0) - h.claimed
	switch {
	case h.read > maxAheadBytes:
		return 0, errTooLarge
	case !h.room.TryAcquire(more):
		return 0, errNoRoom
	}
	h.claimed += more
	return n, err
}

// hold reads the whole of a body, which can then still be read. The caller must call release, even after an error.
func (b *timedBody) hold(room *semaphore.Weighted) (release func(), err error) {
	h := &holding{body: b, room: room}
	b.held, err = io.ReadAll(h)
	b.ahead = b.held
	return func() { room.Release(h.claimed) }, err
}

// Held makes the body a [routes.HeldBody].
func (b *timedBody) Held() []byte { return b.held }

// unheld says why a body could not be held.
func (p *Proxy) unheld(r *http.Request, target Target, err error) httplimit.Problem {
	verdict := httplimit.Verdict{Service: target.Service, Err: badRequest{err}}
	defer p.gate.Monitor.Decided(&verdict, 0)
	switch {
	case errors.Is(err, errTooLarge):
		return httplimit.NewProblem(http.StatusRequestEntityTooLarge, err.Error())
	case errors.Is(err, errNoRoom):
		verdict.Err = err
		return httplimit.NewProblem(http.StatusServiceUnavailable, err.Error())
	}
	return p.failure(r, target.Route, err)
}
