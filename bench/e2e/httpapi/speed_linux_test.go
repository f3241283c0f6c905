package httpapi

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const (
	bareVariable = "HTTPAPI_BARE_ADDR"
	connections  = 16
	users        = 1000
	batchSize    = 100
	bareReply    = `{"allowed":true,"limit":100,"remaining":99,"retry_after_ms":0,"reset_after_ms":10000,"window_ms":10000}`
)

// TestMain lets the test program be the bare server, so that its processor time is its own.
func TestMain(m *testing.M) {
	if addr := os.Getenv(bareVariable); addr != "" {
		log.Fatal(http.ListenAndServe(addr, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, bareReply)
		})))
	}
	m.Run()
}

// A load is a server, and how to make one round trip to it.
type load struct {
	name    string
	server  *harness.Process
	addr    string
	request func(user int) []byte
	read    func(*bufio.Reader) error
}

func postOf(path, body string) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer secret\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

func readHTTP(in *bufio.Reader) error {
	response, err := http.ReadResponse(in, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK || bytes.Contains(body, []byte("error")) {
		return fmt.Errorf("got %s: %.200s", response.Status, body)
	}
	return err
}

// run returns the server's processor time for some round trips on each connection.
func (l *load) run(b *testing.B, trips int) time.Duration {
	before, err := l.server.CPUTime()
	harness.Check(b, err)
	var clients sync.WaitGroup
	for c := range connections {
		conn, err := net.Dial("tcp", l.addr)
		harness.Check(b, err)
		clients.Go(func() {
			defer conn.Close()
			in := bufio.NewReader(conn)
			for i := range trips {
				_, _ = conn.Write(l.request((c*trips + i) % users)) // the read reports a failure
				if err := l.read(in); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	clients.Wait()
	after, err := l.server.CPUTime()
	harness.Check(b, err)
	return after - before
}

// compare runs the two in turns, so that a busy machine slows both.
func compare(b *testing.B, trips int, ours, other load) {
	var oursTime, otherTime time.Duration
	for b.Loop() {
		oursTime += ours.run(b, trips)
		otherTime += other.run(b, trips)
	}
	total := float64(b.N * trips * connections)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(oursTime.Microseconds())/total, ours.name+"-cpu-µs")
	b.ReportMetric(float64(otherTime.Microseconds())/total, other.name+"-cpu-µs")
	b.ReportMetric(float64(oursTime)/float64(otherTime), "times")
}

func httpAddr(n *harness.Node) string { return strings.TrimPrefix(n.URL(""), "http://") }

func BenchmarkCheckBesideABareHandler(b *testing.B) {
	options := withAPI()
	options.Password = "secret"
	node, addr := harness.NodeFor(b, options), harness.Loopback(harness.PortFor(b))
	bare := harness.ProcessFor(b, harness.Command{Args: os.Args[:1], Env: []string{bareVariable + "=" + addr}})
	harness.Check(b, bare.WaitAccepting(addr))
	request := func(user int) []byte {
		return postOf("/v1/check", fmt.Sprintf(`{"user":"user-%d","service":"search"}`, user))
	}
	compare(b, 1000, load{"check", node.Process, httpAddr(node), request, readHTTP}, load{"bare", bare, addr, request, readHTTP})
}

func BenchmarkBatchBesideRESP(b *testing.B) {
	node := harness.NodeFor(b, withAPI())
	var commands []string
	var pipeline []byte
	for i := range batchSize {
		commands = append(commands, fmt.Sprintf(`["INCRBY","user-%03d",1]`, i))
		pipeline = fmt.Appendf(pipeline, "*3\r\n$6\r\nINCRBY\r\n$8\r\nuser-%03d\r\n$1\r\n1\r\n", i)
	}
	batch := postOf("/redis/0/pipeline", "["+strings.Join(commands, ",")+"]")
	readRESP := func(in *bufio.Reader) error {
		for range batchSize {
			if line, err := in.ReadSlice('\n'); err != nil || line[0] != ':' {
				return fmt.Errorf("got %q and error %w", line, err)
			}
		}
		return nil
	}
	compare(b, 300,
		load{"http", node.Process, httpAddr(node), func(int) []byte { return batch }, readHTTP},
		load{"resp", node.Process, node.Addr(), func(int) []byte { return pipeline }, readRESP})
}
