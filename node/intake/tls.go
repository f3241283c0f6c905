package intake

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
)

// ListenTLS is Listen for an HTTP server with TLS. The port must see the frames inside it, so the server gets plain
// connections, and speaks HTTP/2 on them only if it allows that unencrypted. Its requests have their TLS field set.
func (p *Port) ListenTLS(inner net.Listener, config *tls.Config) net.Listener {
	return tlsListener{listener{inner, p}, config}
}

type tlsListener struct {
	listener
	config *tls.Config
}

func (l tlsListener) Accept() (net.Conn, error) {
	accepted, err := l.listener.Accept()
	if err != nil {
		return nil, err
	}
	secure := tls.Server(accepted, l.config)
	return &tlsConn{secure, secure, accepted.(*conn)}, nil
}

// A tlsConn hides ConnectionState, or net/http would look for no HTTP/2 preface.
type tlsConn struct {
	net.Conn
	secure *tls.Conn
	raw    *conn
}

func (c *tlsConn) Read(p []byte) (int, error) {
	if c.raw.tls == nil {
		if err := c.handshake(); err != nil {
			return 0, err
		}
	}
	n, err := c.secure.Read(p)
	c.raw.count(p[:n])
	return n, err
}

func (c *tlsConn) CloseWrite() error { return c.secure.CloseWrite() }

func (c *tlsConn) handshake() error {
	err := c.secure.Handshake()
	if err == nil {
		c.raw.tls, c.raw.frames = new(c.secure.ConnectionState()), frameScanner{}
		return nil
	}
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		_, _ = io.WriteString(plain.Conn, "HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n")
	}
	log.Printf("http: TLS handshake error from %s: %v", c.RemoteAddr(), err) // where net/http would
	_ = c.raw.Close()
	return io.EOF
}
