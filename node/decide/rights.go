package decide

import (
	"cmp"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/rules"
)

const errCalendarStays = auth.Refusal("the calendar count stays, as only an admin may empty it; any other count was reset")

// An asker is what a Refund or a Reset needs to know of its credential.
type asker struct {
	name           string
	keepsCalendars bool
}

// Authorize makes a request that has been filled in a credential's own, or refuses it.
func (r *Request) Authorize(by *auth.Credential) error {
	switch r.Verb {
	case Refund:
		r.asker = asker{by.String(), !by.Can(auth.RefundCalendars)}
	case Reset:
		r.asker = asker{by.String(), !by.Can(auth.Admin)}
		if by.Can(auth.Unblock) {
			return nil
		}
		if policy := r.Pairs[0].Policy; policy != nil && string(policy) != rules.DefaultPolicy && !by.Can(auth.ResetAnyPolicy) {
			return by.Check(auth.Unblock)
		}
	}
	err := by.Check(auth.Decide)
	for i := range r.Pairs {
		err = cmp.Or(err, by.CheckService(r.Pairs[i].Service))
	}
	return err
}
