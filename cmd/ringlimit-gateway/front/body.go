package front

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// WithBodyTimeout ends a request whose body stalls for longer than timeout. Server.ReadTimeout would also end a long
// upload that is making progress.
func WithBodyTimeout(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 || timeout == 0 {
			next.ServeHTTP(w, r)
			return
		}
		body := &timedBody{ReadCloser: r.Body, timeout: timeout, conn: http.NewResponseController(w)}
		defer body.release()
		timed := *r // the server looks at its own request's body to decide whether to keep the connection
		timed.Body = body
		next.ServeHTTP(w, &timed)
	})
}

type timedBody struct {
	io.ReadCloser
	timeout time.Duration

	mu   sync.Mutex               // guards conn: the transport may read after the handler has returned
	conn *http.ResponseController // nil once the body or the handler has ended
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.setDeadline(time.Now().Add(b.timeout), false)
	n, err := b.ReadCloser.Read(p)
	if err == nil || err == io.EOF {
		b.setDeadline(time.Time{}, err == io.EOF)
	}
	return n, err
}

// release bounds the server's own wait for a body that the handler left unread.
func (b *timedBody) release() { b.setDeadline(time.Now().Add(b.timeout), true) }

func (b *timedBody) setDeadline(deadline time.Time, last bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conn != nil {
		_ = b.conn.SetReadDeadline(deadline) // it fails only on a closed connection, as the read then does
	}
	if last {
		b.conn = nil
	}
}
