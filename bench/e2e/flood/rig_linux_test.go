package flood

import (
	"flag"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var scale = flag.Float64("scale", 0.1, "size of the floods; from 1 on, nodes have their default budget")

const (
	mib = 1 << 20
	// fullCapBytes goes with the default budget.
	fullCapBytes = 400 * mib
	// spareFiles are left to the test and the node themselves.
	spareFiles = 1000
)

// scaled is a number of connections, as far as the limit on open files allows.
func scaled(t *testing.T, n int) int {
	var files syscall.Rlimit
	harness.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	return max(1, min(int(float64(n)**scale), int(files.Cur)-spareFiles))
}

// A rig is capped nodes, of which the first is flooded, and a small client that must not notice.
type rig struct {
	*harness.Node
	t        *testing.T
	nodes    []*harness.Node
	capBytes int64
	smallErr chan error
	stop     chan struct{}
}

func start(t *testing.T, nodes int, o harness.Options) *rig {
	capBytes := int64(fullCapBytes)
	if *scale < 1 {
		capBytes, o.Args = 110*mib, append(o.Args, "--maxmemory-clients", "16mb")
	}
	r := startCapped(t, nodes, o, capBytes)
	go func() { r.smallErr <- r.beSmall() }()
	return r
}

// startCapped leaves the small client out.
func startCapped(t *testing.T, nodes int, o harness.Options, capBytes int64) *rig {
	r := &rig{t: t, capBytes: capBytes, smallErr: make(chan error, 1), stop: make(chan struct{})}
	r.nodes = harness.ClusterFor(t, nodes, o).Nodes
	r.Node = r.nodes[0]
	for _, n := range r.nodes {
		harness.Check(t, n.CapGrowth(r.capBytes))
	}
	return r
}

// beSmall calls on one connection until the test is over.
func (r *rig) beSmall() error {
	client := r.Client()
	defer client.Close()
	conn := client.Conn()
	for tick := time.Tick(10 * time.Millisecond); ; {
		if err := conn.Do(r.t.Context(), "RATELIMIT", "small", "search").Err(); err != nil {
			return err
		}
		select {
		case <-r.stop:
			return nil
		case <-tick:
		}
	}
}

// finish checks that the small client was served throughout, and that no node passed its cap.
func (r *rig) finish() {
	close(r.stop)
	if err := <-r.smallErr; err != nil {
		r.t.Errorf("the small client: %v", err)
	}
	r.checkPeaks()
}

func (r *rig) checkPeaks() {
	for _, n := range r.nodes {
		peak, err := n.PeakRSS()
		harness.Check(r.t, err)
		if peak > r.capBytes {
			r.t.Errorf("the cap is %d MiB", r.capBytes/mib)
		}
		r.t.Logf("peak of %d MiB of %d, %d clients evicted", peak/mib, r.capBytes/mib, r.figure(n, "stats", "evicted_clients"))
	}
}

func (r *rig) figure(n *harness.Node, section, field string) int {
	info, err := n.Info(section)
	harness.Check(r.t, err)
	figure, err := strconv.Atoi(info[field])
	harness.Check(r.t, err)
	return figure
}

// hold opens connections, and then starts to send the same bytes on all at once. It reads nothing.
func (r *rig) hold(clients int, sent []byte) []net.Conn { return r.holdAt(r.Addr(), clients, sent) }

func (r *rig) holdAt(addr string, clients int, sent []byte) (conns []net.Conn) {
	for range clients {
		conn, err := net.Dial("tcp", addr)
		harness.Check(r.t, err)
		r.t.Cleanup(func() { _ = conn.Close() })
		// The kernel would otherwise hold megabytes for each, in the node's place.
		harness.Check(r.t, conn.(*net.TCPConn).SetWriteBuffer(64<<10))
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		harness.Check(r.t, conn.SetDeadline(time.Now().Add(2*harness.Patience)))
		go func() { _, _ = conn.Write(sent) }() // the node may close it, or keep it waiting to the end
	}
	return conns
}

// answered sends the same on many connections, and counts those whose replies are whole when the node closes them.
func (r *rig) answered(clients int, sent []byte, isWhole func(io.Reader) bool) int {
	var reading sync.WaitGroup
	var whole atomic.Int64
	for _, conn := range r.hold(clients, append(sent, encode("QUIT")...)) {
		reading.Go(func() {
			if isWhole(conn) {
				whole.Add(1)
			}
		})
	}
	reading.Wait()
	r.wantNothingHeld()
	return int(whole.Load())
}

// wantEviction waits for the log line and the counter, and then for the memory to come back once all have hung up.
func (r *rig) wantEviction(conns []net.Conn) {
	harness.Check(r.t, r.WaitLog("closed a client that held too much of --maxmemory-clients"))
	r.awaitQuiet()
	if r.figure(r.Node, "stats", "evicted_clients") == 0 {
		r.t.Error("no eviction was counted")
	}
	for _, conn := range conns {
		_ = conn.Close()
	}
	r.wantNothingHeld()
}

// awaitQuiet waits until the node has done all that it will for the flood.
func (r *rig) awaitQuiet() {
	const period = 200 * time.Millisecond
	for last, deadline := time.Duration(0), time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(period) {
		used, err := r.CPUTime()
		harness.Check(r.t, err)
		if used-last < period/10 {
			return
		}
		last = used
	}
}

func (r *rig) wantNothingHeld() {
	for _, n := range r.nodes {
		harness.Check(r.t, n.WaitFor(func() error {
			if held := r.figure(n, "memory", "mem_clients_normal"); held != 0 {
				return fmt.Errorf("%d bytes are still charged", held)
			}
			return nil
		}))
	}
}

func encode(words ...string) []byte {
	out := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(word), word)
	}
	return out
}
