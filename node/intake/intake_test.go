package intake

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"golang.org/x/net/http2"
)

const patience = 30 * time.Second

// request is GET / as HPACK's static table has it.
var request = []byte{0x82, 0x86, 0x84}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onBothPorts serves requests that last as long as their connections. dial returns a connection with one under way.
func onBothPorts(t *testing.T, test func(t *testing.T, p *Port, dial func() *http2.Framer)) {
	sample := httptest.NewTLSServer(nil)
	sample.Close()
	for name, secure := range map[string]bool{"plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			hasTLS := make(chan bool)
			server := &http.Server{ReadHeaderTimeout: patience, Protocols: new(http.Protocols)}
			server.Protocols.SetUnencryptedHTTP2(true)
			server.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				hasTLS <- r.TLS != nil
				_, _ = io.Copy(io.Discard, r.Body)
			})
			port := New(1000, slog.New(slog.DiscardHandler))
			port.GuardHTTP(server)
			inner, err := net.Listen("tcp", "127.0.0.1:0")
			check(t, err)
			listener := port.Listen(inner)
			if secure {
				listener = port.ListenTLS(inner, sample.TLS)
			}
			go func() { _ = server.Serve(listener) }()
			defer server.Close()
			test(t, port, func() *http2.Framer {
				framer := startRequest(t, inner.Addr().String(), secure)
				if <-hasTLS != secure {
					t.Error("the request's TLS field is wrong")
				}
				return framer
			})
		})
	}
}

func startRequest(t *testing.T, addr string, secure bool) *http2.Framer {
	c, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	check(t, c.SetDeadline(time.Now().Add(patience)))
	stream := c
	if secure {
		stream = tls.Client(c, &tls.Config{InsecureSkipVerify: true})
	}
	_, err = io.WriteString(stream, http2.ClientPreface)
	framer := http2.NewFramer(stream, stream)
	check(t, errors.Join(err, framer.WriteSettings(),
		framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: request, EndHeaders: true})))
	return framer
}

// beginHeaders sends 4,000 headers of a second request, and not their end.
func beginHeaders(t *testing.T, framer *http2.Framer) {
	const acceptEncoding = 0x90
	block := append(bytes.Clone(request), bytes.Repeat([]byte{acceptEncoding}, 4000)...)
	check(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: block}))
}

func TestUnfinishedHeadersCountBesideARunningRequest(t *testing.T) {
	onBothPorts(t, func(t *testing.T, p *Port, dial func() *http2.Framer) {
		for range 100 {
			beginHeaders(t, dial())
		}
		for deadline := time.Now().Add(patience); p.Dropped() == 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("no connection was dropped; the port counts %d bytes", p.bytes.Load())
			}
		}
	})
}

func TestUnfinishedHeadersTimeOut(t *testing.T) {
	onBothPorts(t, func(t *testing.T, p *Port, dial func() *http2.Framer) {
		framer := dial()
		p.headerTimeout = time.Millisecond
		beginHeaders(t, framer)
		var err error
		for err == nil {
			_, err = framer.ReadFrame()
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("the connection stayed open")
		}
	})
}

func TestBodiesDoNotCountAsHeaders(t *testing.T) {
	onBothPorts(t, func(t *testing.T, p *Port, dial func() *http2.Framer) {
		framer := dial()
		check(t, errors.Join(framer.WriteData(1, false, bytes.Repeat([]byte{typeHeaders}, 9000)), framer.WritePing(false, [8]byte{})))
		for answered := false; !answered; {
			frame, err := framer.ReadFrame()
			check(t, err)
			_, answered = frame.(*http2.PingFrame)
		}
		if held := p.bytes.Load(); held > 2*requestBytes {
			t.Errorf("the port counts %d bytes", held)
		}
	})
}

func TestFramesAreFollowedHoweverTheyAreCut(t *testing.T) {
	sent := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(sent, nil)
	check(t, errors.Join(
		framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: request}), framer.WriteContinuation(1, true, nil),
		framer.WriteData(1, false, make([]byte, 300)),
		framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: request}), framer.WriteContinuation(3, false, request)))
	for size := 1; size <= sent.Len(); size++ {
		var f frameScanner
		for rest := sent.Bytes(); len(rest) > 0; rest = rest[min(size, len(rest)):] {
			f.scan(rest[:min(size, len(rest))])
		}
		if want := int64(2 * (frameHeaderBytes + len(request))); f.blockBytes != want {
			t.Fatalf("in pieces of %d: %d bytes are unfinished, want %d", size, f.blockBytes, want)
		}
	}
}
