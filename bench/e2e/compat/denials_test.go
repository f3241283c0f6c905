package compat

import (
	"regexp"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestDenialsOfRedisCommandsShowInTopAndTheLog(t *testing.T) {
	cluster := harness.ClusterFor(t, 2, harness.Options{})
	w := dial(t, cluster.Nodes[0].Addr(), "2")
	for _, command := range []string{
		"CL.THROTTLE bucket 0 30 86400", "INCREX window UBOUND 2 EX 3600 ENX", "INCREX fraction BYFLOAT 1 UBOUND 3.5",
		"INCREX gauge UBOUND 1 SATURATE",
	} {
		for range 6 {
			w.do(strings.Fields(command)...)
		}
	}
	// The script's words are written over by each of its calls.
	w.do("EVAL", "for i = 1, 300 do redis.call('increx', KEYS[1], 'ubound', 0) redis.call('get', KEYS[2]) end", "2", "{s}cript", "{s}other")
	want := regexp.MustCompile(`^\*4` +
		` \*9 \$\{s\}cript \$increx :300 :0 :0 :-1 :\d+ \$default \$0` +
		` \*9 \$bucket \$cl.throttle :5 :1 :2880000 :28\d{5} :\d+ \$default \$30/1d burst 1` +
		` \*9 \$window \$increx :4 :2 :3600000 :3[56]\d{5} :\d+ \$default \$2/1h` +
		` \*9 \$fraction \$increx :3 :3 :0 :-1 :\d+ \$default \$3$`)
	if got := w.do("RATELIMIT.TOP", "DETAIL"); !want.MatchString(got) {
		t.Errorf("top is %s", got)
	}

	n := harness.NodeFor(t, harness.Options{Args: []string{"--log-throttled", "1"}})
	dial(t, n.Addr(), "2").do("EVAL", "for _, i in ipairs{1, 1, 1, 2, 2} do redis.call('cl.throttle', KEYS[i], 0, 1, 60, 2) end", "2", "{k}a", "{k}b")
	harness.Check(t, n.WaitLog(`"msg":"throttled","user":"{k}a","service":"cl.throttle","limit":1,"window_ms":60000,"retry_after_ms":-1,"count":3`))
	harness.Check(t, n.WaitLog(`"msg":"throttled others","count":2}`))
}
