package script

import (
	"bytes"

	"github.com/ringlimit/ringlimit/node/command"
)

// keepRefusal remembers a command's error if a single Redis would not have given it.
func (r *runner) keepRefusal(problem []byte) {
	if cause := command.CauseOf(nil, problem); cause == command.CrossSlot || cause == command.TooLarge {
		r.refusal = append(r.refusal[:0], bytes.TrimSpace(problem)...)
	}
}

// reportRefusal counts such an error if the script has caught it, and so goes on without the write that it meant to make.
// A script that fails is counted where its reply reaches the client.
func (r *runner) reportRefusal(c *command.Call, failure error) {
	if len(r.refusal) > 0 && failure == nil {
		c.Commands.Failures.Note(c.Command, r.refusal, caught{})
	}
	r.refusal = r.refusal[:0]
}

// caught stands in the log for the client, which only the node that it asked knows.
type caught struct{}

func (caught) Addr() string { return "a script, which caught the error" }
