package front

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// http.Transport reads once more after a body's last byte, perhaps when the response has begun. On an error there it
// closes the connection that the response is coming by.
func TestABodyStaysEndedOnceTheResponseBegins(t *testing.T) {
	last := make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r, body := timeBody(w, r, time.Minute)
		defer body.release()
		_, _ = io.CopyN(io.Discard, r.Body, r.ContentLength)
		answerEarly(w, r)
		w.(http.Flusher).Flush()
		_, err := r.Body.Read(make([]byte, 1))
		last <- err
	}))
	defer server.Close()
	response, err := http.Post(server.URL, "text/plain", strings.NewReader("body"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := <-last; err != io.EOF { //nolint:errorlint // as the transport compares it
		t.Errorf("got %v", err)
	}
}
