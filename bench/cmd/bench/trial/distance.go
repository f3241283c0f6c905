//go:build linux

package trial

import (
	"net"
	"strconv"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// Nodes that are apart bind distantHost, and advertise localhost. So their peers dial a relay there, which holds the bytes
// back. Clients and gossip go straight to the node.
const distantHost = "127.0.0.2"

func placeApart(o *harness.Options) {
	o.Host = distantHost
	o.Args = append(o.Args, "--advertise", "localhost", "--advertise-client", distantHost)
	o.Args = append(o.Args, "--cluster-secret", "for this benchmark only") // without one, peers dial the bind address
}

// relayPeers delays each direction of the links to a node, until the listener is closed.
func relayPeers(n *harness.Node, delay time.Duration) (net.Listener, error) {
	port, relay := n.Port+harness.PeerOffset, &harness.Relay{Delay: delay}
	return relay.Listen(harness.Loopback(port), net.JoinHostPort(distantHost, strconv.Itoa(port)))
}
