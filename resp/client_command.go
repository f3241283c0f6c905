package resp

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringlimit/ringlimit/node/command"
)

const maxClientNameBytes = 256

func clientCommand() *command.Command {
	return &command.Command{
		Name: "client", Arity: -2, Syntax: "<subcommand> [<arg>...]", Summary: "Names and describes the connection.",
		Subcommands: []*command.Command{
			{Name: "id", Arity: 2, Run: clientID},
			{Name: "info", Arity: 2, Run: onConn((*conn).describe)},
			{Name: "getname", Arity: 2, Run: getName},
			{Name: "setname", Arity: 3, Run: setName},
			{Name: "setinfo", Arity: 4, Run: setInfo},
			{Name: "tracking", Arity: -3, Run: tracking},
			{Name: "caching", Arity: 3, Run: caching},
			// Clients send these as they connect, and give up on an error. Nothing here needs them.
			{Name: "no-evict", Arity: 3, Run: command.ReplyOK},
			{Name: "no-touch", Arity: 3, Run: command.ReplyOK},
			{Name: "capa", Arity: -3, Run: command.ReplyOK},
		},
	}
}

func clientID(call *command.Call) error {
	call.Int(int64(connOf(call).id))
	return nil
}

func (c *conn) describe(call *command.Call) error {
	call.Texts(fmt.Sprintf("id=%d addr=%s laddr=%s name=%s db=%d user=%s resp=%d lib-name=%s lib-ver=%s\n",
		c.id, c.Addr(), c.socket.LocalAddr(), c.name, c.db, c.credential.Name, c.protocol(), c.library[0], c.library[1]))
	return nil
}

func getName(call *command.Call) error {
	if name := connOf(call).name; name == "" {
		call.Null()
	} else {
		call.Texts(name)
	}
	return nil
}

func setName(call *command.Call) error {
	call.OK()
	return setText(&connOf(call).name, call.Args[2])
}

func setInfo(call *command.Call) error {
	i := slices.IndexFunc([]string{"lib-name", "lib-ver"}, func(name string) bool { return command.Is(call.Args[2], name) })
	if i < 0 {
		return errors.New("ERR Unrecognized option " + command.Quote(call.Args[2]))
	}
	call.OK()
	return setText(&connOf(call).library[i], call.Args[3])
}

//nolint:staticcheck // Redis's words
var errClientName = fmt.Errorf("ERR Client names cannot contain spaces, newlines or special characters, or be over %d bytes.",
	maxClientNameBytes)

// setText stores a word that CLIENT INFO will repeat.
func setText(field *string, text []byte) error {
	if len(text) > maxClientNameBytes || slices.ContainsFunc(text, func(b byte) bool { return b <= ' ' || b > '~' }) {
		return errClientName
	}
	*field = string(text)
	return nil
}

// errNoCaching refuses whatever would let a client cache a value: it would never hear that the value had changed.
var errNoCaching = errors.New("ERR ringlimit sends no invalidations, so its values cannot be cached by a client")

// tracking accepts OPTIN, which some clients send as they connect, and which alone caches nothing.
func tracking(call *command.Call) error {
	optIn := slices.ContainsFunc(call.Args[3:], func(arg []byte) bool { return command.Is(arg, "optin") })
	if !optIn && !command.Is(call.Args[2], "off") {
		return errNoCaching
	}
	return command.ReplyOK(call)
}

// caching refuses the read that follows as well, since clients send the two together and may look only at the second reply.
func caching(call *command.Call) error {
	connOf(call).wantsCache = true
	return errNoCaching
}
