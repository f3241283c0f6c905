package harness

import (
	"net"
	"slices"
	"sync/atomic"
	"time"
)

// A Relay stands for a long path, as not every kernel has netem. It holds bytes back for Delay in each direction,
// and drops them while it is Cut.
type Relay struct {
	Delay time.Duration
	Cut   atomic.Bool
}

// Listen carries the connections that come to one address to another, until the listener is closed.
func (r *Relay) Listen(addr, target string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			go r.carry(near, far)
			go r.carry(far, near)
		}
	}()
	return listener, nil
}

func (r *Relay) carry(from, to net.Conn) {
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
		if !r.Cut.Load() {
			parcels <- parcel{time.Now().Add(r.Delay), slices.Clone(buffer[:n])}
		}
	}
}
