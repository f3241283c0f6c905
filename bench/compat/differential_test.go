package compat

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var seeds = flag.Uint64("seeds", 25, "how many random command sequences to compare with Redis")

// pipelinesPerSeed and commandsPerPipeline make a sequence of about 500 commands.
const pipelinesPerSeed, commandsPerPipeline = 12, 40

// A generator makes commands whose replies do not depend on the moment: deadlines are past, or far off and far apart.
type generator struct {
	*rand.Rand
	nowSeconds int64
}

func (g generator) pick(words ...string) string { return words[g.IntN(len(words))] }

func (g generator) key() string {
	return g.pick("a", "b", "c", "{a}1", "{a}2", "", "\x00\r\n\xff", strings.Repeat("k", 600), strings.Repeat("k", 601))
}

func (g generator) integer() string {
	if g.IntN(8) > 0 {
		return strconv.Itoa(g.IntN(30) - 8)
	}
	return g.pick("9223372036854775807", "-9223372036854775808", "9223372036854775808", "9223372036854775800", "01", "-0", "+1", " 1", "", "x", "1.0")
}

func (g generator) fraction() string {
	return g.pick(g.integer(), fmt.Sprintf("%.3f", g.NormFloat64()*10), fmt.Sprintf("%.2e", g.NormFloat64()*1e3), g.pick(".5", "inf", "-inf", "nan", "1e-20"))
}

func (g generator) value() string { return g.pick(g.integer(), g.integer(), g.fraction(), "text\r\n") }

// deadline gives a value for an option or a command, going by its name.
func (g generator) deadline(name string) string {
	if g.IntN(6) == 0 {
		return g.pick("0", "-1", "x", "-9223372036854775807", "1.5")
	}
	n := 1000 * (1000 + g.Int64N(1e6))
	if strings.HasSuffix(name, "AT") {
		if n += g.nowSeconds; g.IntN(6) == 0 {
			n = 5
		}
	}
	if name[0] == 'P' {
		n *= 1000
	}
	return strconv.FormatInt(n, 10)
}

// fill turns a template into a command. Words in lower case stand for values, and a|b for some options.
func (g generator) fill(template string) (command []string) {
	for word := range strings.FieldsSeq(template) {
		switch word {
		case "key":
			command = append(command, g.key())
		case "value":
			command = append(command, g.value())
		case "integer":
			command = append(command, g.integer())
		case "fraction":
			command = append(command, g.fraction())
		case "deadline":
			command = append(command, g.deadline(command[len(command)-1]))
		default:
			command = append(command, g.words(word, command)...)
		}
	}
	return command
}

func (g generator) words(word string, before []string) (words []string) {
	if word == "time" {
		return []string{g.deadline(before[0])}
	}
	if !strings.Contains(word, "|") {
		return []string{word}
	}
	for range g.IntN(4) {
		words = append(words, g.fill(strings.ReplaceAll(g.pick(strings.Split(word, "|")...), ":", " "))...)
	}
	return words
}

const expiryOptions = "EX:deadline|PX:deadline|EXAT:deadline|PXAT:deadline"

var templates = []string{
	"GET key", "get key", "MGET key key|key", "EXISTS key key|key", "DEL key key|key", "UNLINK key", "TYPE key", "TTL key", "PTTL key", "PERSIST key",
	"SET key value", "SET key integer NX|xx|GET|KEEPTTL|IFEQ:integer|IFNE:integer|IFDEQ:65cd25028f98f158|IFDNE:65CD25028F98F158|PERSIST|" + expiryOptions,
	"SETNX key value", "SETEX key time value", "PSETEX key time value",
	"INCR key", "DECR key", "INCRBY key integer", "DECRBY key integer", "INCRBYFLOAT key fraction",
	"INCREX key BYINT:integer|UBOUND:integer|LBOUND:integer|SATURATE|ENX|PERSIST|" + expiryOptions,
	"INCREX key BYINT integer UBOUND integer SATURATE|ENX|" + expiryOptions,
	"INCREX key BYFLOAT fraction UBOUND:fraction|LBOUND:fraction|SATURATE|ENX|EX:deadline",
	"EXPIRE key time NX|XX|GT|lt", "PEXPIRE key time NX|XX|GT|LT", "EXPIREAT key time GT|LT|other", "PEXPIREAT key time XX|GT",
}

