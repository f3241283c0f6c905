package support

import (
	"slices"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/scan"
)

// Unblocked is what UNBLOCK did.
type Unblocked struct {
	Lifted   []Count `json:"lifted"` // as they were
	Blocking []Count `json:"still_blocking"`
}

func (d *Desk) unblock(c *command.Call) error {
	q, given, err := parseQuery(c.Args[2], c.Args[3:], unblockKeywords)
	if err != nil {
		return err
	}
	if given&optionCalendar != 0 && !c.Credential.Can(auth.Admin) {
		return auth.Refusal("nothing was lifted, as only an admin may empty a calendar count; leave CALENDAR out")
	}
	before, err := d.Show(q)
	if err != nil {
		return err
	}
	done := Unblocked{Lifted: slices.DeleteFunc(before.Counts, func(count Count) bool { return !count.mayLift(given) })}
	for _, count := range done.Lifted {
		if err := d.askToLift(&count); err != nil {
			return err
		}
		d.Log.Info("user unblocked", "user", before.User, "policy", count.Policy, "subject", count.Subject,
			"service", count.Service, "limit", count.Limit, "used", count.Used, "locked_ms", count.LockedMs,
			c.Asker())
	}
	after, err := d.Show(q)
	done.Blocking = slices.DeleteFunc(after.Counts, func(count Count) bool { return !count.Blocked })
	ReplyJSON(c, done)
	return err
}

func (d *Desk) askToLift(count *Count) error {
	args := keyArgs(&count.key, count.pair, []byte(count.Limit))
	_, err := scan.Bulk(d.Node.DoEach(0, d.liftCommand(), [][][]byte{args})[0])
	return err
}

// mayLift is for what blocks a call, or is full or locked on record. Only a change of rules lifts a limit of 0.
func (c *Count) mayLift(given command.Option) bool {
	billed, isFull := c.limit.IsBilled(), c.Call == NoCall && c.Remaining == 0 && !c.limit.Soft
	return c.Kind == KindLockout || (c.Blocked || isFull) && c.Kind != KindShare && c.Capacity > 0 &&
		(c.RetryMs >= 0 || billed && c.Used > 0) &&
		(!c.Shared || given&optionShared != 0) &&
		(!billed || given&optionCalendar != 0)
}
