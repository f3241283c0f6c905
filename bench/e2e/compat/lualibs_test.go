package compat

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// showNumbers keeps a reply from cutting fractions off. The sign of a NaN is the processor's choice.
const showNumbers = `local function show(t)
	for i, v in ipairs(t) do if type(v) == 'number' then t[i] = v ~= v and 'nan' or struct.pack('d', v) end end
	return t
end `

// luaCases each give a script's arguments.
var luaCases = map[string]func(g generator) []string{
	`local j = cjson.new() j.encode_invalid_numbers(true) j.decode_invalid_numbers(ARGV[2])
	local text = j.encode(j.decode(ARGV[1]))
	return text:find('^[^:]*:?[^:]*$') and text or #text -- the order of several keys is not defined`: func(g generator) []string {
		text := g.json(3)
		if at := g.IntN(len(text)); g.IntN(2) == 0 {
			text = text[:at] + g.pick("", "", ",", `"`, `\`, "]", "}", " ", "x", "0", "-", ".", "e", ":") + text[at+g.IntN(2):]
		}
		return []string{text, g.pick("on", "on", "off")}
	},
	`local packed = struct.pack(unpack(ARGV))
	return {packed, show{pcall(struct.size, ARGV[1])}, show{struct.unpack(ARGV[1], packed .. 'abc')}, show{pcall(struct.unpack, ARGV[1], packed, 2)}}`: func(g generator) []string {
		args := []string{""}
		for range g.IntN(6) {
			args[0] += g.pick("", "", "<", ">", "!", "!2", "!4", " ", "x") +
				g.pick("b", "B", "h", "H", "l", "L", "T", "i", "I", "i1", "I3", "i7", "i8", "I12", "f", "d", "s", "c", "c2", "c0")
			args = append(args, g.number())
		}
		return args
	},
	`return bit[ARGV[1]](unpack(ARGV, 2))`: func(g generator) []string {
		name := g.pick(strings.Fields("tobit tohex bnot band bor bxor lshift rshift arshift rol ror bswap")...)
		return []string{name, g.number(), g.number(), g.number()}
	},
}

func (g generator) number() string {
	return g.pick(fmt.Sprint(g.IntN(40)-8), fmt.Sprint(g.Int64()>>g.IntN(60)), fmt.Sprint(-g.Int64N(1<<33)), fmt.Sprint(g.NormFloat64()*1e3))
}

func (g generator) json(depth int) string {
	var parts []string
	switch kind := g.IntN(5); {
	case depth > 0 && kind == 0:
		for range g.IntN(4) {
			parts = append(parts, g.json(depth-1))
		}
		return "[" + strings.Join(parts, g.pick(",", " ,\n")) + "]"
	case depth > 0 && kind == 1:
		for range g.IntN(3) {
			parts = append(parts, `"`+g.pick("a", "b", "")+`":`+g.json(depth-1))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case kind == 2:
		for range g.IntN(4) {
			parts = append(parts, g.pick("a", "/", "é", "\xff", "\t", `\n`, `\"`, `\\`, `\/`, `\u00e9`, `\u0000`, `\uFFFD`, `\ud83d\ude00`, `\ud83d`))
		}
		return `"` + strings.Join(parts, "") + `"`
	}
	return g.pick(g.number(), g.number(), "true", "false", "null", g.pick("1e400", "-0", "1E-7", "0x1F", "+1", "007", "1.", "nan", "-Infinity", "inf"))
}

func TestLuaLibrariesGetRedisReplies(t *testing.T) {
	theirs := dial(t, harness.RedisFor(t, "redis-server", harness.Options{}).Addr(), "2")
	ours := dial(t, harness.NodeFor(t, harness.Options{}).Addr(), "2")
	for script, arguments := range luaCases {
		for seed := range *seeds {
			g, commands := generator{Rand: rand.New(rand.NewPCG(seed, 0))}, make([][]string, commandsPerPipeline)
			for i := range commands {
				commands[i] = append([]string{"EVAL", showNumbers + script, "0"}, arguments(g)...)
			}
			want, got := theirs.send(commands...), ours.send(commands...)
			for i, command := range commands {
				if got[i] != want[i] {
					t.Fatalf("seed %d, arguments %q:\n got %q\nwant %q", seed, command[3:], got[i], want[i])
				}
			}
		}
	}
}
