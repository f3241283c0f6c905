package support

import (
	"errors"
	"slices"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/scan"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// Unblocked is what UNBLOCK did.
type Unblocked struct {
	Lifted   []Count `json:"lifted"` // as they were
	Blocking []Count `json:"still_blocking"`
	// Withheld stands in for both lists, for a credential that may not read counts.
	Withheld *Withheld `json:"withheld,omitempty"`
}

// Withheld is the lengths of the lists of an Unblocked.
type Withheld struct {
	Lifted   int `json:"lifted"`
	Blocking int `json:"still_blocking"`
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
	if !c.Credential.Can(auth.Read) {
		done = Unblocked{Lifted: []Count{}, Blocking: []Count{}, Withheld: &Withheld{len(done.Lifted), len(done.Blocking)}}
	}
	ReplyJSON(c, done)
	return err
}

// mayLift is for what blocks a call, or is full or locked on record.
func (c *Count) mayLift(given command.Option) bool {
	isFull := c.Call == NoCall && c.Remaining == 0 && !c.limit.Soft
	return c.Kind == KindLockout || (c.Blocked || isFull) && c.EmptyingHelps() &&
		(!c.Shared || given&optionShared != 0) &&
		(!c.limit.IsBilled() || given&optionCalendar != 0)
}

// EmptyingHelps reports whether a full count would then let the user's calls pass. Only a change of rules lifts a limit
// of 0, or one below a call's cost.
func (c *Count) EmptyingHelps() bool {
	isSpentTotal := c.ResetMs < 0 && c.Used > 0
	return !c.Unsure && c.Kind != KindShare && c.Capacity > 0 && (c.RetryMs >= 0 || isSpentTotal)
}

func (d *Desk) askToLift(count *Count) error {
	args := [][]byte{nil, count.key.User, count.key.Service, {byte(count.key.Kind)}, count.pair, []byte(count.Limit)}
	_, err := scan.Bulk(d.Node.DoEach(0, liftCommand(), [][][]byte{args})[0])
	return err
}

// liftCommand runs on a key's owner. It takes the key's user, service and kind, the pair that it was read with, and
// the one of its limits to lift. With none, it ends lockouts.
func liftCommand() *command.Command {
	return &command.Command{Name: "lift", Arity: 6, Internal: true, Write: true, Frees: command.Always, Parse: parseKey, Run: lift}
}

func parseKey(c *command.Call) error {
	user, service, kind := c.Args[1], c.Args[2], c.Args[3]
	if len(kind) != 1 || !slices.Contains(countKinds, ringbuf.Kind(kind[0])) || len(service) == 0 {
		return errors.New("ERR that is not the key of a count")
	}
	c.Slot = ring.Slot(user)
	c.Key.Set(c.Table, ringbuf.Kind(kind[0]), user, service)
	return nil
}

func lift(c *command.Call) error {
	c.Bulk(nil)
	if len(c.Args[5]) == 0 {
		limit.EndLockouts(new(c.Shard.Open(&c.Key)))
		return nil
	}
	var pair limit.Pair
	fields := wire.NewReader(c.Args[4])
	pair.ReadBinary(&fields, c.Table, nil)
	lifted, err := limit.Parse(string(c.Args[5]))
	if err != nil || fields.Err() != nil {
		return command.ErrSyntax
	}
	lifted.Unblock(new(c.Shard.Open(&c.Key)), &pair)
	return nil
}
