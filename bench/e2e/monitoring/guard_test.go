package monitoring

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var (
	openPaths    = []string{"/healthz", "/readyz", "/metrics"}
	privatePaths = []string{"/", "/page.js", "/api/overview", "/api/user?user=alice&service=search", "/debug/pprof/heap"}
)

func expect(t *testing.T, n *harness.Node, paths []string, want int, headers ...string) {
	t.Helper()
	for _, path := range paths {
		if status, body := get(t, n.URL(path), headers...); status != want {
			t.Errorf("%s with %q: %d, want %d\n%.200s", path, headers, status, want, body)
		}
	}
}

func basic(password string) []string {
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+password))}
}

func TestOtherOriginsGetNothingFromANodeWithoutAPassword(t *testing.T) {
	n := harness.NodeFor(t, harness.Options{Args: []string{"--pprof", "--http-host", "Limits.internal"}})
	for _, host := range []string{"localhost:1", "LOCALHOST", "[::1]:9379", "127.0.0.1", "limits.internal:9379"} {
		expect(t, n, privatePaths, http.StatusOK, "Host", host)
	}
	for _, host := range []string{"other.example", "localhost.other.example", "127.0.0.1.other.example:9379", "limits.internal.example"} {
		expect(t, n, privatePaths, http.StatusForbidden, "Host", host)
		expect(t, n, openPaths, http.StatusOK, "Host", host)
	}
	for _, site := range []string{"cross-site", "same-site"} {
		expect(t, n, privatePaths[:1], http.StatusOK, "Sec-Fetch-Site", site)
		expect(t, n, privatePaths[1:], http.StatusForbidden, "Sec-Fetch-Site", site)
	}
	expect(t, n, []string{"/debug/pprof/cmdline"}, http.StatusNotFound)
	expect(t, n, []string{"/api/user?service=s", "/api/user?user=a&address=x", "/api/user?service=s&user=" + strings.Repeat("x", 513)}, http.StatusBadRequest)
	expect(t, n, []string{"/api/overview?seconds=-5&rows=-5", "/api/overview?seconds=99999999999999999999&rows=99999999999999999999"}, http.StatusOK)
}

func TestThePasswordGuardsUsersAndRules(t *testing.T) {
	n := harness.NodeFor(t, harness.Options{Password: "pä:ss", Args: []string{"--adminpass", "root"}})
	expect(t, n, openPaths, http.StatusOK)
	for _, headers := range [][]string{nil, basic(""), basic("pä")} {
		expect(t, n, privatePaths, http.StatusUnauthorized, headers...)
	}
	for _, password := range []string{"pä:ss", "root"} {
		expect(t, n, privatePaths[:4], http.StatusOK, append(basic(password), "Host", "any.example")...)
		expect(t, n, privatePaths[4:], http.StatusNotFound, basic(password)...) // profiles were not asked for
	}
}

func TestTheHTTPPortIsNoWayAroundTLS(t *testing.T) {
	certificates := harness.CertificatesFor(t)
	n := harness.NodeFor(t, harness.Options{TLS: certificates, Args: []string{"--pprof", "--tls-ca-cert-file", certificates.CAFile}})
	expect(t, n, openPaths, http.StatusOK)
	expect(t, n, privatePaths, http.StatusTemporaryRedirect, "X-Forwarded-Proto", "https")

	anonymous := certificates.ClientConfig()
	anonymous.Certificates = nil
	for _, path := range privatePaths {
		url := strings.Replace(n.URL(path), "http:", "https:", 1)
		if status, _, err := fetch(&http.Transport{TLSClientConfig: certificates.ClientConfig()}, url); status != http.StatusOK {
			t.Errorf("%s with a certificate: %d, %v", path, status, err)
		}
		if status, _, err := fetch(&http.Transport{TLSClientConfig: anonymous}, url); err == nil {
			t.Errorf("%s without a certificate: %d", path, status)
		}
	}
}
