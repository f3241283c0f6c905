package httpapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ringlimit/ringlimit/bench/e2e/chromium"
	"github.com/ringlimit/ringlimit/bench/harness"
)

const call = `{"user":"u","service":"search"}`

func TestCredentials(t *testing.T) {
	t.Parallel()
	users := fmt.Sprintf("users:\n  app: {%s, can: [decide], services: [search]}\n  help: {%s, can: [read]}\n",
		passwordOf("one"), passwordOf("t:wo"))
	options := withAPI("--users", writeFile(t, users))
	options.Password = "secret"
	node := harness.NodeFor(t, options)
	for token, steps := range map[string][]step{
		"":         {{"/v1/check", call, 401, "WRONGPASS"}, {"/redis/1", `["PING"]`, 401, "WRONGPASS"}},
		"help:one": {{"/v1/check", call, 401, "WRONGPASS"}},
		"app:one":  {{"/v1/check", call, 200, "allowed"}},
		"one": {
			{"/v1/check", `{"user":"u","service":"other"}`, 403, "NOPERM"}, {"/v1/user?name=u", "", 403, "NOPERM"},
			{"/v1/usage?policy=default", "", 403, "NOPERM"}, {"/redis/1", `["SET","k",1]`, 403, "NOPERM"},
		},
		"t:wo":      {{"/v1/user?name=u", "", 200, "counts"}, {"/v1/peek", call, 403, "NOPERM"}},
		"help:t:wo": {{"/v1/settle", `{"user":"u","service":"search","id":"r"}`, 403, "NOPERM"}},
		"secret":    {{"/redis/1", `["SET","k",1]`, 200, "OK"}, {"/redis/1", `["FLUSHALL"]`, 403, "NOPERM"}},
	} {
		for _, s := range steps {
			caller{Node: node, token: token}.expect(t, s)
		}
	}
}

func TestEachGuardHoldsAlone(t *testing.T) {
	t.Parallel()
	node := harness.NodeFor(t, withAPI())
	for name, value := range map[string]string{"Origin": "null", "Sec-Fetch-Site": "same-site", "Host": "rebound.test"} {
		caller{Node: node, header: http.Header{name: {value}}}.expect(t, step{"/v1/check", call, 403, "error"})
	}
	caller{Node: node, header: http.Header{"Content-Type": {"text/plain"}}}.expect(t, step{"/v1/check", call, 415, "error"})
	caller{Node: harness.NodeFor(t, harness.Options{})}.expect(t, step{"/v1/check", call, 404, "--http-api"})
	options := withAPI()
	options.TLS = harness.CertificatesFor(t)
	caller{Node: harness.NodeFor(t, options)}.expect(t, step{"/v1/check", call, 403, "needs https"})
}

// sending is a page that knows the password, and sends a check and a SET in every way that a page has.
const sending = `<!doctype html><body><script type=module>
const api = new URLSearchParams(location.search).get("api")
const json = {"Content-Type": "application/json"}, bearer = {...json, Authorization: "Bearer secret"}
const add = (tag, fields, parent = document.body) => parent.appendChild(Object.assign(document.createElement(tag), fields))
let answered = 0, read = 0
for (const [path, body] of [["/v1/check", '{"user":"u","service":"s","id":"="}'], ["/redis/0", '["SET","k","="]']]) {
	for (const mode of ["cors", "no-cors"]) for (const headers of [{}, json, bearer]) {
		await fetch(api + path, {method: "POST", mode, headers, body, credentials: "include"}).then(r => { answered++; read += r.ok }, () => {})
	}
	const frame = add("iframe", {name: path})
	const form = add("form", {action: api + path, method: "POST", enctype: "text/plain", target: path})
	const [name, value] = body.split("=")
	add("input", {name, value}, form)
	await new Promise(done => { frame.onload = done; form.submit() })
}
await new Promise(done => add("img", {src: api + "/redis/0/set/k/1?_token=secret", onerror: done}))
await fetch(api + "/v1/user?name=u", {headers: bearer}).then(() => read++, () => {})
document.title = answered + " answered, " + read + " read"
</script>`

func TestAPageOnAnotherOriginChangesNothing(t *testing.T) {
	t.Parallel()
	ctx := chromium.Open(t)
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, sending) }))
	defer page.Close()

	for _, password := range []string{"", "secret"} {
		o := withAPI()
		o.Password = password
		c := caller{Node: harness.NodeFor(t, o), token: password}
		for _, origin := range []string{page.URL, strings.Replace(page.URL, "127.0.0.1", "localhost", 1)} {
			harness.Check(t, chromedp.Do(ctx, chromedp.Navigate(origin+"?api="+c.URL(""))))
			harness.Check(t, harness.Eventually(func() error {
				// The requests without CORS do reach the node.
				if title, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.title")); title != "6 answered, 0 read" {
					return fmt.Errorf("the page says %q", title)
				}
				return nil
			}))
		}
		c.expect(t, step{"/redis/0", `["GET","k"]`, 200, `{"result":null}`})
		c.expect(t, step{"/v1/settle", `{"user":"u","service":"s","id":"="}`, 200, `false`})
		c.expect(t, step{"/v1/check", `{"user":"u","service":"s","id":"="}`, 200, `"allowed":true`})
		c.expect(t, step{"/v1/settle", `{"user":"u","service":"s","id":"="}`, 200, `true`})
	}
}
