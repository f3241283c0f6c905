package front

import (
	"io"
	"net/http"
	"time"
)

// A relayedBody is an upstream's response on its way to the client. Each read is followed by a write, which it gives
// a deadline, so that a client that stops reading does not hold the upstream for ever.
type relayedBody struct {
	io.ReadCloser
	client  *http.ResponseController
	request *timedBody    // nil if the request has no body
	timeout time.Duration // 0 for none
	timed   bool          // a deadline is set
	broken  error         // why the upstream's body ended early
}

// relay puts b between response and w.
func (b *relayedBody) relay(w http.ResponseWriter, response *http.Response) {
	if response.StatusCode == http.StatusSwitchingProtocols {
		watchTunnel(response, b.timeout)
		return
	}
	if response.Header["Content-Type"] == nil {
		w.Header()["Content-Type"] = nil // or the server would guess one, and might turn an upload into a page
	}
	b.ReadCloser, b.client = response.Body, http.NewResponseController(w)
	response.Body = b
}

func (b *relayedBody) Read(p []byte) (int, error) {
	if b.timed { // under HTTP/2 it would end the stream even with no write pending
		_ = b.client.SetWriteDeadline(time.Time{})
	}
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		b.broken = err
	}
	if n > 0 && b.request != nil {
		b.request.prolong()
	}
	if b.timed = b.timeout > 0; b.timed {
		_ = b.client.SetWriteDeadline(time.Now().Add(b.timeout)) // it fails only on a closed connection, as the write then does
	}
	return n, err
}
