package httpapi

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A caller sends requests to one node.
type caller struct {
	*harness.Node
	token  string
	header http.Header
}

// send makes a GET if there is no body.
func (c caller) send(t testing.TB, path, body string) (status int, reply string) {
	t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(t.Context(), method, c.URL(path), strings.NewReader(body))
	harness.Check(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+c.token)
	for name, values := range c.header {
		request.Header[name] = values
	}
	request.Host = cmp.Or(c.header.Get("Host"), request.Host)
	response, err := http.DefaultClient.Do(request)
	harness.Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	return response.StatusCode, string(text)
}

// A step is a request, and the status and some of the reply that it must get.
type step struct {
	path, body string
	status     int
	want       string
}

func (c caller) expect(t *testing.T, s step) (reply string) {
	t.Helper()
	status, reply := c.send(t, s.path, s.body)
	if status != s.status || !strings.Contains(reply, s.want) {
		t.Errorf("%s %.200s: got %d %.600s, want %d with %s", s.path, s.body, status, reply, s.status, s.want)
	}
	return reply
}

func writeFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	harness.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func passwordOf(password string) string {
	return fmt.Sprintf(`passwords: ["sha256:%x"]`, sha256.Sum256([]byte(password)))
}

func withAPI(args ...string) harness.Options {
	return harness.Options{Args: append(args, "--http-api")}
}
