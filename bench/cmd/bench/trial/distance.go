//go:build linux

package trial

import (
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// Nodes that are apart bind distantHost, and advertise localhost. So their peers dial a relay there, which holds the bytes
// back. Clients and gossip go straight to the node. Not every kernel has netem.
const distantHost = "127.0.0.2"

func placeApart(o *harness.Options) {
	o.Host = distantHost
	o.Args = append(o.Args, "--advertise", "localhost", "--advertise-client", distantHost)
	o.Args = append(o.Args, "--cluster-secret", "for this benchmark only") // without one, peers dial the bind address
}

// relayPeers delays each direction of the links to a node, until the listener is closed.
func relayPeers(n *harness.Node, delay time.Duration) (net.Listener, error) {
	addr := harness.Loopback(n.Port + harness.PeerOffset)
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(addr)
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", net.JoinHostPort(distantHost, port))
			if err != nil {
				_ = near.Close()
				continue
			}
			go copyLate(near, far, delay)
			go copyLate(far, near, delay)
		}
	}()
	return listener, nil
}

func copyLate(to, from net.Conn, delay time.Duration) {
	type parcel struct {
		due  time.Time
		data []byte
	}
	parcels := make(chan parcel, 4096)
	defer close(parcels)
	go func() {
		defer to.Close()
		for p := range parcels {
			sleepUntil(p.due)
			_, _ = to.Write(p.data) // the other direction meets the same error, and ends the link
		}
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		parcels <- parcel{time.Now().Add(delay), append([]byte(nil), buffer[:n]...)}
	}
}

// sleepUntil is finer than time.Sleep, which takes a whole millisecond in an idle process.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(left.Nanoseconds())), nil) // a signal cuts it short
	}
}
