package routes

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/upstream"
)

const sample = `
routes:
  - {path: /login, methods: POST, service: login, limits: [5/1m, 20/1h]}
  - {path: /api/export/, methods: [get], service: export, cost: 10, on_failure: deny}
  - {host: admin.example.com, service: admin}
  - {host: "*.example.com", path: /api, service: api}
  - {host: "[::1]", service: six}
  - {path: "/subs/{id}/cancel", service: cancel}
  - {path: "/subs/{id}", service: sub}
  - {path: /$batch/items(1), service: odata}
  - {path: /health, service: health, limits: unlimited}
`

func parse(text string) (*Table, error) {
	return Parse([]byte(text), Defaults{Pools: upstream.NewPools(0)})
}

func sampleTable(t testing.TB) *Table {
	table, err := parse(sample)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func serviceOf(table *Table, host, method, path string) string {
	route, err := table.Match(host, method, path)
	if err != nil {
		return "refused"
	}
	return route.Service
}

func TestEverySpellingMeetsItsRoute(t *testing.T) {
	table := sampleTable(t)
	for want, requests := range map[string][]string{
		"login": {
			"POST /login", "post /login", "POST //login", "POST /./login", "POST /login/", "POST /LOGIN", "POST /%6cogin",
			"POST /%256Cogin", "POST /%2flogin", `POST /\login`, "POST /%5clogin", "POST /login;a=b", "POST /;a/login",
			"POST /login.json", "POST /login%00", "POST /%20login%09", "POST /login/sso", "POST /login%zz", "POST /log%C4%B1n",
		},
		"export": {"GET /api/export", "HEAD /api//export/x", "GET /api;v=1/export", "GET /api%2Fexport", "GET /api/%2e/export"},
		"admin":  {"GET / admin.example.com", "GET / ADMIN.Example.com:443", "GET / admin.example.com.", "GET / admin.example.com.:"},
		"api":    {"GET /api a.example.com", "GET /api/x a.b.example.com:80"},
		"cancel": {
			"POST /subs/1/cancel", "POST /SUBS//1/cancel.json", "POST /subs/a%2Fb/cancel/now", "POST /subs%2Fa%5Cb/cancel",
			"POST /subs/%20/cancel", "POST /subs/;a/cancel", "POST /subs/%2e/1/cancel", "POST /subs/cancel/cancel",
		},
		"sub":   {"GET /subs/1", "GET /subs/cancel", "GET /subs/1/2/cancel", "GET /subs/1/cancelled"},
		"odata": {"GET /$batch/Items(1)"},
		"six":   {"GET / [::1]", "GET / [::1]:8080"},
		"refused": {
			"GET /health/../login", "GET /health/%2e%2e/login", "GET /health/..;/login", "GET /health%2f..%2flogin",
			`GET /health\..\login`, "GET /health/%252e%252e/login", "POST /;a%2fb/login", "GET /%2525252525256c",
		},
		DefaultService: {"GET /subs", "GET /subs/", "GET /subs.json/1", "GET /login", "POST /logins", "POST /x/login", "GET /api example.com", "GET /api badexample.com", "GET /a..b"},
	} {
		for _, request := range requests {
			words := append(strings.Fields(request), "other")
			if got := serviceOf(table, words[2], words[0], words[1]); got != want {
				t.Errorf("%s: got %s, want %s", request, got, want)
			}
		}
	}
}

// serverReadings are the steps that real servers apply to a path, in any order.
var serverReadings = []func(string) string{
	path.Clean,
	strings.ToLower,
	func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
	func(p string) string {
		if decoded, err := url.PathUnescape(p); err == nil {
			return decoded
		}
		return p
	},
}

func checkNoEscape(t *testing.T, table *Table, sent string, seed uint64) (reachesLogin bool) {
	random, read := rand.New(rand.NewPCG(seed, 0)), sent
	for range 4 {
		read = serverReadings[random.IntN(len(serverReadings))](read)
	}
	if read != "/login" && !strings.HasPrefix(read, "/login/") {
		return false
	}
	if got := serviceOf(table, "", "POST", sent); got != "login" && got != "refused" {
		t.Fatalf("a server may read %q as %q, but it is charged to %s", sent, read, got)
	}
	return true
}

func TestNoReadingOfAPathEscapes(t *testing.T) {
	table, random := sampleTable(t), rand.New(rand.NewPCG(1, 2))
	parts := []string{"/", "/", "/", "login", "LOGIN", "%6cogin", "health", ".", "..", "%2e", "%2f", "%252f", `\`, ";", "%3b"}
	reached := 0
	for seed := range uint64(100_000) {
		sent := "/"
		for range random.IntN(7) {
			sent += parts[random.IntN(len(parts))]
		}
		if checkNoEscape(t, table, sent, seed) {
			reached++
		}
	}
	if reached < 1000 {
		t.Errorf("only %d paths led to /login", reached)
	}
}

func FuzzMatch(f *testing.F) {
	f.Add("x/../%6cogin", uint64(1))
	table := sampleTable(f)
	f.Fuzz(func(t *testing.T, sent string, seed uint64) { checkNoEscape(t, table, "/"+sent, seed) })
}

func TestFileAsEditorsSaveIt(t *testing.T) {
	utf16 := "\xff\xfe"
	for _, c := range sample {
		utf16 += fmt.Sprintf("%c\x00", c)
	}
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "BOM": "\ufeff" + sample, "UTF-16": utf16,
		"a quoted version": `version: "1"` + sample,
		"markers":          "---\nversion: 1" + sample + "---\n", "letter case": strings.ReplaceAll(sample, "deny", "Deny"),
	} {
		table, err := parse(text)
		if err != nil || serviceOf(table, "", "POST", "/login") != "login" {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadFileNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                                    "no routes list",
		"routes:\n":                                           "no routes list",
		"routes:\n  -\n":                                      "line 2: route 1 is empty",
		"version: 2\nroutes: []":                              "version 2",
		"routes: []\n---\nroutes: []":                         "second YAML document",
		"```yaml\nroutes: []\n```":                            "Markdown fence",
		"routes:\u00a0\n  - path: /a":                         "no-break space",
		"routes: [{prefix: /a}]":                              "prefix",
		"routes: [{path: /a, path: /b}]":                      "path",
		"routes: [{path: login}]":                             "plain prefix",
		"routes: [{api: claude}]":                             "openai, anthropic or gemini",
		"routes: [{max_output: 5}]":                           "route with an api",
		"routes: [{api: openai, cost: 5}]":                    "takes no cost",
		"routes: [{api: openai, limits: unlimited}]":          "takes no api",
		"routes: [{path: /api/*}]":                            "plain prefix",
		"routes: [{path: '/users/:id'}]":                      "plain prefix",
		"routes: [{host: 'a.com:80'}]":                        "without a port",
		"routes: [{methods: 'GET, POST'}]":                    "not a method",
		"routes: [{service: a b}]":                            "without spaces",
		"routes: [{cost: 1.5}]":                               "cost must be a whole number",
		"routes: [{cost: -1}]":                                "cost must be a whole number",
		"routes: [{limits: 5/1M}]":                            "ambiguous",
		"routes: [{limits: [unlimited, 5/1m]}]":               "must be a count and a window",
		"routes: [{on_failure: open}]":                        "local, allow or deny",
		"routes: [{upstreams: 'app:3000'}]":                   "http://app:3000",
		"routes: [{upstreams: 'http://app/v1'}]":              "no path",
		"routes: [{path: /api}, {path: /API/v1}]":             "line 1: route 1 matches all of route 2's",
		"routes:\n- path: /a\n  body: x":                      "line 3: ",
		"routes:\n- path: /a\n\n  cost: [1]":                  "line 4: cost",
		"routes: [{path: '/a/{x}'}, {path: /a/b/c}]":          "route 1 matches all",
		"routes: [{count_statuses: 6xx}]":                     "[401, 403]",
		"routes: [{count_statuses: 404-401}]":                 "[400-404]",
		"routes: [{count_statuses: 102}]":                     "[401, 403]",
		"routes: [{refusal: {status: 200}}]":                  "from 300 to 599",
		"routes: [{refusal: {headers: [a]}}]":                 "pairs",
		`routes: [{refusal: {headers: {A: "b\nC: d"}}}]`:      "one line",
		"routes: [{refusal: {headers: {content-length: 1}}}]": "sets the header",
		"routes: [{refusal: {headers: {retry-after: 1}}}]":    "sets the header",
		"routes: [{count_statuses: []}]":                      "nothing would count",
		"routes: [{cost_header: 'X-Cost: 5'}]":                "name of a header",
		"routes: [{delay: 2m}]":                               "at most 30s",
		"routes: [{delay: 2s, limits: 5/1s}]":                 "only a token bucket",
		"routes: [{cost_header: X, limits: unlimited}]":       "counts nothing",
		"routes: [{refusal: {body: no}}]":                     "needs a body, and a content_type",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAnotherRoutersPathGetsTheRightSpelling(t *testing.T) {
	for written, want := range map[string]string{
		"/subs/<id>/cancel": "/subs/{id}/cancel", "/subs/<int:sub_id>/cancel": "/subs/{sub_id}/cancel",
		"/subs/:sub/cancel": "/subs/{sub}/cancel", "/subs/[slug]": "/subs/{slug}", "/subs/*/cancel": "/subs/{id}/cancel",
		"^/subs/[^/]+/cancel$": "/subs/{id}/cancel", `/subs/\d+/cancel`: "/subs/{id}/cancel", "/subs/.+/cancel": "/subs/{id}/cancel",
		"~ ^/subs/([0-9]+)/cancel/?$": "/subs/{id}/cancel", "/subs/{id:[0-9]+}": "/subs/{id}", "/cancel$": "/cancel",
		"/api/*": "/api", "/api/**": "/api", "/api/.*": "/api", "/api(/.*)?": "/api", "/api/{rest...}": "/api",
		"login": "/login", "/search?q=1": "/search", "/files/{name}.json": "/files/{id}",
	} {
		_, err := parse("routes:\n- path: '" + written + "'")
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || !strings.HasSuffix(err.Error(), fmt.Sprintf("write %q", want)) {
			t.Errorf("%s: got %v, want %s", written, err, want)
		}
	}
}

func TestWhatAnotherProxyCannotDoIsRefused(t *testing.T) {
	for field, forwardAuthCan := range map[string]bool{
		"count_statuses: 401": false, "cost_header: X-Cost": false, "limits: [5/1s, 2 concurrent]": false, "delay: 1s": true,
		"refusal: {status: 403}": true,
	} {
		text := []byte("routes: [{" + field + "}]")
		_, proxyErr := Parse(text, Defaults{})
		_, authErr := Parse(text, Defaults{ForwardAuth: true})
		_, envoyErr := Parse(text, Defaults{Envoy: true})
		if proxyErr != nil || (authErr == nil) != forwardAuthCan || envoyErr == nil {
			t.Errorf("%s: got %v, %v and %v", field, proxyErr, authErr, envoyErr)
		}
	}
}

func TestStatusesTakeClassesAndRanges(t *testing.T) {
	table, err := parse("routes: [{count_statuses: [101, 301-303, 4XX]}]")
	if err != nil {
		t.Fatal(err)
	}
	got := table.routes[0].CountStatuses
	if len(got) != 104 || fmt.Sprint(got[:6], got[103]) != "[101 301 302 303 400 401] 499" {
		t.Errorf("got %v", got)
	}
}

func TestARouteWithLimitsAndNoServiceIsNamedByWhatItMatches(t *testing.T) {
	for route, want := range map[string]string{
		"path: /Login/, limits: 2/1h": "/login", "path: '/subs/{id}/é b', limits: 2/1h": "/subs/{}/%C3%A9%20b",
		"methods: [put, POST], host: '*.Example.com', limits: 2/1h": "POST,PUT:*.example.com/",
		"limits: 2/1h": DefaultService, "path: /a, cost: 2": DefaultService, "path: /a, service: default, limits: 2/1h": DefaultService,
	} {
		table, err := parse("routes: [{" + route + "}]")
		if err != nil {
			t.Fatal(err)
		}
		if got := table.routes[0].Service; got != want {
			t.Errorf("%s: got %s, want %s", route, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if table, err := parse(text); err == nil && serviceOf(table, "host", "GET", "/") == "refused" {
			t.Error("the root has no route")
		}
	})
}
