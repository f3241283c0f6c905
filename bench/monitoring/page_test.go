package monitoring

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A tab is a page open in Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(harness.Need(t, "chromium")), chromedp.WSURLReadTimeout(harness.Patience))
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := &tab{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	harness.Check(b.t, chromedp.Do(b.ctx, steps...))
}

// await waits until an expression's value, as text, matches a pattern.
func (b *tab) await(expression, pattern string) {
	b.t.Helper()
	harness.Check(b.t, harness.Eventually(func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		if err == nil && !regexp.MustCompile(pattern).MatchString(text) {
			err = fmt.Errorf("%s is %q, want %s", expression, text, pattern)
		}
		return err
	}))
}

// awaitText is await for the texts of some elements, joined by bars.
func (b *tab) awaitText(selector, pattern string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent).join('|')", selector), pattern)
}

// watchConsole returns a check that nothing has been written to it.
func (b *tab) watchConsole() (check func()) {
	ctx, stop := context.WithCancel(b.ctx)
	messages := chromedp.Console(ctx)
	return func() {
		defer stop()
		b.await("console.log('end')", "")
		for message, err := range messages {
			if harness.Check(b.t, err); message.Text == "end" {
				return
			}
			b.t.Errorf("console: %v", message)
		}
	}
}

func TestStatusPage(t *testing.T) {
	const markup, binary = `<script>document.title='x'</script><img src=x onerror=alert(1)>`, "\xff\x00é"
	b := openTab(t)
	nodes := harness.ClusterFor(t, 3, harness.Options{Password: "secret"}).Nodes
	call(t, nodes[1], 1, "RATELIMIT.RULE", "SET", "SERVICE", markup, "LIMIT", 5, "1h")
	call(t, nodes[1], 1, "RATELIMIT.RULE", "SET", "USER", markup, "SERVICE", "export", "UNLIMITED", "FOR", "2h")
	checkConsole := b.watchConsole()
	b.do(chromedp.Navigate(strings.Replace(nodes[0].URL("/"), "//", "//me:secret@", 1)))
	b.awaitText("#verdict, #top", `^Healthy\|Nobody was throttled`)

	call(t, nodes[1], 35, "RATELIMIT", markup, markup)
	call(t, nodes[2], 15, "RATELIMIT", binary, "search", "LIMIT", 3, "1d")
	quoted := regexp.QuoteMeta(markup)
	b.awaitText("#top td", `^`+quoted+`\|`+quoted+`\|30\|\|5/1h\|.*\|"\\xff\\x00é"\|search\|12\|\|3/1d\|`)
	b.awaitText("#share, #keys", `^· 84%\|2$`)
	b.awaitText("#services .name", `^`+quoted+`\|search$`)
	b.awaitText("#rules td", `100/10sbuilt in\|`+quoted+`\|export\|unlimitedoverride, 1h left\|everyone\|`+quoted+`\|5/1h$`)
	b.awaitText("#rings text", `^now\|5\|of 5 in 1h\|full for 5\dm$`)
	b.await("document.querySelectorAll('#chart .curve').length", "^2$")

	b.do(chromedp.Click("#top tr:nth-child(2) button"))
	b.awaitText("#rings text", `\|3\|of 3 in 1d\|full for 23h$`)
	call(t, nodes[0], 4, "RATELIMIT", "carol", markup, "LIMIT", 2, "1h") // the rule's window, with a lower limit
	b.do(chromedp.Click("#top tr:nth-child(3) button"))
	b.awaitText("#rings text, #why", `^now\|2\|of 2 in 1h\|full for 5\dm\|5/1h, .* The last denial was under 2/1h`)
	b.do(chromedp.SetValue("[name=service]", "search"), chromedp.SetValue("[name=user]", "nobody"), chromedp.Click("#lookup button"))
	b.awaitText("#rings text, #why", `^now\|0\|of 100 in 10s\|100 left\|100/10s, by the built-in default`)

	call(t, nodes[1], 5000, "EXISTS", "counter")
	b.awaitText("#commands", `^([5-9]\d\d|\d,\d+)$`) // over ten seconds, or the node's life if that is shorter

	nodes[2].Kill()
	b.awaitText("#verdict, #keys, #partitions", `^1 node down\|3\|2 of 3 up`)
	b.awaitText(".node.bad", `^`+regexp.QuoteMeta(nodes[2].Addr())+`lost \d+s ago`)
	b.await("[document.scripts.length, document.images.length, document.title]", `^1,1,⚠ 1 node down`)
	b.do(chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile))
	b.await("document.documentElement.scrollWidth", "^360$")
	checkConsole()

	nodes[0].Kill()
	b.awaitText("#verdict", "^No answer from this node")
}

var screenshots = flag.String("screenshots", "", "a folder for pictures of the demo's status page")

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("this is for -screenshots")
	}
	s, b := startDemo(t), openTab(t)
	defer b.watchConsole()()
	time.Sleep(time.Minute) // to fill the chart
	b.do(chromedp.Navigate(s.Cluster.Nodes[0].URL("/#user=partner-acme&service=checkout")))
	b.awaitText("#rings text", "of 100")
	b.save("light", "light", 1280)
	b.save("dark", "dark", 1280)
	s.Cluster.Nodes[2].Kill()
	b.awaitText("#verdict", "1 node down")
	b.save("node-lost", "light", 1280)
	b.save("phone", "dark", 390)
}

func (b *tab) save(name, scheme string, width int64) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	harness.Check(b.t, err)
	b.do(chromedp.EmulateViewport(width, 800), chromedp.Sleep(200*time.Millisecond))
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	harness.Check(b.t, err)
	harness.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
}
