package front

import (
	"errors"
	"net/http"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/room"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

// These bound the bodies that are read before their requests are decided.
const (
	freeHeldBytes   = 16 << 10
	maxHeldBytes    = 1 << 20
	maxAllHeldBytes = 32 << 20
)

// hold reads a whole body, or as much as it can. That can then still be read.
func (b *timedBody) hold(claim *room.Claim, length int64) (err error) {
	b.held, err = claim.ReadAll(b, length)
	b.ahead = b.held
	return err
}

// Held makes the body a [routes.HeldBody].
func (b *timedBody) Held() []byte { return b.held }

// unheld says why a body could not be held.
func (p *Proxy) unheld(r *http.Request, target Target, err error) httplimit.Problem {
	verdict := httplimit.Verdict{Service: target.Service, Err: badRequest{err}}
	defer p.gate.Monitor.Decided(&verdict, 0)
	switch {
	case errors.Is(err, room.ErrTooLarge):
		return httplimit.NewProblem(http.StatusRequestEntityTooLarge, err.Error())
	case errors.Is(err, room.ErrFull):
		verdict.Err = err
		return httplimit.NewProblem(http.StatusServiceUnavailable, err.Error())
	}
	return p.failure(r, target.Route, err)
}
