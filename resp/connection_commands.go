package resp

import (
	"errors"

	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
)

// redisVersion is what clients are told. From 7.4 on, some expect features that ringlimit does not have.
const redisVersion = "7.2.0"

func connectionCommands() []*command.Command {
	return []*command.Command{
		{
			Name: "hello", Arity: -1, BeforeAuth: true, Vital: true, Run: onConn((*conn).hello), Summary: "Chooses the protocol version.",
			Syntax: "[<protover> [AUTH <username> <password>] [SETNAME <name>]]",
		},
		{
			Name: "auth", Arity: -2, BeforeAuth: true, Vital: true, Run: onConn((*conn).auth),
			Syntax: "[<username>] <password>", Summary: "Authenticates the connection.",
		},
		{Name: "quit", Arity: -1, BeforeAuth: true, Immediate: true, Run: quit, Summary: "Closes the connection."},
		{Name: "ping", Arity: -1, Run: ping, Syntax: "[<message>]", Summary: "Replies PONG, or the message."},
		{Name: "echo", Arity: 2, Run: ping, Syntax: "<message>", Summary: "Replies the message."},
		{
			Name: "select", Arity: 2, Vital: true, Run: selectDatabase, Syntax: "<index>",
			Summary: "Chooses a database, from 0 to 15. The counts of RATELIMIT are the same in all.",
		},
		clientCommand(),
	}
}

//nolint:staticcheck // Redis's words
var (
	errWrongPassword = errors.New("WRONGPASS invalid username-password pair or user is disabled.")
	errNoPassword    = errors.New("ERR AUTH <password> called without any password configured for the default user. " +
		"Are you sure your configuration is correct?")
)

func (c *conn) hello(call *command.Call) error {
	resp3, args := c.resp3, call.Args[1:]
	if len(args) > 0 {
		resp3 = string(args[0]) == "3"
		if !resp3 && string(args[0]) != "2" {
			return errors.New("NOPROTO unsupported protocol version")
		}
		args = args[1:]
	}
	if err := c.helloOptions(args); err != nil {
		return err
	}
	if !c.authenticated() {
		return errors.New("NOAUTH HELLO must be called with the client already authenticated, or with AUTH <username> <password>")
	}
	c.resp3, call.RESP3 = resp3, resp3
	call.Map(7)
	call.Texts("server", "redis", "version", redisVersion, "proto")
	call.Int(c.protocol())
	call.Texts("id")
	call.Int(int64(c.id))
	call.Texts("mode", modeOf(call.DB), "role", "master", "modules")
	call.Array(0)
	return nil
}

func (c *conn) protocol() int64 {
	if c.resp3 {
		return 3
	}
	return 2
}

const (
	optionAuth command.Option = 1 << iota
	optionSetName
)

var helloKeywords = command.Keywords{
	{Name: "auth", Value: "<username> <password>", Option: optionAuth},
	{Name: "setname", Value: "<name>", Option: optionSetName},
}

func (c *conn) helloOptions(args [][]byte) (err error) {
	for o := (command.Options{Args: args}); o.More() && err == nil; {
		keyword := o.Args[0]
		option, _ := o.Next(helloKeywords) // Redis has one error for every fault
		switch {
		case option == optionSetName:
			err = setText(&c.name, o.Value)
		case option == optionAuth && o.More():
			password, _ := o.Another()
			err = c.logIn(o.Value, password)
		default:
			err = errors.New("ERR Syntax error in HELLO option " + command.Quote(keyword))
		}
	}
	return err
}

func (c *conn) auth(call *command.Call) error {
	call.OK()
	switch args := call.Args; {
	case len(args) > 3:
		return command.ErrSyntax
	case len(args) == 3:
		return c.logIn(args[1], args[2])
	case c.server.Users.Anonymous() != nil:
		return errNoPassword
	default:
		return c.logIn([]byte(auth.DefaultName), args[1])
	}
}

// logIn gives the connection and its batch a credential. The connection ends if that leaves the users file.
func (c *conn) logIn(user, password []byte) error {
	credential, ok := c.server.Users.LogIn(string(user), string(password))
	if !ok {
		return errWrongPassword
	}
	c.stopWatching()
	c.credential, c.parser.Limits, c.stopWatching = credential, CommandLimits, credential.OnRemoval(c.socket.abort)
	c.batch.SetSender(c, credential)
	c.server.recognize(c)
	return nil
}

func quit(call *command.Call) error {
	connOf(call).quitting = true
	return command.ReplyOK(call)
}

func ping(call *command.Call) error {
	switch len(call.Args) {
	case 1:
		call.Simple("PONG")
	case 2:
		call.Bulk(call.Args[1])
	default:
		return command.WrongArity("ping")
	}
	return nil
}

func selectDatabase(call *command.Call) error {
	db, ok := command.ParseInt(call.Args[1])
	switch {
	case !ok:
		return command.ErrNotInteger
	case db < 0 || db >= command.Databases:
		return errors.New("ERR DB index is out of range")
	}
	connOf(call).db, call.DB = uint8(db), uint8(db)
	return command.ReplyOK(call)
}
