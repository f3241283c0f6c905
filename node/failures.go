package node

import (
	"bytes"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
)

// SetSender names the client whose rights the batch's calls have, and whose failed commands it reports. Without one it
// reports none, so a forwarded call counts once, on the node that knows who sent it.
func (b *Batch) SetSender(sender command.Sender, by *auth.Credential) {
	b.env.Sender, b.env.Credential, b.lateness = sender, by, lateness{}
}

// noteFailure reports a command's reply if it is an error.
func (b *Batch) noteFailure(row *command.Command, reply []byte) {
	if len(reply) > 0 && reply[0] == '-' && b.env.Sender != nil {
		b.node.Commands.Failures.Note(row, bytes.TrimSpace(reply[1:]), b.env.Sender)
	}
}

// noteFailures is for a batch in which each call is a command, and all the replies are in out.
func (b *Batch) noteFailures(out []byte) {
	for i := range b.calls {
		if c := &b.calls[i]; out[c.start] == '-' {
			b.noteFailure(c.Command, out[c.start:c.end])
		}
	}
}
