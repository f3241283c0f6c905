package resp

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/ring"
)

func clusterCommands() []*command.Command {
	const anyNode = "Accepted for cluster clients; any node answers any key."
	return []*command.Command{
		{Name: "readonly", Arity: 1, Run: command.ReplyOK, Summary: anyNode},
		{Name: "readwrite", Arity: 1, Run: command.ReplyOK, Summary: anyNode},
		{Name: "asking", Arity: 1, Run: command.ReplyOK, Summary: anyNode},
		{
			Name: "cluster", Arity: -2, Summary: "Tells cluster clients which node has which keys.",
			Syntax: "(SLOTS | SHARDS | NODES | INFO | MYID | KEYSLOT <key>)",
			Subcommands: inClusterMode([]*command.Command{
				{Name: "slots", Arity: 2, Run: onceJoined(clusterSlots)},
				{Name: "shards", Arity: 2, Run: onceJoined(clusterShards)},
				{Name: "nodes", Arity: 2, Run: onceJoined(clusterNodes)},
				{Name: "info", Arity: 2, Run: clusterInfo},
				{Name: "myid", Arity: 2, Run: myID},
				{Name: "keyslot", Arity: 3, Run: keySlot},
			}),
		},
	}
}

// modeOf is what a connection is told that it talks to. Any keys of databases 1 to 15 go together, and a client that
// saw a cluster would refuse to send them so.
func modeOf(db uint8) string {
	if db == 0 {
		return "cluster"
	}
	return "standalone"
}

// inClusterMode gives rows the error of a single Redis, in the databases that act as one.
func inClusterMode(rows []*command.Command) []*command.Command {
	for _, row := range rows {
		run := row.Run
		row.Run = func(call *command.Call) error {
			if call.DB != 0 {
				return errors.New("ERR This instance has cluster support disabled")
			}
			return run(call)
		}
	}
	return rows
}

// onceJoined makes clients ask another node for the map. A starting node's would send them all here, to be answered LOADING.
func onceJoined(run command.Handler) command.Handler {
	return func(call *command.Call) error {
		if connOf(call).server.Node.Cluster.Loading() {
			return errors.New("LOADING this node has yet to join its cluster")
		}
		return run(call)
	}
}

func myID(call *command.Call) error {
	call.Texts(nodeID(connOf(call).server.Node.Cluster.Name))
	return nil
}

func keySlot(call *command.Call) error {
	call.Int(int64(ring.Slot(call.Args[2])))
	return nil
}

// A shard is a node as cluster clients see it: a master with no replicas.
type shard struct {
	id, host string
	port     int
	ranges   [][2]int // first and last slot
}

func newShard(name, addr string) *shard {
	host, port, _ := net.SplitHostPort(addr)
	number, _ := strconv.Atoi(port)
	return &shard{id: nodeID(name), host: host, port: number}
}

// nodeID has the shape of Redis's ids. It lasts as long as the name does.
func nodeID(name string) string {
	sum := sha1.Sum([]byte(name))
	return hex.EncodeToString(sum[:])
}

// shards lists this node first. A partition between owners is shown as this node's, which will
// forward its calls, because a hole in the slots stops clients.
func (s *Server) shards() []*shard {
	cluster := s.Node.Cluster
	view, self := cluster.View(), newShard(cluster.Name, cluster.ClientAddr)
	shards, byPeer := []*shard{self}, map[*replication.Peer]*shard{}
	for _, peer := range view.Peers {
		if view.PhaseOf(peer) >= custody.Active {
			byPeer[peer] = newShard(peer.Name, peer.ClientAddr)
			shards = append(shards, byPeer[peer])
		}
	}
	var previous *shard
	for partition := range ring.Partitions {
		peer, _ := view.Route(partition)
		owner, first := cmp.Or(byPeer[peer], self), ring.FirstSlot(partition)
		if owner != previous {
			owner.ranges, previous = append(owner.ranges, [2]int{first}), owner
		}
		owner.ranges[len(owner.ranges)-1][1] = ring.FirstSlot(partition+1) - 1
	}
	return shards
}

// clusterSlots gives each node three fields, as Redis 6 did; older clients refuse more.
func clusterSlots(call *command.Call) error {
	owners := map[[2]int]*shard{}
	for _, s := range connOf(call).server.shards() {
		for _, r := range s.ranges {
			owners[r] = s
		}
	}
	call.Array(len(owners))
	for _, r := range slices.SortedFunc(maps.Keys(owners), func(a, b [2]int) int { return a[0] - b[0] }) {
		call.Array(3)
		call.Int(int64(r[0]))
		call.Int(int64(r[1]))
		call.Array(3)
		call.Texts(owners[r].host)
		call.Int(int64(owners[r].port))
		call.Texts(owners[r].id)
	}
	return nil
}

func clusterShards(call *command.Call) error {
	shards := connOf(call).server.shards()
	call.Array(len(shards))
	for _, s := range shards {
		call.Map(2)
		call.Texts("slots")
		call.Array(2 * len(s.ranges))
		for _, r := range s.ranges {
			call.Int(int64(r[0]))
			call.Int(int64(r[1]))
		}
		call.Texts("nodes")
		call.Array(1)
		call.Map(7)
		call.Texts("id", s.id, "port")
		call.Int(int64(s.port))
		call.Texts("ip", s.host, "endpoint", s.host, "role", "master", "replication-offset")
		call.Int(0)
		call.Texts("health", "online")
	}
	return nil
}

func clusterNodes(call *command.Call) error {
	var text strings.Builder
	flags := "myself,master"
	for _, s := range connOf(call).server.shards() {
		fmt.Fprintf(&text, "%s %s:%d@%d %s - 0 0 1 connected", s.id, s.host, s.port, s.port+replication.PortOffset, flags)
		for _, r := range s.ranges {
			fmt.Fprintf(&text, " %d-%d", r[0], r[1])
		}
		text.WriteByte('\n')
		flags = "master"
	}
	call.Texts(text.String())
	return nil
}

func clusterInfo(call *command.Call) error {
	nodes := len(connOf(call).server.shards())
	call.Texts(crlfLines("cluster_state:ok", field("cluster_slots_assigned", ring.Slots), field("cluster_slots_ok", ring.Slots),
		"cluster_slots_pfail:0", "cluster_slots_fail:0", field("cluster_known_nodes", nodes), field("cluster_size", nodes),
		"cluster_current_epoch:1", "cluster_my_epoch:1"))
	return nil
}
