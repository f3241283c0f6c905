package node

import (
	"bytes"
	"errors"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/decide"
)

// A typed is the request of a front that has no command.
type typed struct {
	row  command.Command
	fill func(*decide.Request) error
	read func(*decide.Result)
	out  []byte
}

// Decide runs one request on an empty batch, wherever its counts are. fill makes it. read gets the result, which it must
// not keep, and which holds only if Decide then returns nil.
func (b *Batch) Decide(fill func(*decide.Request) error, read func(*decide.Result)) error {
	if b.typed == nil {
		b.typed = &typed{row: command.Command{Name: "ratelimit", Write: true, Counts: true, Parse: b.addTyped, Run: b.runTyped}}
	}
	t := b.typed
	t.fill, t.read = fill, read
	b.Add(&t.row, nil)
	if t.out = b.Run(t.out[:0]); t.out[0] == '-' {
		return errors.New(string(bytes.TrimSpace(t.out[1:])))
	}
	return nil
}

func (b *Batch) addTyped(c *command.Call) (err error) {
	c.Index, c.Slot, err = b.limits.Add(func(r *decide.Request) error {
		r.Staged = true
		if err := b.typed.fill(r); err != nil {
			return err
		}
		return r.Authorize(c.Credential)
	})
	return err
}

func (b *Batch) runTyped(c *command.Call) error {
	result, err := b.limits.Decide(c.Index, decide.Place{})
	if err == nil {
		b.typed.read(result)
		c.Simple("OK")
	}
	return err
}
