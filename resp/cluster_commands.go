package resp

import (
	"cmp"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/ring"
)

const partitionSlots = ring.Slots / ring.Partitions

func clusterCommands() []command {
	const anyNode = "Accepted for cluster clients; any node answers any key."
	return []command{
		{Spec: spec("readonly", 1, "", anyNode), run: replyOK},
		{Spec: spec("readwrite", 1, "", anyNode), run: replyOK},
		{Spec: spec("asking", 1, "", anyNode), run: replyOK},
		{Spec: spec("cluster", -2, "(SLOTS | SHARDS | NODES | INFO | MYID | KEYSLOT <key>)", "Tells cluster clients which node has which keys."),
			run: subcommands(map[string]subcommand{
				"slots": {2, onceJoined(clusterSlots)}, "shards": {2, onceJoined(clusterShards)}, "nodes": {2, onceJoined(clusterNodes)},
				"info":    {2, clusterInfo},
				"myid":    {2, func(c *conn, _ [][]byte) { c.bulk(nodeID(c.server.Node.Cluster.Name)) }},
				"keyslot": {3, func(c *conn, args [][]byte) { c.integer(ring.Slot(args[2])) }},
			})},
	}
}

// onceJoined makes clients ask another node for the map. A starting node's would send them all here, to be answered LOADING.
func onceJoined(run handler) handler {
	return func(c *conn, args [][]byte) {
		if c.server.Node.Loading() {
			c.fail("LOADING this node has yet to join its cluster")
		} else {
			run(c, args)
		}
	}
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
		owner, first := cmp.Or(byPeer[peer], self), partition*partitionSlots
		if owner != previous {
			owner.ranges, previous = append(owner.ranges, [2]int{first}), owner
		}
		owner.ranges[len(owner.ranges)-1][1] = first + partitionSlots - 1
	}
	return shards
}

// clusterSlots gives each node three fields, as Redis 6 did; older clients refuse more.
func clusterSlots(c *conn, _ [][]byte) {
	owners := map[[2]int]*shard{}
	for _, s := range c.server.shards() {
		for _, r := range s.ranges {
			owners[r] = s
		}
	}
	c.array(len(owners))
	for _, r := range slices.SortedFunc(maps.Keys(owners), func(a, b [2]int) int { return a[0] - b[0] }) {
		c.array(3)
		c.integer(r[0])
		c.integer(r[1])
		c.array(3)
		c.bulk(owners[r].host)
		c.integer(owners[r].port)
		c.bulk(owners[r].id)
	}
}

func clusterShards(c *conn, _ [][]byte) {
	shards := c.server.shards()
	c.array(len(shards))
	for _, s := range shards {
		c.pairs(2)
		c.bulk("slots")
		c.array(2 * len(s.ranges))
		for _, r := range s.ranges {
			c.integer(r[0])
			c.integer(r[1])
		}
		c.bulk("nodes")
		c.array(1)
		c.pairs(7)
		c.bulk("id", s.id, "port")
		c.integer(s.port)
		c.bulk("ip", s.host, "endpoint", s.host, "role", "master", "replication-offset")
		c.integer(0)
		c.bulk("health", "online")
	}
}

func clusterNodes(c *conn, _ [][]byte) {
	var text strings.Builder
	flags := "myself,master"
	for _, s := range c.server.shards() {
		fmt.Fprintf(&text, "%s %s:%d@%d %s - 0 0 1 connected", s.id, s.host, s.port, s.port+replication.PortOffset, flags)
		for _, r := range s.ranges {
			fmt.Fprintf(&text, " %d-%d", r[0], r[1])
		}
		text.WriteByte('\n')
		flags = "master"
	}
	c.bulk(text.String())
}

func clusterInfo(c *conn, _ [][]byte) {
	nodes := len(c.server.shards())
	c.bulk(crlfLines("cluster_state:ok", field("cluster_slots_assigned", ring.Slots), field("cluster_slots_ok", ring.Slots),
		"cluster_slots_pfail:0", "cluster_slots_fail:0", field("cluster_known_nodes", nodes), field("cluster_size", nodes),
		"cluster_current_epoch:1", "cluster_my_epoch:1"))
}
