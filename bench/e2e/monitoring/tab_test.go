package monitoring

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/ringlimit/ringlimit/bench/e2e/chromium"
	"github.com/ringlimit/ringlimit/bench/harness"
)

// A tab is a page open in Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, options ...chromedp.ExecAllocatorOption) *tab {
	b := &tab{t, chromium.Open(t, options...)}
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

var screenshots = flag.String("screenshots", "", "a folder for pictures of the demo's status page")

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("this is for -screenshots")
	}
	s, b := startDemo(t), openTab(t)
	defer b.watchConsole()()
	call(t, s.Cluster.Nodes[1], 4, "RATELIMIT", "early", "search", "LIMIT", 3, "1h")
	time.Sleep(time.Minute + 5*time.Second) // to fill the chart, and for that denial to leave the throttled list
	b.do(chromedp.Navigate(s.Cluster.Nodes[0].URL("/#user=early&service=search")))
	b.awaitText("#report h3 .tag, .counts .limit", `^blocked for 5\dm\w*\|3/1h`)
	b.do(chromedp.Navigate(s.Cluster.Nodes[0].URL("/#user=partner-acme&service=checkout")))
	b.awaitText(".dials text", "of 100")
	b.awaitText("#verdict", "^Healthy")
	b.save("light", "light", 1280)
	b.do(chromedp.Navigate(s.Cluster.Nodes[0].URL("/#user=agent-1&service=llm")))
	b.awaitText(".counts", "calendar month")
	b.save("dark", "dark", 1024)
	s.Cluster.Nodes[2].Kill()
	b.awaitText("#verdict", "1 node down")
	time.Sleep(5 * time.Second)
	b.do(chromedp.Navigate(s.Cluster.Nodes[0].URL("/#user=password-guesser-1")), chromedp.Reload())
	b.awaitText(".counts", "login")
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
