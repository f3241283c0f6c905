// Package chromium starts a browser for the tests that need a real one.
package chromium

import (
	"context"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// Open returns the context of a tab in a new browser, which closes when the test ends.
func Open(t *testing.T, options ...chromedp.ExecAllocatorOption) context.Context {
	t.Helper()
	options = slices.Concat(chromedp.DefaultExecAllocatorOptions[:], options)
	options = append(options, chromedp.ExecPath(harness.Need(t, "chromium")), chromedp.WSURLReadTimeout(harness.Patience))
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	return ctx
}
