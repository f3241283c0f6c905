package routes

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/cmd/ringlimit-gateway/upstream"
	"github.com/ringlimit/ringlimit/resp/client"
	"github.com/ringlimit/ringlimit/resp/client/httplimit"
)

const refused = "(refused)"

type held struct {
	io.ReadCloser
	text string
}

func (h held) Held() []byte { return []byte(h.text) }

// valueOf is what a source finds in a request to the route /repos/{id}.
func valueOf(t testing.TB, kind, key string, r *http.Request) string {
	d := newDraft(&Defaults{})
	if err := d.setPath("/repos/{id}"); err != nil {
		t.Fatal(err)
	}
	find, err := sourceKinds[kind](d, key)
	if err != nil {
		t.Fatal(err)
	}
	value, err := find(r, &httplimit.Caller{})
	if err != nil {
		return refused
	}
	return value
}

func TestAnAttributeHasOneValueOrTheRequestIsRefused(t *testing.T) {
	check := func(kind, key string, make func(string) *http.Request, cases map[string]string) {
		for given, want := range cases {
			if got := valueOf(t, kind, key, make(given)); got != want {
				t.Errorf("%s in %s: got %q, want %q", kind, given, got, want)
			}
		}
	}
	get := func(target string) *http.Request { return httptest.NewRequest(http.MethodGet, target, nil) }
	check("path", "id", get, map[string]string{
		"/repos/Web": "web", "//repos//w%65b;v=1/issues/a%2Fb": "web", "/repos/web/%20": "web", "/other": "",
		"/repos/a%2Fb": refused, "/repos/%20/web": refused, "/repos%2Fweb": refused, "/./repos/web": refused,
	})
	check("query", "k", get, map[string]string{
		"/?k=a+b&key=c": "a b", "/?%6b=a": "a", "/": "", "/?k=a&k=a": refused, "/?k=a&%6b=b": refused, "/?K=a": refused,
		"/?k=a&k[]=b": refused, "/?x=1;k=b": refused,
	})
	withHeaders := func(lines string) *http.Request {
		r := get("/")
		r.Body = held{text: `{"name":"a","form":"&name=b&","+AG4-ame":"in UTF-7"}`}
		for line := range strings.SplitSeq(lines, "|") {
			name, value, _ := strings.Cut(line, ":")
			r.Header.Add(name, value)
		}
		return r
	}
	check("json", "name", withHeaders, map[string]string{
		"Content-Type:application/json": "a", "Content-Type:Application/vnd.api+JSON; charset=UTF-8": "a",
		"Accept:*/*": refused, "Content-Type:application/x-www-form-urlencoded": refused,
		"Content-Type:application/json; charset=utf-7": refused, "Content-Type:application/json|Content-Encoding:br": refused,
		"Content-Type:application/json|Content-Type:application/x-www-form-urlencoded": refused,
	})
	check("header", "x-project", withHeaders, map[string]string{
		"X-Project: Web ": "Web", "X-Other:a": "", "X-Project:a|x-project:b": refused, "X_Project:b": refused,
		"X-Project:a|Connection:close, x-project": refused,
	})
	check("json", "params.name", withBody, map[string]string{
		`{"name":"x","params":{"a":[{"name":1}],"n\u0061me":"s\u0075m"}}`: "sum", `{"params":{"name":12}}`: "12",
		``: "", `{}`: "", `{"params":[1]}`: "", `{"params":{"name":null}}`: "",
		`{"params":{"name":"a","name":"b"}}`: refused, `{"params":{"name":"a"},"params":{}}`: refused,
		`{"params":{"name":"a"},"Params":{"name":"b"}}`: refused, `{"paramſ":{"name":"b"}}`: refused,
		`{"params":{"name":["a"]}}`: refused, `[{"params":{"name":"a"}}]`: refused, `{}{"params":{"name":"a"}}`: refused,
		`{"params":{"name":"a"}`: refused, `params.name=a`: refused,
	})
}

func withBody(text string) *http.Request {
	return &http.Request{Body: held{text: text}, Header: http.Header{"Content-Type": {"application/json"}}}
}

func FuzzJSONSource(f *testing.F) {
	f.Add(`{"a":{"b":"c","d":[1,{"b":2}]},"e":null}`)
	f.Fuzz(func(t *testing.T, body string) {
		value, err := findInBody([]byte(body), []string{"a", "b"})
		if err != nil {
			return
		}
		var top, inner map[string]json.RawMessage
		if err := json.Unmarshal([]byte(body), &top); err != nil {
			t.Fatal(err)
		}
		var want string
		if json.Unmarshal(top["a"], &inner) == nil && json.Unmarshal(inner["b"], &want) == nil && value != want {
			t.Errorf("got %q, and encoding/json %q", value, want)
		}
	})
}

func TestARefusalNamesTheAttributesSource(t *testing.T) {
	table, err := parse("routes: [{with: {Q: {query: k}}}]")
	if err != nil {
		t.Fatal(err)
	}
	_, err = table.routes[0].Describe(httptest.NewRequest(http.MethodGet, "/?k=1&k=2", nil), nil)
	if !errors.Is(err, client.ErrInvalid) || !strings.HasSuffix(err.Error(), "query k: it has more than one value") {
		t.Error(err)
	}
}

func TestBadAttributesAndUnitsInARoute(t *testing.T) {
	for _, c := range []struct {
		defaults    Defaults
		route, want string
	}{
		{Defaults{}, "with: {Account: {header: X-A}}", "--account-header"},
		{Defaults{}, "with: {group: {query: g}}", "--group-header"},
		{Defaults{}, "with: {user: {json: u}}", "cannot give the user"},
		{Defaults{}, "with: {a-b: {query: k}}", "cannot name an attribute"},
		{Defaults{}, "with: {a: X-A}", "claim, header, json, path, query"},
		{Defaults{}, "with: {a: {query: k, header: X-A}}", "exactly one"},
		{Defaults{}, "with: {a: {query: }}", "is empty"},
		{Defaults{}, "with: {a: {claim: org}}", "--jwt-keys"},
		{Defaults{}, "with: {a: {header: host}}", "other than Host"},
		{Defaults{}, "with: {a: {json: a..b}}", "names with dots"},
		{Defaults{}, `path: "/a/{id}", with: {a: {path: name}}`, "must have {name}"},
		{Defaults{}, `path: "/{id}/{id}", with: {a: {path: id}}`, "only once"},
		{Defaults{ForwardAuth: true}, "with: {a: {json: a}}", "needs the body"},
		{Defaults{Envoy: true}, "with: {a: {header: X-A}}", "--envoy-listen"},
		{Defaults{Envoy: true}, "cost: {input: 1}", "--envoy-listen"},
		{Defaults{ForwardAuth: true}, "cost_header: {input: X-A}", "needs the response"},
		{Defaults{}, "cost: {calls: 1}", "word of the grammar"},
		{Defaults{}, "cost: {input: -1}", "cost must"},
		{Defaults{}, "cost_header: {input: X-A, cost: x-a}", "two units"},
		{Defaults{}, "limits: unlimited, cost_header: {input: X-A}", "counts nothing"},
		{Defaults{}, "cost: {a: 1, b: 1, c: 1, d: 1, e: 1, f: 1, g: 1, h: 1}, cost_header: {a: A, i: I}", "at most 8 units"},
	} {
		c.defaults.Pools = upstream.NewPools(0)
		if _, err := Parse([]byte("routes: [{"+c.route+"}]"), c.defaults); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.route, err, c.want)
		}
	}
}
