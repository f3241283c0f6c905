// Package command runs RATELIMIT.RULE and RATELIMIT.GROUP on a node's rule store.
// Replies are the same in RESP2 and RESP3. A command may wait for a disk, a database or peers.
package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/store"
)

// ErrNeedsAdmin is the whole reply to a connection that may not change what other applications get.
var ErrNeedsAdmin = errors.New("NOPERM this command needs the admin password: AUTH admin <password>")

// A Handler is safe for concurrent use.
type Handler struct {
	ctx     context.Context // ends when the node stops
	store   *store.Store
	log     *slog.Logger
	uploads uploads
}

// New returns a Handler for a store.
func New(ctx context.Context, s *store.Store, log *slog.Logger) *Handler {
	return &Handler{ctx: ctx, store: s, log: log, uploads: uploads{byID: map[string]*upload{}}}
}

// A Call is one command from one connection.
type Call struct {
	Args   [][]byte // after the command's name; not kept
	Admin  bool     // the connection may change rules
	Client string   // its address, for the log
}

// A request is a Call whose subcommand is known.
type request struct {
	*Handler
	args   []string // after the subcommand
	client string
}

// errUsage stands for a subcommand's usage line.
var errUsage = errors.New("wrong arguments")

type subcommand struct {
	usage            string // starts with the name
	minArgs, maxArgs int    // maxArgs is -1 for any number
	writes           bool
	run              func(r *request, out []byte) ([]byte, error)
}

var ruleSubcommands = []subcommand{
	{"SET [USER u | GROUP g] [SERVICE s] (LIMIT <n> <window>... | UNLIMITED) [SHADOW | FOR <duration>]", 1, -1, true, (*request).setRule},
	{"DEL [USER u | GROUP g] [SERVICE s] [SHADOW | OVERRIDE]", 0, -1, true, (*request).deleteRule},
	{"LIST", 0, 0, false, (*request).listRules},
	{"EXPLAIN <user> <service> [GROUP g]", 2, 4, false, (*request).explain},
	{"EXPORT", 0, 0, false, (*request).export},
	{"UPLOAD <id> <offset> <bytes>", 3, 3, true, (*request).upload},
	{"APPLY <id> <size> [DRYRUN]", 2, 3, true, (*request).apply},
}

var groupSubcommands = []subcommand{
	{"ADD <group> <user>...", 2, -1, true, (*request).addMembers},
	{"REM <group> <user>...", 2, -1, true, (*request).removeMembers},
	{"LIST [group]", 0, 1, false, (*request).listGroups},
}

// Rule appends the reply to RATELIMIT.RULE.
func (h *Handler) Rule(out []byte, c Call) []byte {
	return h.dispatch(out, c, "RATELIMIT.RULE", ruleSubcommands)
}

// Group appends the reply to RATELIMIT.GROUP.
func (h *Handler) Group(out []byte, c Call) []byte {
	return h.dispatch(out, c, "RATELIMIT.GROUP", groupSubcommands)
}

func (h *Handler) dispatch(out []byte, c Call, command string, known []subcommand) []byte {
	if len(c.Args) == 0 {
		return redcon.AppendError(out, fmt.Sprintf("ERR wrong number of arguments for '%s' command", strings.ToLower(command)))
	}
	var usages []string
	for _, sub := range known {
		if name, _, _ := strings.Cut(sub.usage, " "); strings.EqualFold(name, string(c.Args[0])) {
			reply, err := h.run(out, c, sub)
			if err != nil {
				return redcon.AppendError(out, errorReply(err, command+" "+sub.usage))
			}
			return reply
		}
		usages = append(usages, command+" "+sub.usage)
	}
	if strings.EqualFold(string(c.Args[0]), "help") {
		return appendStrings(out, usages)
	}
	return redcon.AppendError(out, fmt.Sprintf("ERR unknown subcommand %.40q. Try %s HELP.", c.Args[0], command))
}

func (h *Handler) run(out []byte, c Call, sub subcommand) ([]byte, error) {
	args := c.Args[1:]
	switch {
	case sub.writes && !c.Admin:
		return nil, ErrNeedsAdmin
	case len(args) < sub.minArgs || sub.maxArgs >= 0 && len(args) > sub.maxArgs:
		return nil, errUsage
	case !h.store.Health().Loaded:
		return nil, store.ErrLoading
	}
	r := &request{Handler: h, client: c.Client, args: make([]string, len(args))}
	for i, arg := range args {
		r.args[i] = string(arg)
	}
	return sub.run(r, out)
}

func errorReply(err error, usage string) string {
	switch {
	case errors.Is(err, ErrNeedsAdmin):
		return err.Error()
	case errors.Is(err, store.ErrLoading):
		return "LOADING " + err.Error()
	case errors.Is(err, errUsage):
		return fmt.Sprintf("ERR %v; write %s", err, usage)
	}
	return "ERR " + err.Error()
}

func appendStrings(out []byte, items []string) []byte {
	out = redcon.AppendArray(out, len(items))
	for _, item := range items {
		out = appendText(out, []byte(item))
	}
	return out
}

// appendText appends a bulk string to a reply that may be very large.
func appendText(out, text []byte) []byte {
	const framingBytes = 32
	out = fmt.Appendf(rules.Grow(out, len(text)+framingBytes), "$%d\r\n", len(text))
	return append(rules.Append(out, text), "\r\n"...)
}
