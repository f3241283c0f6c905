package script

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

func evalAlone(call *command.Call, source string) string {
	call.ScriptWork = command.ScriptWork{}
	return eval(call, source)
}

func TestAScriptCanGoThroughAFullSortedSet(t *testing.T) {
	call := newCall(t)
	for first := 0; first < value.MaxItems; first += 1000 {
		evalAlone(call, fmt.Sprintf("for i = %d + 1, %[1]d + 1000 do redis.call('zadd', 'k', i, struct.pack('Bc0I', 8, ('%%08d'):format(i), 2)) end", first))
	}
	const all = "local all = redis.call('zrangebyscore', 'k', 0, 'inf') "
	for source, want := range map[string]string{
		// As Redisson sums the permits that have expired, and then those in use.
		"local sum = 0 for pass = 1, 2 do " + all +
			"for _, v in ipairs(all) do local id, n = struct.unpack('Bc0I', v) sum = sum + n end end return sum": ":400000\r\n",
		"local all, sum = redis.call('zrange', 'k', 0, -1, 'withscores'), 0 for i = 2, #all, 2 do sum = sum + all[i] end return sum": ":5000050000\r\n",
		all + "local copy = {} for _, v in pairs(all) do copy[#copy + 1] = v end return copy[100000] == all[100000] and #copy":       ":100000\r\n",
		all + "local second = all[2] table.remove(all, 1) table.remove(all) table.insert(all, 9000, 'x') " +
			"return all[1] == second and all[9000] == 'x' and #all": ":99999\r\n",
		"return #cjson.encode(cjson.decode('[' .. ('1,'):rep(9000) .. '1]'))": ":18003\r\n",
		"while true do " + all + "end":                                        "steps",
		all + "while true do all = {all} all[8000] = 1 end":                   "steps",
	} {
		if got := evalAlone(call, source); !strings.Contains(got, want) {
			t.Errorf("%s: got %.200q, want %q", source, got, want)
		}
	}
	if eval(call, "for i = 1, 3 do "+all+"end"); call.ScriptWork.Items != maxHoldItems {
		t.Errorf("scripts in a row earned for %d items", call.ScriptWork.Items)
	}
}

func TestAStallIsNotTheScriptsWork(t *testing.T) {
	r := newRunner()
	r.Define("stall", r.NewFunction(func(*lua.LState) int {
		done := make(chan []byte)
		go func() {
			time.Sleep(15 * time.Millisecond)
			done <- make([]byte, 8<<20)
		}()
		runtime.KeepAlive(<-done)
		return 0
	}))
	s, _ := Compile([]byte("for i = 1, 10 do stall() for j = 1, 300 do end end"))
	if err := r.run(s, nil, new(command.ScriptWork), &command.Reply{}); err != nil {
		t.Error(err)
	}
}
