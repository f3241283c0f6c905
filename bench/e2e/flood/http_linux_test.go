package flood

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var withHTTP = harness.Options{Args: []string{"--http-api"}}

func post(path, body string) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		path, len(body), body)
}

func array(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func (r *rig) holdHTTP(clients int, sent []byte) []net.Conn {
	return r.holdAt(strings.TrimPrefix(r.URL(""), "http://"), clients, sent)
}

func (r *rig) postJSON(path, body string) (reply string, err error) {
	response, err := http.Post(r.URL(path), "application/json", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

func TestHTTPBodiesThatNeverEnd(t *testing.T) {
	for _, c := range []struct {
		path           string
		clients, bytes int
	}{{"/v1/check", 900, 64 << 10}, {"/redis/1", scaled(t, 900), 8 * mib}} {
		t.Run(c.path, func(t *testing.T) {
			r, request := start(t, 1, withHTTP), post(c.path, strings.Repeat(" ", c.bytes))
			conns := r.holdHTTP(c.clients, request[:len(request)-1])
			r.awaitQuiet()
			if got, err := r.postJSON("/v1/check", `{"user":"u","service":"s"}`); !strings.Contains(got, `"allowed":true`) {
				t.Errorf("a small request got %q and error %v", got, err)
			}
			for _, conn := range conns {
				_ = conn.Close()
			}
			r.wantNothingHeld()
			r.finish()
		})
	}
}

// A control character takes six bytes in JSON.
func TestHTTPRepliesThatAreNotRead(t *testing.T) {
	onNodeAndClusterWith(t, withHTTP, func(t *testing.T, r *rig) {
		harness.Check(t, r.ClientFor(t).Set(t.Context(), "k", strings.Repeat("\x01", 60_000), 0).Err())
		r.wantEviction(r.holdHTTP(scaled(t, 400), post("/redis/0/pipeline", array(`["GET","k"]`, 5000))))
	})
}

func TestTheLargestHTTPRequestsAtOnce(t *testing.T) {
	for _, c := range []struct{ path, body, want string }{
		{"/redis/1", `["SET","k","` + longestValue + `"]`, `{"result":"OK"}`},
		{"/redis/1/multi-exec", `[["SADD","s",` + array("1", 128<<10-2)[1:] + `]`, `[{"result":`},
		{"/v1/check", `{"user":"u","service":"s","and":` + array("{}", 21_000) + `}`, `{"error":"ERR`},
	} {
		t.Run(c.path, func(t *testing.T) {
			r := startCapped(t, 1, withHTTP, fullCapBytes)
			var clients sync.WaitGroup
			for range max(scaled(t, 900), 100) {
				clients.Go(func() { _, _ = r.postJSON(c.path, c.body) }) // the node may close any of them
			}
			clients.Wait()
			r.wantNothingHeld()
			if got, err := r.postJSON(c.path, c.body); !strings.HasPrefix(got, c.want) {
				t.Errorf("one alone got %q and error %v", got, err)
			}
			r.checkPeaks()
		})
	}
}
