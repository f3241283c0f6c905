package gossip

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLogIsLevelledAndLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		l := newLogger(slog.New(slog.NewTextHandler(&out, nil)))
		for range 2 {
			fmt.Fprintln(l, "[DEBUG] memberlist: Stream connection")
			fmt.Fprintln(l, "[WARN] memberlist: Got ping for unexpected node 'a#1'")
			for i := range 100 {
				fmt.Fprintln(l, "[ERR] memberlist: bad packet", i)
			}
			time.Sleep(logPause)
		}
		want := `level=WARN msg="gossip trouble" detail="bad packet 0"`
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		if len(lines) != 2 || !strings.HasSuffix(lines[0], want) || !strings.HasSuffix(lines[1], want+" suppressed=99") {
			t.Errorf("log:\n%s", &out)
		}
	})
}
