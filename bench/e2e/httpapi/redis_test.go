package httpapi

import (
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestUpstashProtocol(t *testing.T) {
	t.Parallel()
	// One of the two nodes would redirect a Redis client for any key.
	for _, node := range harness.ClusterFor(t, 2, withAPI("--cluster-redirect")).Nodes {
		for _, s := range []step{
			{"/redis/0", `["SET","k",1798891234567]`, 200, `{"result":"OK"}`},
			{"/redis/0/pipeline", `[["INCR","k"],["NOPE"],["PING"]]`, 200, `[{"result":1798891234568},{"error":"ERR unknown`},
			{"/redis/0/pipeline", `[]`, 200, `[]`},
			{"/redis/0/multi-exec", `[]`, 200, `[]`},
			{"/redis/1/multi-exec", `[["SET","k","\u00e9"],["INCR","k"],["GET","k"]]`, 200, `range"},{"result":"é"}]`},
			{"/redis/1/multi-exec", `[["DEL","k"],["GET"]]`, 400, `{"error":"ERR wrong number`},
			{"/redis/1/pipeline", `[["DEL","k"],["SELECT",0]]`, 400, `about a connection`},
			{"/redis/1/pipeline", `[["DEL","k"],["GET",{}]]`, 400, `must be an array`},
			{"/redis/1/pipeline", `[["DEL","k"]`, 400, `must be an array`},
			{"/redis/1/del/k", "", 405, `only POST`},
			{"/redis/1", `["GET","k"]`, 200, `{"result":"é"}`},
			{"/redis/1", `["INCR","k"]`, 400, `{"error":"ERR value is not`},
			{"/redis/1", `["DEL"` + strings.Repeat(",1", 128<<10) + `]`, 400, `at most 131072 arguments`},
			{"/redis/0/pipeline", `[["RATELIMIT.RULE","SET","USER","m","LIMIT",0,"1s"]]`, 200, `[{"result":`},
			{"/v1/check", `{"user":"m","service":"s"}`, 200, `{"allowed":false,"limit":0,`},
			{"/redis/16", `["PING"]`, 400, `from 0 to 15`},
			{"/redis", `["PING"]`, 400, `from 0 to 15`},
		} {
			caller{Node: node}.expect(t, s)
		}
	}
}
