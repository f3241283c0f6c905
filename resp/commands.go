package resp

import (
	"maps"
	"slices"
	"strings"

	"github.com/ringlimit/ringlimit/node"
)

// A command is a row of the one table behind dispatch, arity errors and COMMAND.
type command struct {
	node.Spec
	keyed      *node.Command // for a command that runs on its key's owner
	run        handler       // for any other
	beforeAuth bool
	immediate  bool // it runs at once inside MULTI
}

// A handler gets the command's words, name first, and appends one reply.
type handler func(c *conn, args [][]byte)

type commandTable map[string]*command

// maxNameBytes is more than any command's name has.
const maxNameBytes = 32

func newCommandTable() commandTable {
	table := commandTable{}
	for _, keyed := range node.Commands {
		table[keyed.Name] = &command{Spec: keyed.Spec, keyed: keyed}
	}
	for _, cmd := range slices.Concat(connectionCommands(), transactionCommands(), serverCommands(), ruleCommands(), valueCommands(), clusterCommands()) {
		table[cmd.Name] = &cmd
	}
	return table
}

func (t commandTable) find(name []byte) *command {
	var room [maxNameBytes]byte
	return t[string(lower(room[:0], name))]
}

func (t commandTable) sorted() []*command {
	return slices.SortedFunc(maps.Values(t), func(a, b *command) int { return strings.Compare(a.Name, b.Name) })
}

// lower appends word in lower case, cut short if it is too long to be a name.
func lower(dst, word []byte) []byte {
	for _, c := range word[:min(len(word), maxNameBytes)] {
		if c-'A' < 26 {
			c |= 0x20
		}
		dst = append(dst, c)
	}
	return dst
}

func spec(name string, arity int, syntax, summary string) node.Spec {
	return node.Spec{Name: name, Arity: arity, Syntax: syntax, Summary: summary}
}

// A subcommand's arity counts the command's name too.
type subcommand struct {
	arity int
	run   handler
}

// subcommands makes the handler of a command whose second word chooses what it does.
func subcommands(table map[string]subcommand) handler {
	return func(c *conn, args [][]byte) {
		parent, name := string(lower(nil, args[0])), string(lower(nil, args[1]))
		switch sub, ok := table[name]; {
		case !ok:
			known := strings.ToUpper(strings.Join(slices.Sorted(maps.Keys(table)), ", "))
			c.fail("ERR unknown subcommand " + node.Quote(args[1]) + ". " + strings.ToUpper(parent) + " has " + known + ".")
		case !(&node.Spec{Arity: sub.arity}).Accepts(len(args)):
			c.fail(wrongArity(parent + "|" + name))
		default:
			sub.run(c, args)
		}
	}
}

func replyOK(c *conn, _ [][]byte) { c.ok() }
