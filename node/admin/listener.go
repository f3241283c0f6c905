package admin

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net"
	"time"
)

const (
	tlsHandshakeRecord = 0x16
	acceptPause        = 20 * time.Millisecond
)

// A dualListener takes both TLS and plain connections, so that probes and Prometheus need no certificate.
type dualListener struct {
	net.Listener
	config *tls.Config
	sorted chan net.Conn
	closed chan struct{}
}

func acceptTLSToo(plain net.Listener, config *tls.Config) net.Listener {
	l := &dualListener{plain, config, make(chan net.Conn), make(chan struct{})}
	go l.run()
	return l
}

func (l *dualListener) run() {
	defer close(l.closed)
	for {
		switch conn, err := l.Listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause)
		default:
			go l.sort(conn)
		}
	}
}

func (l *dualListener) sort(raw net.Conn) {
	reader := bufio.NewReaderSize(raw, 1)
	_ = raw.SetReadDeadline(time.Now().Add(readTimeout)) // the server sets its own before it reads
	first, err := reader.Peek(1)
	if err != nil {
		_ = raw.Close()
		return
	}
	var conn net.Conn = peekedConn{raw, reader}
	if first[0] == tlsHandshakeRecord {
		conn = tls.Server(conn, l.config)
	}
	select {
	case l.sorted <- conn:
	case <-l.closed:
		_ = raw.Close()
	}
}

func (l *dualListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.sorted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
