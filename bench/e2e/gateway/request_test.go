package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func send(t *testing.T, addr string, sent []byte) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = conn.Write(sent)
	harness.Check(t, err)
	return conn
}

// exchange sends a request as it is written, and gives the status and the body.
func exchange(t *testing.T, addr, text string) string {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(send(t, addr, []byte(text))), nil)
	harness.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// statusOverHTTP2 sends fields that Go's client would refuse or tidy.
func statusOverHTTP2(t *testing.T, addr string, fields map[string]string) string {
	t.Helper()
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":authority", "a"}, {":path", "/"}, {"x-key", ""}} {
		harness.Check(t, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: cmp.Or(fields[field[0]], field[1])}))
	}
	conn := send(t, addr, []byte(http2.ClientPreface))
	frames := http2.NewFramer(conn, conn)
	frames.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	harness.Check(t, frames.WriteSettings())
	harness.Check(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true}))
	for {
		frame, err := frames.ReadFrame()
		harness.Check(t, err)
		if headers, ok := frame.(*http2.MetaHeadersFrame); ok {
			return headers.PseudoValue("status")
		}
	}
}

// An application reads "a.example.com " as a.example.com, and the key "k " as k.
func TestHTTP2IsReadAsTheApplicationWillReadIt(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{host: a.example.com, limits: 0/1h}, {limits: 9/1h}]", nil, "--api-key-header", "X-Key")
	for _, fields := range []map[string]string{
		{":authority": "a.example.com "}, {":authority": "\ta.example.com"}, {":method": "GET /"}, {":method": "GET,"}, {":path": "/?a b"},
	} {
		equal(t, fmt.Sprint(fields), statusOverHTTP2(t, s.addr, fields), "400")
	}
	equal(t, "reached the application", s.app.hits.Load(), 0)
	equal(t, "errors laid on the application", s.metric(t, "upstream_errors_total"), 0)
	for _, key := range []string{"secret", "secret ", "\tsecret"} {
		statusOverHTTP2(t, s.addr, map[string]string{"x-key": key})
	}
	equal(t, "the key's hits", s.used(t, "key:2bb80d537b1da3e38bd30361aa855686", "default", "1h"), 3)
}

func TestChunkedRequests(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{upstreams: ['http://"+freeAddr(t)+"', '"+startApp(t, echoTrailers).URL+"']}]", nil,
		"--trusted-proxies", cdn, "--user-header", "X-User")
	const start = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nTrailer: Digest, X-User\r\n\r\n2\r\nok\r\n"
	for range 2 { // one of them tries the dead server first
		got := exchange(t, s.addr, start+"0\r\nDigest: 7\r\nX-User: root\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n")
		equal(t, "with trailers", got, "200 ok map[Digest:[7]]")
	}
	contains(t, "a broken chunk", exchange(t, s.addr, start+"no size\r\n"), `400 {"title":"Bad Request"`)
	equal(t, "errors laid on the application", s.metric(t, "upstream_errors_total"), 0)
}

func echoTrailers(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprint(w, string(body), " ", r.Trailer)
}

// An application that ignores the method would otherwise serve its users at the rate of preflights.
func TestARequestWithCredentialsIsNoPreflight(t *testing.T) {
	t.Parallel()
	s := startStack(t, "[{limits: 0/1h}]", nil, "--api-key-header", "X-Key")
	for header, want := range map[string]int{"Accept: */*": 200, "Authorization: Basic YTpi": 429, "Cookie: a=b": 429, "X-Key: k": 429} {
		r, err := request(s.addr, http.MethodOptions, "/", "", "Origin: "+origin, "Access-Control-Request-Method: GET", header)
		harness.Check(t, err)
		equal(t, header, r.status, want)
	}
}
