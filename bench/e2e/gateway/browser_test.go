package gateway

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ringlimit/ringlimit/bench/e2e/chromium"
	"github.com/ringlimit/ringlimit/bench/harness"
)

// putting is a page that sends six PUTs, each after a preflight, and shows what it could read of the responses.
const putting = `<!doctype html><script type=module>
const seen = []
for (let i = 0; i < 6; i++) {
	try {
		const r = await fetch(new URLSearchParams(location.search).get("api") + "/" + i, {method: "PUT", body: "x", credentials: "include"})
		const detail = r.ok ? "" : " " + (r.headers.get("Retry-After") > 0) + " " + (await r.json()).status
		seen.push(r.status + " " + r.headers.get("X-RateLimit-Remaining") + detail)
	} catch { seen.push("hidden") }
}
document.title = seen.join(", ")
</script>`

func TestABrowserReadsRefusals(t *testing.T) {
	t.Parallel()
	ctx := chromium.Open(t)

	page := startApp(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, putting) })
	api := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", page.URL)
		w.Header().Set("Access-Control-Allow-Methods", "PUT")
		w.Header().Set("Access-Control-Allow-Credentials", "true")
		w.Header().Set("Access-Control-Expose-Headers", "X-Own")
	}
	for origins, want := range map[string]string{
		page.URL: "200 3, 200 2, 200 1, 200 0, 429 0 true 429, 429 0 true 429",
		origin:   "200 3, 200 2, 200 1, 200 0, hidden, hidden",
	} {
		s := startStack(t, "[{limits: 4/1m}]", api, "--cors-origins", origins)
		harness.Check(t, chromedp.Do(ctx, chromedp.Navigate(page.URL+"?api=http://"+s.addr)))
		var seen string
		eventually(t, "the page is done", func() bool {
			seen, _ = chromedp.Run(ctx, chromedp.Evaluate[string]("document.title"))
			return seen != ""
		})
		equal(t, "with --cors-origins "+origins, seen, want)
		equal(t, "preflights", s.metric(t, "decisions_total", `service="preflight"`), 6)
	}
}
