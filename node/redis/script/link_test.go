package script

import (
	"fmt"
	"strings"
	"testing"
)

// A long script is run without being linked, so the same source after many functions shows what the answer must be.
func TestLinkingChangesNoResult(t *testing.T) {
	padding := strings.Repeat("do local _ = function() end end ", 1000)
	call := newCall(t)
	for source, want := range map[string]string{
		"local math = {floor = function() return 7 end} return math.floor(1.5)":                                    ":7",
		"local other = {pi = 7} return (other or math).pi":                                                         ":7",
		"local m, n = math, 0 ::top:: local pi = m.pi m = {pi = 7} n = n + 1 if n < 2 then goto top end return pi": ":7",
		"local m = math local pi = m.pi return m == math and m.floor == _G.math.floor and pi":                      ":3",
		"return redis.missing == nil and redis.call == redis['c' .. 'all']":                                        ":1",
		"if false then missing() end return missing":                                                               "nonexistent global variable 'missing'",
		"local call = redis.call call('set', KEYS[1], 7) return call('get', KEYS[1]) + 0":                          ":7",
		"redis.call('set', KEYS[1], redis.call('exists', 'k') * 0 + 7) return redis.call('get', 'k') + 0":          ":7",
		"redis.pcall('nonsense') return redis.pcall('set', KEYS[1], 1).ok":                                         "OK",
		"local function f() redis.call('nonsense') end return select(2, pcall(f))":                                 "Unknown Redis command",
		"local keys = KEYS KEYS[1] = 7 return (function() return keys == KEYS and KEYS[1] end)()":                  ":7",
		"\nmath.random('x')": "user_script:2: bad argument #1 to 'random'",
	} {
		for _, source := range []string{source, padding + source} {
			if got := evalAlone(call, source); !strings.Contains(got, want) {
				t.Errorf("%s (%d bytes): got %q, want %q", strings.TrimPrefix(source, padding), len(source), got, want)
			}
		}
	}
}

func TestManyScriptsTakeTurns(t *testing.T) {
	call := newCall(t)
	for i := range 2000 {
		if got := evalAlone(call, fmt.Sprintf("return math.floor(%d.5)", i)); got != fmt.Sprintf(":%d\r\n", i) {
			t.Fatalf("script %d: got %q", i, got)
		}
	}
}
