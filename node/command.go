package node

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/node/values"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// A Spec is what clients are told about a command, and what is checked before it runs.
type Spec struct {
	Name    string // lower case
	Arity   int    // counting the name; negative means at least that many
	Summary string
	// Syntax gives the arguments as documentation writes them: <value>, KEYWORD, [optional], (a | b), repeated...
	Syntax                     string
	Write                      bool
	FirstKey, LastKey, KeyStep int
}

// Accepts reports whether a command can have this many words.
func (s *Spec) Accepts(words int) bool { return words == s.Arity || s.Arity < 0 && words >= -s.Arity }

// A Command runs on the node that decides for its key.
type Command struct {
	Spec
	// once is for a command that frees quota, and so must not run twice when a link is lost.
	once bool
	// join is for a command whose every argument is a key. It runs as a call for each.
	join values.Join
	// parse checks the arguments, and sets the call's slot and pairs. It runs wherever the call passes through.
	parse func(b *Batch, c *call) error
	// run appends the reply, holding the lock of the call's shard.
	run func(b *Batch, c *call, s *ringbuf.Shard, out []byte) []byte
}

// Commands are those that clients may send.
var Commands = slices.Concat(limitCommands, valueCommands(), scriptCommands())

// commandsByName also has those that only nodes send each other.
var commandsByName = map[string]*Command{}

func init() {
	for _, command := range append([]*Command{flushPartition, inspectPair}, Commands...) {
		commandsByName[command.Name] = command
	}
}

// Errors are replies, so they start with a Redis error code.
var (
	errLoading = errors.New("LOADING ringlimit is loading its counts or looking for its cluster")
	// These two avoid TRYAGAIN and CLUSTERDOWN, on which some clients send a whole pipeline again.
	errNoOwner        = errors.New("ERR unavailable: no node took the call in time; it was not run")
	errOutcomeUnknown = errors.New("ERR unavailable: the key's node was lost during the call, which may or may not have run")
)

// maxQuotedBytes is how much of an argument an error repeats.
const maxQuotedBytes = 64

// Quote makes a client's argument safe and short enough for an error or a log.
func Quote(arg []byte) string {
	text := strconv.Quote(string(arg[:min(len(arg), maxQuotedBytes)]))
	if text = strings.TrimSuffix(text[1:], `"`); len(arg) > maxQuotedBytes {
		text += "..."
	}
	return "'" + text + "'"
}
