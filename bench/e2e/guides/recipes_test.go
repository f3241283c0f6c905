package guides

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// Each recipe's command prints "allowed" or "refused" for one call of carol's, or "raised".
var recipes = map[string]string{
	"python.md": `python3 -c '
import limiter
limiter.ALLOW_WHEN_AWAY = False
try: print("allowed" if limiter.check(("carol", "search"))[0][0] else "refused")
except Exception: print("raised")'`,
	"node.md": `node --input-type=module -e '
import fs from "node:fs";
fs.writeFileSync("strict.mjs", fs.readFileSync("limiter.mjs", "utf8").replace("allowWhenAway = true", "allowWhenAway = false"));
const { check } = await import("./strict.mjs");
console.log(await check("carol", "search").then((r) => (r.allowed ? "allowed" : "refused"), () => "raised"));
process.exit()'`,
}

// loseFirstReply forwards to a node, but hangs up in place of the first reply to RATELIMIT.
func loseFirstReply(t *testing.T, addr string) (proxy string, lost *atomic.Bool) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	lost = new(atomic.Bool)
	relay := func(client net.Conn) {
		defer client.Close()
		node, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		defer node.Close()
		go func() { _, _ = io.Copy(node, client) }()
		for buffer := make([]byte, 64<<10); ; {
			n, err := node.Read(buffer)
			if err != nil || strings.HasPrefix(string(buffer[:n]), "*6\r\n:") && !lost.Swap(true) {
				return
			}
			_, _ = client.Write(buffer[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String(), lost
}

func TestRecipesSurviveAStoreInTrouble(t *testing.T) {
	for page, command := range recipes {
		t.Run(page, func(t *testing.T) {
			r := newReader(t, harness.NodeFor(t, harness.Options{}))
			r.follow("../../../docs/guides/" + page)
			ask := func(addr string) string { return r.run("RINGLIMIT_URL=redis://" + addr + " " + command) }

			proxy, lost := loseFirstReply(t, r.node.Addr())
			got := ask(proxy) // a busy machine may use up the deadline before the second try
			if left := r.run("redis-cli --csv RATELIMIT.PEEK carol search"); got == "raised" || !lost.Load() || !strings.HasPrefix(left, "1,100,99,") {
				t.Errorf("with a lost reply: %s, and then %s", got, left)
			}
			if got := ask(harness.NodeFor(t, harness.Options{Password: "sesame"}).Addr()); got != "raised" {
				t.Errorf("without the password: %s", got)
			}
			harness.Check(t, r.node.Freeze())
			if got := ask(r.node.Addr()); got != "refused" {
				t.Errorf("with the store frozen: %s", got)
			}
			r.node.Kill()
			if got := ask(r.node.Addr()); got != "refused" {
				t.Errorf("with the store gone: %s", got)
			}
		})
	}
}
