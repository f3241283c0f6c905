package script

import (
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/redis/script/interp"
)

var realClock = interp.Clock

// A script that must finish runs on a clock by which every lap takes the same time, however slow the machine is.
func TestMain(m *testing.M) {
	var readings atomic.Int64
	interp.Clock = func() time.Duration { return time.Duration(readings.Add(1)) * 25 * time.Microsecond }
	m.Run()
}

// evalTimed is for a script that the meter must stop, which on a slower machine it only does sooner.
func evalTimed(call *command.Call, source string) string {
	steady := interp.Clock
	defer func() { interp.Clock = steady }()
	interp.Clock = realClock
	return evalAlone(call, source)
}

func evalAlone(call *command.Call, source string) string {
	call.ScriptWork = command.ScriptWork{}
	return eval(call, source)
}

func TestAScriptCanGoThroughALongLog(t *testing.T) {
	call := newCall(t)
	for first := 0; first < 100_000; first += 1000 {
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
		all + "return all": "*100000\r\n",
		"return #cjson.encode(cjson.decode('[' .. ('1,'):rep(9000) .. '1]'))": ":18003\r\n",
	} {
		if got := evalAlone(call, source); !strings.Contains(got, want) {
			t.Errorf("%s: got %.200q, want %q", source, got, want)
		}
	}
	if eval(call, "for i = 1, 3 do "+all+"end"); call.ScriptWork.Items != maxHoldItems {
		t.Errorf("scripts in a row earned for %d items", call.ScriptWork.Items)
	}
	const counted = "redis.call('del', '{k}reads') while true do " + all + "redis.call('incr', '{k}reads') end"
	if got := evalAlone(call, counted); !strings.Contains(got, "steps") {
		t.Errorf("a loop that reads the set got %.200q", got)
	}
	if got := evalAlone(call, "return redis.call('get', '{k}reads')"); got != "$1\r\n7\r\n" {
		t.Errorf("a loop read the set %q times", got)
	}
	if got := evalTimed(call, all+"while true do all = {all} all[8000] = 1 end"); !strings.Contains(got, "steps") {
		t.Errorf("a loop that fills memory got %.200q", got)
	}
}

func TestLongRepliesInARowShareAnAllowance(t *testing.T) {
	const source = "local t = {} for i = 1, 20 do t = {t, t} end return t" // 8 MB
	call := newCall(t)
	for i, want := range []string{"*2", "*2", "-ERR the script has run, but"} {
		if got := eval(call, source); !strings.HasPrefix(got, want) {
			t.Errorf("script %d got %.100q", i, got)
		}
	}
	if got := eval(call, "return {1, 2}"); got != "*2\r\n:1\r\n:2\r\n" {
		t.Errorf("a short reply became %q", got)
	}
}

func TestSlowInstructionsAreStoppedByTheirTime(t *testing.T) {
	steady := interp.Clock
	defer func() { interp.Clock = steady }()
	const source = "for i = 1, 10000 do end return 1"
	for slowness, want := range map[time.Duration]string{10: ":1", 1000: "steps"} {
		interp.Clock = func() time.Duration { return slowness * steady() }
		if got := eval(newCall(t), source); !strings.Contains(got, want) {
			t.Errorf("%d times slower: got %q", slowness, got)
		}
	}
}

func TestAStallIsNotTheScriptsWork(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const pause = 300 * time.Millisecond
	before := realClock()
	time.Sleep(pause)
	if took := realClock() - before; took >= pause && runtime.GOOS == "linux" {
		t.Errorf("a sleep counted as %v", took)
	}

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
