package resp

import (
	"strconv"

	"github.com/ringlimit/ringlimit/node/command"
)

// Any node answers any key, so as a Sentinel each names itself as the master, and the other nodes as its fellow Sentinels.
// A client that loses its node asks the next one, and has then failed over. There is no failover to announce.

// masterNames are those that SENTINEL MASTERS lists, which is how redis-py looks. The other subcommands take any name.
var masterNames = []string{"ringlimit", "mymaster"}

func sentinelCommands() []*command.Command {
	return []*command.Command{{
		Name: "sentinel", Arity: -2, Summary: "Tells Sentinel clients of a live node.",
		Syntax: "(GET-MASTER-ADDR-BY-NAME <name> | MASTER <name> | MASTERS | SENTINELS <name> | REPLICAS <name>)",
		Subcommands: []*command.Command{
			{Name: "get-master-addr-by-name", Arity: 3, Run: onceJoined(masterAddress)},
			{Name: "master", Arity: 3, Run: onceJoined(oneMaster)},
			{Name: "masters", Arity: 2, Run: onceJoined(allMasters)},
			{Name: "sentinels", Arity: 3, Run: otherSentinels},
			{Name: "replicas", Arity: 3, Run: replyNone},
			{Name: "slaves", Arity: 3, Run: replyNone},
		},
	}}
}

func masterAddress(call *command.Call) error {
	self := connOf(call).server.shards()[0]
	call.Array(2)
	call.Texts(self.host, strconv.Itoa(self.port))
	return nil
}

func oneMaster(call *command.Call) error {
	replyMaster(call, string(call.Args[2]))
	return nil
}

func allMasters(call *command.Call) error {
	call.Array(len(masterNames))
	for _, name := range masterNames {
		replyMaster(call, name)
	}
	return nil
}

func replyMaster(call *command.Call, name string) {
	nodes := connOf(call).server.shards()
	replyInstance(call, nodes[0], "name", name, "flags", "master", "role-reported", "master",
		"num-slaves", "0", "num-other-sentinels", strconv.Itoa(len(nodes)-1), "quorum", "1")
}

func otherSentinels(call *command.Call) error {
	others := connOf(call).server.shards()[1:]
	call.Array(len(others))
	for _, other := range others {
		replyInstance(call, other, "name", other.id, "flags", "sentinel")
	}
	return nil
}

// replyInstance describes a node by some names and values, and its address.
func replyInstance(call *command.Call, node *shard, fields ...string) {
	fields = append(fields, "ip", node.host, "port", strconv.Itoa(node.port), "runid", node.id)
	call.Map(len(fields) / 2)
	call.Texts(fields...)
}
