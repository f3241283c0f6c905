package front

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// A timedBody ends a request whose body stalls. Server.ReadTimeout would also end a long upload that is making progress.
type timedBody struct {
	io.ReadCloser
	timeout time.Duration            // 0 for none
	early   *http.ResponseController // set if the response started before the body ended
	ahead   []byte                   // has been read from the client, and not passed on
	held    []byte                   // all of it, after hold

	mu   sync.Mutex               // guards the rest: the transport may read after the handler has returned
	conn *http.ResponseController // nil once the body or the handler has ended
	end  error                    // io.EOF, or why the body broke off
	due  time.Time                // the read's deadline, or zero
}

// timeBody returns a copy of r with a timedBody. The server looks at the original's to decide whether to keep the
// connection. The handler must call release.
func timeBody(w http.ResponseWriter, r *http.Request, timeout time.Duration) (*http.Request, *timedBody) {
	body := &timedBody{ReadCloser: r.Body, timeout: timeout, conn: http.NewResponseController(w)}
	timed := *r
	timed.Body = body
	return &timed, body
}

// Read repeats the body's end. The server closes a body when the response begins, and if the transport's last read
// then failed, it would cut that response short.
func (b *timedBody) Read(p []byte) (int, error) {
	if len(b.ahead) > 0 {
		n := copy(p, b.ahead)
		b.ahead = b.ahead[n:]
		return n, nil
	}
	if err := b.ending(); err != nil {
		return 0, err
	}
	b.setTimeout(b.timeout, false)
	n, err := b.ReadCloser.Read(p)
	if err == nil || err == io.EOF {
		b.setTimeout(0, err == io.EOF)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end = err
	return n, err
}

// prolong starts the time-out of a waiting read anew, as a client may stay quiet while it gets a response. It allows
// a little more, so that it need not move the deadline for every piece.
func (b *timedBody) prolong() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conn != nil && b.end == nil && !b.due.IsZero() && time.Until(b.due) < b.timeout {
		b.due = time.Now().Add(b.timeout + b.timeout/16)
		_ = b.conn.SetReadDeadline(b.due)
	}
}

func (b *timedBody) ending() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end
}

// bodyError is why the client's body could not be read, or nil.
func bodyError(r *http.Request) error {
	if b, hasBody := r.Body.(*timedBody); hasBody {
		if err := b.ending(); !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}

// release bounds the server's own wait for a body that the handler left unread.
func (b *timedBody) release() {
	b.setTimeout(b.timeout, true)
	if b.early != nil { // the server would clear the deadline to end the transport's read, and then wait for ever
		_ = b.early.Flush()
		_ = b.Close()
	}
}

func (b *timedBody) setTimeout(timeout time.Duration, last bool) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.due = deadline
	if b.conn != nil {
		_ = b.conn.SetReadDeadline(deadline) // it fails only on a closed connection, as the read then does
	}
	if last {
		b.conn = nil
	}
}

// answerEarly lets an HTTP/1 response start before r's body has ended. The connection then closes after it: if the
// body stalled, the server would read the rest as the next request.
func answerEarly(w http.ResponseWriter, r *http.Request) {
	b, hasBody := r.Body.(*timedBody)
	if !hasBody || r.ProtoMajor != 1 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conn != nil {
		b.early = b.conn
		_ = b.conn.EnableFullDuplex() // every HTTP/1 connection can
		w.Header().Set("Connection", "close")
	}
}
