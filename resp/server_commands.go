package resp

import (
	"encoding/json"
	"path"
	"slices"
	"strconv"

	"github.com/ringlimit/ringlimit/node"
)

func serverCommands() []command {
	flush := func(name string) command {
		return command{run: adminOnly(flushAll), Spec: node.Spec{
			Name: name, Arity: -1, Write: true, Syntax: "[ASYNC | SYNC]", Summary: "Forgets every count of the whole cluster. Rules stay.",
		}}
	}
	return []command{
		flush("flushall"), flush("flushdb"),
		{Spec: spec("info", -1, "[<section>...]", "Describes this node."), run: info},
		{Spec: spec("command", -1, "[<subcommand> [<arg>...]]", "Describes the commands."), run: describeCommands},
		{Spec: spec("config", -2, "GET <pattern>...", "Shows the settings that Redis tools ask for."),
			run: subcommands(map[string]subcommand{"get": {-3, configGet}})},
		{Spec: spec("dbsize", 1, "", "Counts the keys that this node decides for."),
			run: func(c *conn, _ [][]byte) { c.integer(c.server.Node.Cluster.Status().Keys) }},
		{Spec: spec("ratelimit.status", 1, "", "Describes every node, as JSON."), run: clusterStatus},
		{Spec: spec("ratelimit.top", -1, topSyntax, "Lists who was denied most in the last minute, in the whole cluster."), run: top},
	}
}

func flushAll(c *conn, args [][]byte) {
	if !validFlushMode(args[1:]) {
		c.fail("ERR syntax error")
		return
	}
	if err := c.server.Node.FlushAll(); err != nil {
		c.server.Log.Warn("a client's flush did not finish", "client", c.addr(), "error", err)
		c.fail(err.Error())
		return
	}
	c.server.Log.Warn("a client flushed every count", "client", c.addr())
	c.ok()
}

func configGet(c *conn, args [][]byte) {
	settings := [][2]string{
		{"appendonly", "no"}, {"databases", "1"}, {"save", ""},
		{"maxclients", strconv.Itoa(c.server.MaxClients)},
		{"maxmemory", strconv.FormatInt(c.server.Node.Config.MaxMemory, 10)},
		{"maxmemory-policy", evictionPolicy},
	}
	settings = slices.DeleteFunc(settings, func(setting [2]string) bool {
		return !slices.ContainsFunc(args[2:], func(pattern []byte) bool {
			matched, _ := path.Match(string(lower(nil, pattern)), setting[0])
			return matched
		})
	})
	c.pairs(len(settings))
	for _, setting := range settings {
		c.bulk(setting[:]...)
	}
}

func clusterStatus(c *conn, _ [][]byte) {
	text, err := json.Marshal(c.server.Node.ClusterStatus())
	if err != nil {
		c.fail("ERR " + err.Error())
		return
	}
	c.bulk(string(text))
}
