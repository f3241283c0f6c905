package script

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/redis/script/interp"
	"github.com/ringlimit/ringlimit/node/redis/values"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

// newCall has a locked shard.
func newCall(t testing.TB) *command.Call {
	table, err := ringbuf.New(1, 8<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	now, commands := clock.New(), command.NewTable(slog.New(slog.DiscardHandler), values.Commands()...)
	table.Shard(0).Lock(now.NowMs())
	denials := &tally.ValueRecorder{Tally: tally.New(nil, 0)}
	return &command.Call{Env: &command.Env{Commands: commands, Table: table, Clock: &now, Shard: table.Shard(0), Denials: denials}}
}

// eval runs a script with the one key "k".
func eval(call *command.Call, source string) string {
	row := &command.Command{Write: true, Parse: parser(Compile)}
	call.Out = nil
	if err := call.Start(call.Env, row, [][]byte{nil, []byte(source), []byte("1"), []byte("k")}); err != nil {
		return "-" + err.Error()
	}
	call.Execute()
	return string(call.Out)
}

func TestRunawayScriptsGetAnError(t *testing.T) {
	const big = "local big = string.rep('a', 60000) "
	const huge = "local huge = string.rep('a', 4000000) "
	for source, want := range map[string]string{
		"while true do end": "steps",
		"while true do pcall(function() while true do end end) end":                           "steps",
		"return pcall(function() while true do end end)":                                      "steps",
		"local function spin() while true do end end return xpcall(spin, spin)":               "steps",
		"local function f() return f() end return f()":                                        "steps",
		"local function f() return 1 + f() end return f()":                                    "stack overflow",
		"local function f() pcall(f) pcall(f) end f()":                                        "steps",
		"local function f(...) return f(1, ...) end f()":                                      "ERR",
		"while true do redis.call('incr', KEYS[1]) end":                                       "steps",
		"return string.rep('x', 1e12)":                                                        "at most 4194304 bytes",
		"return ('xx'):rep(2^62)":                                                             "at most 4194304 bytes",
		"local s = 'x' while true do s = s .. s end":                                          "at most 4194304 bytes",
		"local s = 'x' while true do s = table.concat{s, s} end":                              "at most 4194304 bytes",
		"local s = 'x' while true do s = string.format('%s%s', s, s) end":                     "at most 4194304 bytes",
		"local s = 'x' while true do s = select(2, pcall(error, s)) end":                      "steps",
		"return string.format('%999999999d', 1)":                                              "invalid option",
		big + "return ('x'):rep(100):gsub('x', big)":                                          "at most 4194304 bytes",
		big + "return ('x'):rep(100):gsub('x', function() return big end)":                    "at most 4194304 bytes",
		big + "local t = {} while true do t[big:reverse() .. math.random()] = 1 end":          "steps",
		big + "local t = {} for i = 1, 8000 do t[i] = big end table.sort(t)":                  "steps",
		big + "local t = {} for i = 1, 8000 do t[i] = big end redis.call(unpack(t))":          "a command can have at most 4259840 bytes",
		big + "local other = big:reverse() while big <= other do end":                         "steps",
		huge + "local t = {} while true do t[#t + 1] = huge:upper() end":                      "steps",
		huge + "local other = huge:reverse() while huge <= other do end":                      "steps",
		huge + "return huge:find('[' .. huge .. ']*b')":                                       "steps",
		huge + "return huge:find(huge:sub(2000000) .. 'b', 1, true) or error('none')":         "none",
		huge + "while true do tonumber(huge) end":                                             "steps",
		huge + "while true do redis.call('set', KEYS[1], huge) end":                           "steps",
		huge + "return struct.size(huge:gsub('a', 'b'))":                                      "steps",
		"cjson.decode('[' .. ('{},'):rep(1300000) .. '1]')":                                   "ERR",
		"local i = 0 while true do i = i + 1 redis.call('rpush', '{k}' .. i % 3, i) end":      "steps",
		big + "return big:byte(1, -1)":                                                        "ERR",
		"return ('a'):rep(40):find(('a*'):rep(40) .. 'b')":                                    "steps",
		"return ('a'):rep(40):find(('a?'):rep(40) .. 'b')":                                    "steps",
		"while true do ('a'):rep(100):find('a*a*b') end":                                      "steps",
		"local all while true do all = {all} all[8000] = 1 end":                               "steps",
		"local all while true do all = {all} all.x = 1 end":                                   "steps",
		"local t = {} for i = 1, 1e9 do t[i * 60000] = i end":                                 "steps",
		"local t = {} while true do t[#t + 1] = 1 end":                                        "ERR",
		big + "return big:find('[' .. big .. ']*b')":                                          "steps",
		big + "return big:find('%bab')":                                                       "steps",
		"local t = {} for i = 1, 40 do t = {t, t} end return cjson.encode(t)":                 "steps",
		"cjson.encode_sparse_array(false, 0) return cjson.encode{[2^40] = 1}":                 "steps",
		"cjson.encode_max_depth(1e9) local t = {} t.t = t cjson.encode(t)":                    "excessive nesting",
		"cjson.decode_max_depth(1e9) cjson.decode(('['):rep(60000))":                          "too many nested",
		"local t = {} for i = 1, 8191 do t[i] = 1 end table.insert(t, -2^30, 1)":              "steps",
		"local s = '[' .. ('{\"a\":1},'):rep(8000) .. '1]' while true do cjson.decode(s) end": "steps",
		huge + "return struct.pack('ss', huge, huge)":                                         "at most 4194304 bytes",
		big + "return struct.unpack(('b'):rep(60000), big)":                                   "ERR",
		"local f = (' '):rep(60000) while true do struct.size(f) end":                         "steps",
		"return unpack({}, 1, 1e9)":                                                           "ERR",
		"return table.concat(setmetatable({}, {}), 'x', 1, 1e9)":                              "invalid value",
		"pcall(unpack, {}, 1, 1e9) error('after')":                                            "ERR",
		"local t = {} t[1] = t return t":                                                      "levels",
		"local t = {} for i = 1, 30 do t = {t, t, t} end return t":                            "can have at most 12582912 bytes",
		"return " + strings.Repeat("{", 30_000) + strings.Repeat("}", 30_000):                 "syntax levels",
		"local a = 1 return a" + strings.Repeat("+a", 30_000):                                 "syntax levels",
		"--" + strings.Repeat(" ", MaxSourceBytes):                                            "at most 65536 bytes",
		"return redis.call('get', 'other')":                                                   "same slot",
		"return redis.call('mget', KEYS[1], 'other')":                                         "same slot",
	} {
		call := newCall(t)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run := eval
		if want == "steps" {
			run = evalTimed
		}
		got := run(call, source)
		runtime.ReadMemStats(&after)
		if got[0] != '-' || !strings.Contains(got, want) {
			t.Errorf("%.100s: got %.200q, want an error with %q", source, got, want)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 128<<20 {
			t.Errorf("%.100s: allocated %d MB", source, allocated>>20)
		}
		if got := eval(call, "return 1"); got != ":1\r\n" {
			t.Errorf("after %.100s: got %q", source, got)
		}
	}
}

func TestNothingOutsideIsInReach(t *testing.T) {
	call := newCall(t)
	for name := range strings.FieldsSeq("io os debug package require module dofile loadfile load loadstring print getfenv setfenv newproxy collectgarbage coroutine channel _printregs") {
		if got := eval(call, "return "+name); !strings.Contains(got, "nonexistent global variable") {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestNoStateIsLeftForTheNextScript(t *testing.T) {
	const probe = "return {tostring(rawget(_G, 'left')), tostring(redis.left), tostring(string.left), tostring(math[1]), tostring(('').left), " +
		"tostring(KEYS.left), tostring(getmetatable(1)), tostring(getmetatable(type)), tostring(getmetatable('').left), #KEYS, " +
		"tostring(KEYS[2]), tostring(ARGV[1]), tostring(next(ARGV)), cjson.encode(math.pi), tostring(cjson.left), tostring(getmetatable(cjson.null))}"
	call := newCall(t)
	clean := eval(call, probe)
	for _, source := range []string{
		"left = 1", "local function f() left = 1 end f()", "function left() end", "redis = {left = 1}", "_G.left = 1", "redis.left = 1", "rawset(string, 'left', 1)", "table.insert(math, 1)", "KEYS.left = 1 KEYS[2] = 1", "ARGV[1] = 1 ARGV[3] = 1",
		"setmetatable(1, {})", "setmetatable(type, {})", "setmetatable('', {__index = {left = 1}})", "setmetatable(redis, {__index = {left = 1}})",
		"getmetatable('').left = 1", "getmetatable(redis).__index.left = 1", "string.__index.left = 1",
		"cjson.encode_number_precision(3)", "cjson.left = 1", "setmetatable(cjson.null, {})",
	} {
		// One interpreter runs both, whatever the pool would do.
		r := newRunner()
		var got []byte
		for _, source := range []string{source, probe} {
			s, _ := Compile([]byte(source))
			r.env, r.keys = *call.Env, [][]byte{[]byte("k")}
			var reply command.Reply
			_ = r.run(s, nil, new(command.ScriptWork), &reply)
			got = reply.Out
		}
		if string(got) != clean {
			t.Errorf("after %s: got %q, want %q", source, got, clean)
		}
	}
	seeded := eval(call, "math.randomseed(1) math.random() return tostring(math.random())")
	eval(call, "math.randomseed(1) math.random()")
	if eval(call, "return tostring(math.random())") == seeded {
		t.Error("a seed outlived its script")
	}
}

func TestScriptsInARowShareAnAllowance(t *testing.T) {
	call := newCall(t)
	for range maxHoldSteps / interp.MaxSteps {
		eval(call, "while true do end")
	}
	const modest = "for i = 1, 1000 do end return 1"
	if got := eval(call, modest); !strings.Contains(got, "the scripts just before it on these keys ran too long") {
		t.Errorf("got %q", got)
	}
	call.ScriptWork = command.ScriptWork{}
	if got := eval(call, modest); got != ":1\r\n" {
		t.Errorf("with a new allowance: got %q", got)
	}
}

// No key is evicted while a batch runs, and the table panics when it has no room at all.
func TestScriptsCannotOutgrowTheTable(t *testing.T) {
	call := newCall(t)
	for i := 0; ; i++ {
		call.ScriptWork = command.ScriptWork{}
		got := eval(call, fmt.Sprintf("for i = 1, 200 do redis.call('set', '{k}%d:' .. i, ('v'):rep(1000)) end", i))
		if strings.HasPrefix(got, "-OOM") {
			break
		}
	}
	if used := call.Table.Stats(); used.UsedBytes < used.MaxBytes {
		t.Errorf("writes were refused at %d bytes, under the cap", used.UsedBytes)
	}
	if got := eval(call, "return redis.call('exists', '{k}0:1')"); got != ":1\r\n" {
		t.Errorf("a read got %q", got)
	}
}

func TestAnErrorLeavesNoVariableOpen(t *testing.T) {
	call := newCall(t)
	const counter = "local n = 0 local function add() n = n + 1 end add() "
	for range 10 {
		eval(call, "local a, b = 5, 6 local function f() return a, b end error('x')")
		if got := eval(call, counter+"pcall(function() add() error('x') end) add() return n"); got != ":3\r\n" {
			t.Fatalf("got %q", got)
		}
	}
}

func TestCacheIsBoundedAndKeepsPinnedScripts(t *testing.T) {
	var cache Cache
	pinned, _ := cache.Add([]byte("return 'pinned'"), true)
	const flood = 2000
	for i := range flood {
		if _, err := cache.Add(fmt.Appendf(nil, "return %d --%4000s", i, ""), false); err != nil {
			t.Fatal(err)
		}
	}
	if cache.Get(pinned.ID) == nil || cache.bytes > maxCacheBytes || len(cache.others) > flood/2 {
		t.Errorf("the cache has %d pinned scripts, %d others and %d bytes", len(cache.pinned), len(cache.others), cache.bytes)
	}
}

func FuzzScript(f *testing.F) {
	f.Add("local t = {redis.pcall('incrby', KEYS[1], #KEYS .. 1)} return {t, ('%d'):format(t[1]):gsub('(%d)', '%1')}")
	f.Add("#!lua flags=no-writes\nfor i = 1, 3 do goto x end ::x:: return ...")
	call := newCall(f)
	f.Fuzz(func(t *testing.T, source string) {
		call.ScriptWork = command.ScriptWork{}
		if got := eval(call, source); got == "" || len(got) > command.MaxReplyBytes {
			t.Errorf("got %d bytes", len(got))
		}
	})
}

// Whatever decodes must encode to a text that decodes to the same again.
func FuzzLibraries(f *testing.F) {
	f.Add(`{"a": [1e3, null, "\ud83d\ude00\n", 0x1p2], "": {}}`, ">!4 Bc0 i3 s d")
	s, _ := Compile([]byte(`cjson.encode_invalid_numbers(true)
		for _, f in ipairs{struct.size, struct.pack, struct.unpack} do
			local ok, problem = pcall(f, ARGV[2], ARGV[1], 1, 2)
			assert(ok or not problem:find('runtime error'), problem)
		end
		local ok, value = pcall(cjson.decode, ARGV[1])
		assert(ok or not value:find('runtime error'), value)
		assert(not ok or cjson.encode(cjson.decode(cjson.encode(value))) == cjson.encode(value))`))
	r := newRunner()
	f.Fuzz(func(t *testing.T, text, format string) {
		err := r.run(s, [][]byte{[]byte(text), []byte(format)}, new(command.ScriptWork), &command.Reply{})
		if err != nil && len(text)+len(format) < 1000 && !strings.Contains(err.Error(), "steps") {
			t.Error(err)
		}
	})
}
