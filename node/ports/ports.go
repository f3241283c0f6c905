// Package ports knows which ports a node uses beside the one that it is given.
package ports

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"

	"github.com/ringlimit/ringlimit/replication"
	"github.com/ringlimit/ringlimit/ring/gossip"
)

// HTTPOffset is added to a node's port to give its default HTTP port, the highest that it uses.
const HTTPOffset = 3000

// Free picks a port whose companions are free too, from below the range of outgoing connections.
func Free(bind netip.Addr) (port int) {
	taken := func(offset int) bool {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(bind, uint16(port+offset)).String())
		return err != nil || listener.Close() != nil
	}
	for range 100 {
		port = 10_000 + rand.IntN(19_000)
		if !slices.ContainsFunc([]int{0, gossip.PortOffset, replication.PortOffset, HTTPOffset}, taken) {
			break
		}
	}
	return port
}
