package harness

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// A node's other ports, as offsets from its client port.
const (
	GossipOffset = 1000
	PeerOffset   = 2000
	HTTPOffset   = 3000
)

// Client ports come from the first quarter of each block, so no two nodes' sets overlap.
// All lie below 32768, where the kernel starts to pick ports for outgoing connections.
const (
	firstPort  = 12000
	blockPorts = 4000
	blocks     = 5
)

// A UDP socket on the client port, which no server uses, reserves the set against other
// processes that use this package, even while its node is down.
var reservations struct {
	sync.Mutex // guards sockets
	sockets    []net.PacketConn
}

// FreePort returns a loopback TCP port that is free, as are the three at a node's offsets from it.
// They stay reserved until this process exits.
func FreePort() (int, error) {
	reservations.Lock()
	defer reservations.Unlock()
	for range 1000 {
		port := firstPort + blockPorts*rand.IntN(blocks) + rand.IntN(GossipOffset)
		socket, err := net.ListenPacket("udp", Loopback(port))
		if err != nil {
			continue
		}
		reservations.sockets = append(reservations.sockets, socket)
		if setIsFree(port) {
			return port, nil
		}
	}
	return 0, errors.New("no free port on 127.0.0.1")
}

func setIsFree(port int) bool {
	for _, offset := range []int{0, GossipOffset, PeerOffset, HTTPOffset} {
		listener, err := net.Listen("tcp", Loopback(port+offset))
		if err != nil {
			return false
		}
		listener.Close()
	}
	return true
}

// Loopback returns "127.0.0.1:port".
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
