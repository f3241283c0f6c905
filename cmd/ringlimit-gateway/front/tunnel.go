package front

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// watchTunnel makes an upgraded connection end when its client has left. ReverseProxy passes one side's end on, and
// then waits for the other's for ever, while the request holds its place in concurrent limits.
func watchTunnel(response *http.Response, timeout time.Duration) {
	application, ok := response.Body.(halfCloser)
	switch {
	case !ok: // then ReverseProxy does not wait
	case strings.EqualFold(response.Header.Get("Upgrade"), "websocket"):
		response.Body = webSocket{application}
	case timeout > 0:
		response.Body = &tunnel{halfCloser: application, timeout: timeout}
	}
}

type halfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// A webSocket is never half open, so it ends with either side. It has no CloseWrite, and no orderly end.
type webSocket struct{ io.ReadWriteCloser }

func (s webSocket) Read(p []byte) (int, error) {
	n, err := s.ReadWriteCloser.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// A tunnel of another protocol may go on after the client has ended its half, until the application is silent too.
type tunnel struct {
	halfCloser
	timeout time.Duration
	silence atomic.Pointer[time.Timer] // nil while the client's half is open
}

func (t *tunnel) CloseWrite() error {
	t.silence.Store(time.AfterFunc(t.timeout, func() { _ = t.Close() }))
	return t.halfCloser.CloseWrite()
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.halfCloser.Read(p)
	if silence := t.silence.Load(); silence != nil && n > 0 {
		silence.Reset(t.timeout)
	}
	return n, err
}
