package resp

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func socketPair(t *testing.T) (client net.Conn, server *socket) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, dialErr := net.Dial("tcp", listener.Addr().String())
	accepted, acceptErr := listener.AcceptTCP()
	if err := errors.Join(dialErr, acceptErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	if server, err = newSocket(accepted); err != nil {
		t.Fatal(err)
	}
	return client, server
}

func TestAbortFailsAWriteThatWaitsForRoom(t *testing.T) {
	client, server := socketPair(t)
	write := func(patience time.Duration) error {
		_ = client.SetWriteDeadline(time.Now().Add(patience))
		_, err := client.Write(make([]byte, 64<<20))
		return err
	}
	if err := write(200 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the buffers did not fill: %v", err)
	}
	server.abort()
	_, _ = io.Copy(io.Discard, server.TCPConn) // as a read that was under way may
	server.finish()
	if err := write(writeTimeout / 3); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, want a reset", err)
	}
}
