package resp

import (
	"fmt"
	"slices"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// redisVersion is what clients are told. From 7.4 on, some expect features that ringlimit does not have.
const redisVersion = "7.2.0"

const (
	defaultUser        = "default"
	maxClientNameBytes = 256
)

func connectionCommands() []command {
	return []command{
		{Spec: spec("hello", -1, "[<protover> [AUTH <username> <password>] [SETNAME <name>]]", "Chooses the protocol version."), run: hello, beforeAuth: true},
		{Spec: spec("auth", -2, "[<username>] <password>", "Authenticates the connection."), run: auth, beforeAuth: true},
		{Spec: spec("quit", -1, "", "Closes the connection."), run: quit, beforeAuth: true, immediate: true},
		{Spec: spec("ping", -1, "[<message>]", "Replies PONG, or the message."), run: ping},
		{Spec: spec("echo", 2, "<message>", "Replies the message."), run: echo},
		{Spec: spec("select", 2, "<index>", "Accepts database 0, the only one."), run: selectDatabase},
		{Spec: spec("client", -2, "<subcommand> [<arg>...]", "Names and describes the connection."), run: subcommands(map[string]subcommand{
			"id":       {2, func(c *conn, _ [][]byte) { c.integer(int(c.id)) }},
			"info":     {2, clientInfo},
			"getname":  {2, getName},
			"setname":  {3, func(c *conn, args [][]byte) { c.okIf(c.setText(&c.name, args[2])) }},
			"setinfo":  {4, setInfo},
			"tracking": {-3, tracking}, "caching": {3, caching},
			// Clients send these as they connect, and give up on an error. Nothing here needs them.
			"no-evict": {3, replyOK}, "no-touch": {3, replyOK}, "capa": {-3, replyOK},
		})},
	}
}

// okIf replies OK unless the step that it follows has replied an error.
func (c *conn) okIf(done bool) {
	if done {
		c.ok()
	}
}

func hello(c *conn, args [][]byte) {
	resp3 := c.resp3
	if len(args) > 1 {
		if resp3 = string(args[1]) == "3"; !resp3 && string(args[1]) != "2" {
			c.fail("NOPROTO unsupported protocol version")
			return
		}
	}
	if !c.helloOptions(args[min(len(args), 2):]) {
		return
	}
	if !c.authenticated {
		c.fail("NOAUTH HELLO must be called with the client already authenticated, or with AUTH <username> <password>")
		return
	}
	c.resp3 = resp3
	c.batch.SetRESP3(resp3)
	c.pairs(7)
	c.bulk("server", "redis", "version", redisVersion, "proto")
	c.integer(c.protocol())
	c.bulk("id")
	c.integer(int(c.id))
	c.bulk("mode", "cluster", "role", "master", "modules")
	c.array(0)
}

func (c *conn) protocol() int {
	if c.resp3 {
		return 3
	}
	return 2
}

func (c *conn) helloOptions(options [][]byte) (ok bool) {
	for ok = true; ok && len(options) > 0; {
		switch {
		case len(options) >= 3 && ringbuf.IsKeyword(options[0], "auth"):
			ok, options = c.logIn(options[1], options[2]), options[3:]
		case len(options) >= 2 && ringbuf.IsKeyword(options[0], "setname"):
			ok, options = c.setText(&c.name, options[1]), options[2:]
		default:
			c.fail("ERR Syntax error in HELLO option " + node.Quote(options[0]))
			return false
		}
	}
	return ok
}

func auth(c *conn, args [][]byte) {
	switch {
	case len(args) > 3:
		c.fail("ERR syntax error")
	case len(args) == 3:
		c.okIf(c.logIn(args[1], args[2]))
	case len(c.server.Passwords) == 0:
		c.fail("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	default:
		c.okIf(c.logIn([]byte(defaultUser), args[1]))
	}
}

func (c *conn) logIn(user, password []byte) bool {
	admin := string(user) == adminUser && c.server.AdminPasswords.Match(password)
	if passwords := c.server.Passwords; !admin && (string(user) != defaultUser || len(passwords) > 0 && !passwords.Match(password)) {
		c.fail("WRONGPASS invalid username-password pair or user is disabled.")
		return false
	}
	c.admin = admin
	c.setAuthenticated(true)
	return true
}

func quit(c *conn, _ [][]byte) {
	c.ok()
	c.quitting = true
}

func ping(c *conn, args [][]byte) {
	switch len(args) {
	case 1:
		c.simple("PONG")
	case 2:
		echo(c, args)
	default:
		c.fail(wrongArity("ping"))
	}
}

func echo(c *conn, args [][]byte) { c.out = redcon.AppendBulk(c.out, args[1]) }

func selectDatabase(c *conn, args [][]byte) {
	if string(args[1]) != "0" {
		c.fail("ERR DB index is out of range: ringlimit has only database 0")
		return
	}
	c.ok()
}

// setText stores a word that CLIENT INFO will repeat.
func (c *conn) setText(field *string, text []byte) bool {
	if len(text) > maxClientNameBytes || slices.ContainsFunc(text, func(b byte) bool { return b <= ' ' || b > '~' }) {
		c.fail(fmt.Sprintf("ERR Client names cannot contain spaces, newlines or special characters, or be over %d bytes.", maxClientNameBytes))
		return false
	}
	*field = string(text)
	return true
}

func getName(c *conn, _ [][]byte) {
	if c.name == "" {
		c.null()
	} else {
		c.bulk(c.name)
	}
}

func setInfo(c *conn, args [][]byte) {
	i := slices.Index([]string{"lib-name", "lib-ver"}, string(lower(nil, args[2])))
	if i < 0 {
		c.fail("ERR Unrecognized option " + node.Quote(args[2]))
		return
	}
	c.okIf(c.setText(&c.library[i], args[3]))
}

func clientInfo(c *conn, _ [][]byte) {
	user := defaultUser
	if c.admin {
		user = adminUser
	}
	c.bulk(fmt.Sprintf("id=%d addr=%s laddr=%s name=%s db=0 user=%s resp=%d lib-name=%s lib-ver=%s\n",
		c.id, c.addr(), c.socket.LocalAddr(), c.name, user, c.protocol(), c.library[0], c.library[1]))
}
