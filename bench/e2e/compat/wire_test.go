package compat

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A wire shows replies as they were sent, which a client library would blur.
type wire struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func dial(t *testing.T, addr string, protocol string) *wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	harness.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	w := &wire{t, conn, bufio.NewReader(conn)}
	w.do("HELLO", protocol)
	return w
}

// send writes one pipeline. Each reply comes back with its lines joined by spaces.
func (w *wire) send(commands ...[]string) (replies []string) {
	w.t.Helper()
	var out []byte
	for _, command := range commands {
		out = redcon.AppendArray(out, len(command))
		for _, word := range command {
			out = redcon.AppendBulkString(out, word)
		}
	}
	harness.Check(w.t, w.conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err := w.conn.Write(out)
	harness.Check(w.t, err)
	for range commands {
		replies = append(replies, w.read())
	}
	return replies
}

func (w *wire) read() string {
	line, err := w.in.ReadString('\n')
	harness.Check(w.t, err)
	parts := []string{strings.TrimSuffix(line, "\r\n")}
	n, _ := strconv.Atoi(parts[0][1:])
	switch line[0] {
	case '$':
		if n >= 0 {
			text := make([]byte, n+2)
			_, err := io.ReadFull(w.in, text)
			harness.Check(w.t, err)
			return "$" + string(text[:n])
		}
	case '%':
		n *= 2
		fallthrough
	case '*', '~', '>':
		for range n {
			parts = append(parts, w.read())
		}
	}
	return strings.Join(parts, " ")
}

func (w *wire) do(command ...string) string {
	w.t.Helper()
	return w.send(command)[0]
}

// want checks the reply to a command whose words have no spaces.
func (w *wire) want(command, reply string) {
	w.t.Helper()
	if got := w.do(strings.Fields(command)...); got != reply {
		w.t.Errorf("%.200s: got %.200q, want %.200q", command, got, reply)
	}
}

func (w *wire) wantError(part string, command ...string) {
	w.t.Helper()
	if got := w.do(command...); got[0] != '-' || !strings.Contains(got, part) {
		w.t.Errorf("%.200q: got %.200q, want an error with %q", command[:min(len(command), 5)], got, part)
	}
}
