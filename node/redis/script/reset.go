package script

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
)

// Libraries reset their limits with a script that lists keys and deletes them. In database 0 those keys lie in every
// partition, so such a script roams: it runs on the node that was asked, with no lock, and its commands are sent to their
// owners one after another. It is not atomic, which is why it may do nothing else.

var (
	listings      = []string{"keys", "scan"}
	resetCommands = append([]string{"del", "unlink", "exists", "type", "ttl", "pttl"}, listings...)
	calledName    = regexp.MustCompile(`redis\.p?call\s*\(\s*['"]?(\w+)`)

	errListing = errors.New("ERR in database 0, keys are not all in the same slot, so a script that lists them can only delete them. " +
		"Use a database from 1 to 15")
)

// onlyResets reports whether a source names a listing, and no command but those of a reset.
func onlyResets(source []byte) (lists bool) {
	for _, call := range calledName.FindAllSubmatch(source, -1) {
		name := string(bytes.ToLower(call[1]))
		if !slices.Contains(resetCommands, name) {
			return false
		}
		lists = lists || slices.Contains(listings, name)
	}
	return lists
}

// roam runs a command of a script that holds no lock. The wait for other nodes is not the script's work.
func (r *runner) roam(row *command.Command, words [][]byte) (err error) {
	r.Charge(commandSteps * len(words))
	r.Unmetered(func() {
		switch {
		case !slices.Contains(resetCommands, row.Name):
			err = errListing
		case slices.Contains(listings, row.Name):
			r.call.InScript = true
			if err = r.call.Start(&r.env, row, words); err == nil {
				r.call.Execute()
			}
		case row.Join == nil:
			r.env.Out = append(r.env.Out, r.env.Node.DoEach(0, row, [][][]byte{words})[0]...)
		default:
			r.roamForEach(row, words)
		}
	})
	return err
}

func (r *runner) roamForEach(row *command.Command, words [][]byte) {
	calls := make([][][]byte, len(words)-1)
	for i, key := range words[1:] {
		calls[i] = [][]byte{words[0], key}
	}
	replies := r.env.Node.DoEach(0, row, calls)
	if failed := slices.IndexFunc(replies, func(reply []byte) bool { return reply[0] == '-' }); failed >= 0 {
		r.env.Out = append(r.env.Out, replies[failed]...)
	} else {
		row.Join(&r.env.Reply, replies)
	}
}
