package resp

import (
	"slices"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/values"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// valueCommands are those of Redis's limiter libraries that have no key.
func valueCommands() []command {
	return []command{
		{Spec: spec("time", 1, "", "Replies this node's wall clock."), run: func(c *conn, _ [][]byte) { c.out = values.AppendTime(c.out, time.Now()) }},
		{
			Spec: node.Spec{Name: "script", Arity: -2, Write: true, Syntax: "(LOAD <script> | EXISTS <sha1>... | FLUSH [ASYNC | SYNC] | KILL)",
				Summary: "Keeps the Lua scripts of the whole cluster."},
			run: subcommands(map[string]subcommand{
				"load": {3, loadScript}, "exists": {-3, scriptsExist}, "flush": {-2, flushScripts},
				// A script ends by itself long before anyone could kill it.
				"kill": {2, func(c *conn, _ [][]byte) { c.fail("NOTBUSY No scripts in execution right now.") }},
			}),
		},
	}
}

func loadScript(c *conn, args [][]byte) {
	if id, err := c.server.Node.LoadScript(args[2]); err != nil {
		c.fail(err.Error())
	} else {
		c.bulk(string(id[:]))
	}
}

func scriptsExist(c *conn, args [][]byte) {
	c.array(len(args) - 2)
	for _, sha := range args[2:] {
		if c.server.Node.HasScript(sha) {
			c.integer(1)
		} else {
			c.integer(0)
		}
	}
}

func flushScripts(c *conn, args [][]byte) {
	if !validFlushMode(args[2:]) {
		c.fail("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
		return
	}
	c.server.Node.FlushScripts()
	c.ok()
}

func validFlushMode(args [][]byte) bool {
	return len(args) == 0 || len(args) == 1 && (ringbuf.IsKeyword(args[0], "sync") || ringbuf.IsKeyword(args[0], "async"))
}

// noCaching refuses whatever would let a client cache a value: it would never hear that the value had changed.
const noCaching = "ERR ringlimit sends no invalidations, so its values cannot be cached by a client"

// tracking accepts OPTIN, which some clients send as they connect, and which alone caches nothing.
func tracking(c *conn, args [][]byte) {
	if ringbuf.IsKeyword(args[2], "off") || slices.ContainsFunc(args[3:], func(arg []byte) bool { return ringbuf.IsKeyword(arg, "optin") }) {
		c.ok()
	} else {
		c.fail(noCaching)
	}
}

// caching refuses the read that follows as well, since clients send the two together and may look only at the second reply.
func caching(c *conn, _ [][]byte) {
	c.wantsCache = true
	c.fail(noCaching)
}

// HasCommand returns a test for the names, in any letter case, of the commands that a node answers.
func HasCommand() func(name string) bool {
	table := newCommandTable()
	return func(name string) bool { return table.find([]byte(name)) != nil }
}