func (g generator) command() []string {
	command := g.fill(g.pick(templates...))
	switch n := g.IntN(20); {
	case n == 0:
		return command[:len(command)-1]
	case n < 5 && !slices.Contains([]string{"MGET", "EXISTS", "DEL"}, command[0]):
		script := g.pick("return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))", "return {redis.pcall(ARGV[1], KEYS[1], unpack(ARGV, 2))}")
		return append([]string{"EVAL", script, "1", command[1], command[0]}, command[2:]...)
	}
	return command
}

func (g generator) pipeline() (commands [][]string) {
	for len(commands) < commandsPerPipeline {
		if g.IntN(12) > 0 {
			commands = append(commands, g.command())
			continue
		}
		commands = append(commands, []string{"MULTI"})
		for range g.IntN(6) {
			commands = append(commands, g.command())
		}
		commands = append(commands, []string{"EXEC"})
	}
	return commands
}

// alike lets times to live, which are the only numbers of their size, differ by the time that a test may take.
func alike(a, b string) bool {
	return slices.EqualFunc(strings.Split(a, " "), strings.Split(b, " "), func(a, b string) bool {
		x, _ := strconv.ParseFloat(strings.TrimPrefix(a, ":"), 64)
		y, _ := strconv.ParseFloat(strings.TrimPrefix(b, ":"), 64)
		return a == b || a != "" && a[0] == ':' && x > 9e5 && x < 2e12 && math.Abs(x-y) < x/1e4
	})
}

func TestRandomCommandsGetRedisReplies(t *testing.T) {
	reference := harness.RedisFor(t, "redis-server", harness.Options{})
	servers := map[string]string{
		"node":    harness.NodeFor(t, harness.Options{}).Addr(),
		"cluster": harness.ClusterFor(t, 3, harness.Options{}).Nodes[1].Addr(),
	}
	for name, addr := range servers {
		for _, protocol := range []string{"2", "3"} {
			t.Run(name+"/RESP"+protocol, func(t *testing.T) {
				theirs, ours := dial(t, reference.Addr(), protocol), dial(t, addr, protocol)
				for seed := range *seeds {
					compareSequence(t, seed, theirs, ours)
				}
			})
		}
	}
}

func compareSequence(t *testing.T, seed uint64, theirs, ours *wire) {
	theirs.want("FLUSHALL", "+OK")
	ours.want("FLUSHALL", "+OK")
	g := generator{rand.New(rand.NewPCG(seed, 0)), time.Now().Unix()}
	for range pipelinesPerSeed {
		commands := g.pipeline()
		want, got := theirs.send(commands...), ours.send(commands...)
		for i := range commands {
			if !alike(want[i], got[i]) {
				t.Fatalf("seed %d, last of %.80q:\n got %q\nwant %q", seed, commands[max(i-6, 0):i+1], got[i], want[i])
			}
		}
	}
}

func TestScriptsGetRedisReplies(t *testing.T) {
	scripts, err := os.ReadFile("testdata/scripts.lua")
	harness.Check(t, err)
	reference, node := harness.RedisFor(t, "redis-server", harness.Options{}), harness.NodeFor(t, harness.Options{})
	for _, protocol := range []string{"2", "3"} {
		theirs, ours := dial(t, reference.Addr(), protocol), dial(t, node.Addr(), protocol)
		for line := range strings.Lines(string(scripts)) {
			command := []string{"EVAL", strings.ReplaceAll(strings.TrimSpace(line), "<newline>", "\n"), "2", "{k}1", "{k}2", "010", "1e3", "text"}
			if want, got := theirs.do(command...), ours.do(command...); got != want {
				t.Errorf("RESP%s %s got %q\nwant %q", protocol, line, got, want)
			}
		}
	}
}
