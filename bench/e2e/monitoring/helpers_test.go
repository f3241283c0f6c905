package monitoring

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// fetch makes a GET, without following redirects. Headers are given as name, value, name, value.
func fetch(transport *http.Transport, url string, headers ...string) (status int, body string, err error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func get(t testing.TB, url string, headers ...string) (status int, body string) {
	t.Helper()
	status, body, err := fetch(new(http.Transport), url, headers...)
	harness.Check(t, err)
	return status, body
}

// awaitMetric waits until the node's metrics have a line.
func awaitMetric(t *testing.T, n *harness.Node, line string) {
	t.Helper()
	harness.Check(t, harness.Eventually(func() error {
		if _, text := get(t, n.URL("/metrics")); !strings.Contains(text, "\n"+line+"\n") {
			return fmt.Errorf("no %s in\n%s", line, text)
		}
		return nil
	}))
}

// call sends one command many times.
func call(t *testing.T, n *harness.Node, times int, args ...any) {
	t.Helper()
	_, err := n.ClientFor(t).Pipelined(t.Context(), func(p redis.Pipeliner) error {
		for range times {
			p.Do(t.Context(), args...)
		}
		return nil
	})
	harness.Check(t, err)
}
