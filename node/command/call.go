package command

import (
	"cmp"
	"log/slog"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/budget"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// An Env is what the calls of one batch share. It is for one goroutine at a time.
type Env struct {
	Reply
	Commands *Table
	Table    *ringbuf.Table
	Clock    *clock.Clock
	Limiter  Limiter
	Denials  *tally.ValueRecorder
	Node     Node
	DB       uint8 // the database of values' keys

	// Postpone, if set, asks for room for a long reply before a call changes anything. If it reports true, the handler
	// must return at once with no reply, and will be called again.
	Postpone func(c *Call, replyBytes int) bool

	// LateMs is how long ago the calls may have been sent, if a client may have given up on them since; otherwise 0.
	LateMs int64

	// Client is set while a client's command without keys runs.
	Client Client
	// Sender is set in a client's batch, and not in that of calls which a peer has forwarded.
	Sender Sender
	// Credential is whose calls these are. It is nil for the node's own.
	Credential *auth.Credential
	// Shard is locked while a keyed command runs.
	Shard *ringbuf.Shard
	// ScriptWork is what scripts have done since Shard was locked.
	ScriptWork ScriptWork
	// Collection is for the command that is running to open.
	Collection value.Collection
}

// Asker names the credential and the client in the log of a change.
func (e *Env) Asker() slog.Attr {
	from := cmp.Or[Sender](e.Client, e.Sender)
	return slog.Group("", "credential", e.Credential.String(), "client", from.Addr())
}

// A Client is the connection that sent a command.
type Client interface {
	Addr() string
	// Account pays for the work behind a long reply, and sends that in pieces.
	Account() *budget.Account
}

// A Node runs keyed commands for one that holds no lock.
type Node interface {
	// DoEach runs a command of one slot with each list of words, wherever that slot is, and returns the replies in RESP2.
	DoEach(db uint8, row *Command, calls [][][]byte) [][]byte
}

// A Limiter is the part of a batch that holds its calls of RATELIMIT and its kin. Their handlers know its type.
type Limiter interface {
	// Reset forgets the calls.
	Reset()
}

// A Call is one command on its way to a reply. It can be used again.
type Call struct {
	*Env
	Command *Command
	Args    [][]byte // with the name; the caller's, so copy what must outlast the call
	// Run is the command's, unless its Parse has chosen another.
	Run Handler

	Slot    int
	Index   int  // of what the Limiter has read from it; -1 if nothing
	Once    bool // it must not run twice
	NoMoved bool // it is forwarded even where clients are redirected
	// Roams is set by Parse for a call that concerns a whole database. It runs as one without keys does, unless it is in a
	// script or a transaction of a database that lies in one slot.
	Roams    bool
	InScript bool
	HasKey   bool
	Key      ringbuf.Key // the first, if HasKey
}

// Start makes c a call whose arity has been checked, and finds its slot if it has one.
func (c *Call) Start(env *Env, command *Command, args [][]byte) error {
	c.Env, c.Command, c.Args, c.Run = env, command, args, command.Run
	c.Slot, c.Index, c.NoMoved, c.Roams, c.HasKey = 0, -1, false, false, false
	c.Once = command.Frees != nil && command.Frees(args)
	if err := command.Permit(env.Credential, args); err != nil {
		return err
	}
	switch {
	case command.Parse != nil:
		return command.Parse(c)
	case command.Keys.First > 0:
		return c.Locate(command.Keys)
	case command.Subcommands != nil && len(args) > 1:
		c.Run = runSubcommand
	}
	return nil
}

// Locate gives the call the first of some keys, and their slot.
func (c *Call) Locate(keys KeyRange) error {
	first, last := c.Args[keys.First], keys.Last
	c.Slot, c.HasKey, c.NoMoved = c.SlotOf(first), true, c.DB != 0
	c.SetKey(&c.Key, first)
	if last < 0 {
		last += len(c.Args)
	}
	for i := keys.First + keys.Step; i <= last; i += keys.Step {
		if c.SlotOf(c.Args[i]) != c.Slot {
			return ErrCrossSlot
		}
	}
	return nil
}

// Execute appends the reply. If the handler fails, its error takes the place of what it had appended.
func (c *Call) Execute() {
	start := len(c.Out)
	if err := c.Run(c); err != nil {
		c.Out = c.Out[:min(start, len(c.Out))]
		c.Error(err)
	}
}

// ScriptWork is an amount of what a script's meter counts.
type ScriptWork struct {
	Steps int // beside those that items have earned
	Items int // of the lists that commands have returned
}
