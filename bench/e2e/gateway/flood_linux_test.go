package gateway

import (
	"bytes"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var floodSize = flag.Int("flood", 1500, "connections with unfinished requests")

// peakMiB is the most memory that a process has had resident.
func peakMiB(t *testing.T, p *harness.Process) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	harness.Check(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	harness.Check(t, err)
	return kib >> 10
}

// hold opens connections from a second loopback address, sends the same bytes on each, and leaves them open.
func hold(t *testing.T, addr string, n int, sent []byte, meanwhile func()) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(visitor)}}
	for i := range n {
		conn, err := dialer.Dial("tcp", addr)
		harness.Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		_, _ = conn.Write(sent) // the server may have closed it
		if i%100 == 99 {
			meanwhile()
		}
	}
}

func shortHeaders(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "h%x:v\r\n", i)
	}
	return text.String()
}

// unfinishedBlock starts an HTTP/2 request in which each byte is a header from the static table.
func unfinishedBlock(t *testing.T, n int) []byte {
	const age = 0x80 | 21
	sent := bytes.NewBufferString(http2.ClientPreface)
	frames := http2.NewFramer(sent, nil)
	harness.Check(t, frames.WriteSettings())
	harness.Check(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: bytes.Repeat([]byte{age}, n)}))
	return sent.Bytes()
}

// unfinishedCalls opens gRPC streams that each send the start of a long message.
func unfinishedCalls(t *testing.T, n int) []byte {
	sent := bytes.NewBufferString(http2.ClientPreface)
	frames := http2.NewFramer(sent, nil)
	harness.Check(t, frames.WriteSettings())
	for i := range uint32(n) {
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		for _, field := range [][2]string{
			{":method", "POST"}, {":scheme", "http"}, {":authority", "a"},
			{":path", "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"}, {"content-type", "application/grpc"},
		} {
			harness.Check(t, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}))
		}
		harness.Check(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block.Bytes(), EndHeaders: true}))
		harness.Check(t, frames.WriteData(2*i+1, false, append([]byte{0, 0, 3, 0, 0}, make([]byte, 2000)...)))
	}
	return sent.Bytes()
}

func TestUnfinishedRequestsAreBounded(t *testing.T) {
	start := "POST /banned HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n"
	for _, c := range []struct{ name, port, sent string }{
		{"headers", "proxy", start + shortHeaders(6000)},
		{"bodies", "proxy", start + shortHeaders(6000) + "\r\n"},
		{"HTTP2", "proxy", string(unfinishedBlock(t, 1800))},
		{"monitoring", "admin", start + shortHeaders(6000)},
		{"node", "node", start + shortHeaders(2000)},
		{"calls", "envoy", string(unfinishedCalls(t, 30))},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := startEnvoyService(t, "127.0.0.1")
			process, addr := e.Process, map[string]string{"proxy": e.addr, "admin": e.admin, "envoy": e.envoyAddr}[c.port]
			served := func() { equal(t, "another address's status", get(t, addr, "/healthz").status, http.StatusOK) }
			switch c.port {
			case "node":
				process, addr = e.node.Process, strings.TrimPrefix(e.node.URL(""), "http://")
			case "envoy":
				served = func() { e.ask(descriptor("user=alice")) }
			}
			hold(t, addr, *floodSize, []byte(c.sent), served)
			harness.Check(t, process.WaitLog("a port is full"))
			served()
			peak := peakMiB(t, process)
			t.Logf("%d MiB at the peak", peak)
			equal(t, "under 400 MiB", peak < 400, true)
		})
	}
}

func TestIdleConnectionsCrowdNobodyOut(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[]", echoSocket, "--max-connections", "20")
	socket := openSocket(t, s.addr)
	defer socket.Close()
	hold(t, s.addr, 99, nil, nil)
	second := openSocket(t, s.addr)
	defer second.Close()
	checkEcho(t, socket, socket)
	checkEcho(t, second, second)
	equal(t, "dropped", s.metric(t, "connections_dropped_total", `port="listen"`), 2+99-20)
}
