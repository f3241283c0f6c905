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
	db         string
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

func (g generator) member() string {
	return g.pick(fmt.Sprint("m", g.IntN(8)), fmt.Sprint("m", g.IntN(8)), fmt.Sprint("m", g.IntN(300)), g.pick("", "7", "\x00\xff", strings.Repeat("m", 60)))
}

func (g generator) score() string {
	if g.IntN(6) > 0 {
		return strconv.FormatFloat(float64(g.IntN(80)-20)/4, 'f', -1, 64)
	}
	return g.pick("inf", "-inf", "+inf", "Infinity", "nan", "", "x", "1e400", "1e-400", "0x10", "1_0", " 1", "1 ", "0.1", "1e21", "1.5e-7", "0.00025",
		"1798761600123456", "1798761600.123456", "9223372036854775807", "1798761600123456789", "1e17", "123456.7890625")
}

func (g generator) pattern() (pattern string) {
	for range 1 + g.IntN(3) {
		pattern += g.pick("*", "*", "?", "m", "a", "1", "[a-c]", "[^m]", "[7-1]", `\m`, "[", "{a}", "s")
	}
	return pattern
}

// many gives a few members, or now and then enough to make a collection a large one.
func (g generator) many(what string) (words []string) {
	count := 1 + g.IntN(3)
	if g.IntN(8) == 0 {
		count = 200
	}
	for range count {
		member := g.member()
		if count > 3 {
			member = fmt.Sprint("m", g.IntN(300))
		}
		words = append(words, map[string][]string{
			"members": {member}, "fields": {member, g.integer()}, "scores": {strconv.Itoa(g.IntN(20)), member}, "ties": {"0", member},
		}[what]...)
	}
	return words
}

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
		case "index": // Redis cuts that of LSET to 32 bits
			command = append(command, strconv.Itoa(g.IntN(30)-8))
		case "member":
			command = append(command, g.member())
		case "score":
			command = append(command, g.score())
		case "bound":
			command = append(command, g.pick("", "", "(")+g.score())
		case "edge":
			command = append(command, g.pick("-", "+", "x", "["+g.member(), "["+g.member(), "("+g.member()))
		case "pattern":
			command = append(command, g.pattern())
		case "members", "fields", "scores", "ties":
			command = append(command, g.many(word)...)
		case "hash", "zset", "list", "set":
			command = append(command, g.pick(word, word, word, word, word, "{a}"+word, g.key()))
		case "tagged": // keys that can be used together
			if g.db != "0" && g.IntN(2) == 0 {
				command = append(command, g.pick("b", "hash", "zset", "list", "set", strings.Repeat("k", 600)))
				break
			}
			command = append(command, g.pick("a", "{a}1", "{a}hash", "{a}zset", "{a}list", "{a}set"))
		case "{set}", "{zset}": // tagged, and mostly of that type
			command = append(command, g.pick("{a}"+word[1:len(word)-1], "{a}"+word[1:len(word)-1], "{a}1", "{a}set"))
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
	"GETDEL key", "GETEX key PERSIST|NX|" + expiryOptions, "GETSET key value", "STRLEN key", "EXPIRETIME key", "PEXPIRETIME hash", "MSET tagged value tagged value",
	"RENAME tagged tagged", "RENAMENX tagged tagged", "TYPE tagged", "GET tagged", "MGET tagged hash", "EXPIRE zset time NX|GT", "PEXPIRE hash time", "TTL tagged",
	"SET tagged integer NX|XX|GET|KEEPTTL|IFEQ:integer|IFDNE:65CD25028F98F158", "INCR tagged", "INCREX tagged", "INCRBYFLOAT tagged fraction", "GETEX tagged EX time",

	"HSET hash fields", "HSET hash member value", "HMSET hash fields", "HSETNX hash member value", "HDEL hash members", "HINCRBY hash member integer",
	"HINCRBYFLOAT hash member fraction", "HGET hash member", "HMGET hash members", "HGETALL hash", "HKEYS hash", "HVALS hash", "HLEN hash",
	"HEXISTS hash member", "HSTRLEN hash member", "HSCAN hash 0 MATCH:pattern|NOVALUES|COUNT:integer",

	"ZADD zset scores", "ZADD zset score member", "ZADD zset NX|XX|GT|lt|CH|INCR score member", "ZADD zset XX|GT|LT|CH scores", "ZINCRBY zset score member",
	"ZREM zset members", "ZPOPMIN zset integer|integer", "ZPOPMAX zset integer|integer", "ZCARD zset", "ZSCORE zset member", "ZMSCORE zset members",
	"ZRANK zset member WITHSCORE|x", "ZREVRANK zset member WITHSCORE|x", "ZCOUNT zset bound bound", "ZSCAN zset 0 MATCH:pattern|NOVALUES",
	"ZRANGE zset integer integer REV|WITHSCORES|LIMIT:integer:integer", "ZRANGE zset 0 -1 WITHSCORES", "ZREVRANGE zset integer integer WITHSCORES|REV",
	"ZRANGE zset bound bound BYSCORE REV|WITHSCORES|LIMIT:integer:integer", "ZRANGEBYSCORE zset bound bound WITHSCORES|LIMIT:integer:integer|BYSCORE",
	"ZREVRANGEBYSCORE zset bound bound WITHSCORES|LIMIT:integer:integer", "ZREMRANGEBYSCORE zset bound bound", "ZREMRANGEBYRANK zset integer integer",
	// A range of names means something only where all scores are equal.
	"ZADD lex ties", "ZRANGE lex edge edge BYLEX REV|WITHSCORES|LIMIT:integer:integer", "ZRANGEBYLEX lex edge edge LIMIT:integer:integer|WITHSCORES",
	"ZREVRANGEBYLEX lex edge edge LIMIT:integer:integer|x", "ZLEXCOUNT lex edge edge", "ZREMRANGEBYLEX lex edge edge",

	"LPUSH list members", "RPUSH list members", "LPUSHX list members", "RPUSHX list member", "LPOP list integer|integer", "RPOP list integer|integer",
	"LTRIM list integer integer", "LTRIM list 1 -2", "LSET list index member", "LREM list integer member", "LINSERT list BEFORE member member",
	"LINSERT list after member member", "LLEN list", "LINDEX list integer", "LRANGE list integer integer", "LRANGE list 0 -1",

	"SADD set members", "SREM set members", "SCARD set", "SISMEMBER set member", "SMISMEMBER set members", "SMEMBERS one", "SPOP one",
	"SADD {set} members", "SUNIONSTORE tagged {set} {set}|{set}", "SDIFFSTORE {set} {set} {set}|{set}", "ZADD {zset} scores",
	"ZUNION 2 {zset} {zset} WITHSCORES|WEIGHTS:score:score|AGGREGATE:min|AGGREGATE:MAX|AGGREGATE:COUNT|AGGREGATE:sum", "ZUNION 1 {zset} WITHSCORES|WEIGHTS|AGGREGATE:x",
	"SADD one m", "SPOP one integer", "SRANDMEMBER one integer|x", "SSCAN one 0 MATCH:pattern|COUNT:integer",
}

func (g generator) command() []string {
	command := g.fill(g.pick(templates...))
	switch n := g.IntN(20); {
	case g.IntN(600) == 0:
		return []string{"FLUSHDB"}
	case g.IntN(100) == 0 && g.db != "0":
		return []string{"DBSIZE"}
	case n == 0:
		return command[:len(command)-1]
	case n < 5 && !slices.Contains([]string{"MGET", "EXISTS", "DEL", "MSET", "RENAME", "RENAMENX", "ZUNION"}, command[0]):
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
		oneKey, key := g.IntN(2) == 0, g.pick("hash", "zset", "list") // as a limiter's are, which take a path of their own
		for range g.IntN(6) {
			command := g.command()
			for oneKey && (len(command) < 2 || command[1] != key) {
				command = g.command()
			}
			commands = append(commands, command)
		}
		commands = append(commands, []string{"EXEC"})
	}
	return commands
}

// alike lets deadlines and times to live, which are the only numbers of their size, differ by the time that a test may take.
func alike(a, b string) bool {
	return slices.EqualFunc(strings.Split(a, " "), strings.Split(b, " "), func(a, b string) bool {
		x, _ := strconv.ParseFloat(strings.TrimPrefix(a, ":"), 64)
		y, _ := strconv.ParseFloat(strings.TrimPrefix(b, ":"), 64)
		return a == b || a != "" && a[0] == ':' && x > 9e5 && x < 4e12 && math.Abs(x-y) < min(x/1e4, 60_000)
	})
}

// startReference starts a Redis whose collections stay in order at the sizes that the generator makes.
func startReference(t *testing.T) *harness.Server {
	return harness.RedisFor(t, "redis-server", harness.Options{Args: []string{"--hash-max-listpack-entries", "512", "--zset-max-listpack-entries", "512"}})
}

func TestRandomCommandsGetRedisReplies(t *testing.T) {
	reference := startReference(t)
	servers := map[string]string{
		"node":    harness.NodeFor(t, harness.Options{}).Addr(),
		"cluster": harness.ClusterFor(t, 3, harness.Options{}).Nodes[1].Addr(),
	}
	for name, addr := range servers {
		for _, protocol := range []string{"2", "3"} {
			t.Run(name+"/RESP"+protocol, func(t *testing.T) {
				theirs, ours := dial(t, reference.Addr(), protocol), dial(t, addr, protocol)
				for seed := range *seeds {
					theirs.want("FLUSHALL", "+OK")
					ours.want("FLUSHALL", "+OK")
					compareSequence(t, seed, theirs, ours)
					compareContents(t, theirs, ours)
				}
			})
		}
	}
}

// Each run goes on from what the last one left, so its log holds changes to keys that only a snapshot has whole.
func TestRandomCommandsGetRedisRepliesThroughCrashes(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			t.Parallel()
			theirs, cluster := dial(t, startReference(t).Addr(), "3"), harness.ClusterFor(t, size, harness.Options{})
			for seed := range max(*seeds/8, 1) {
				entry, victim := cluster.Nodes[int(seed+1)%size], cluster.Nodes[int(seed)%size]
				compareSequence(t, seed, theirs, dial(t, entry.Addr(), "3"))
				harness.LetCopiesCatchUp()
				victim.Kill()
				if size > 1 {
					compareContents(t, theirs, dial(t, entry.Addr(), "3"))
				}
				harness.Check(t, victim.Start())
				harness.Check(t, cluster.WaitSettled())
				compareContents(t, theirs, dial(t, victim.Addr(), "3"))
			}
		})
	}
}

func compareSequence(t *testing.T, seed uint64, theirs, ours *wire) {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0)), nowSeconds: time.Now().Unix()}
	for range pipelinesPerSeed {
		g.db = g.pick("0", "3")
		commands := append([][]string{{"SELECT", g.db}}, g.pipeline()...)
		want, got := theirs.send(commands...), ours.send(commands...)
		for i := range commands {
			if !alike(want[i], got[i]) {
				t.Fatalf("seed %d, database %s, %.80q:\n got %.600q\nwant %.600q", seed, g.db, unit(commands[:i+1]), got[i], want[i])
			}
		}
		pattern := g.pattern()
		wantKeys := keysOf(theirs, pattern)
		if got, scanned := keysOf(ours, pattern), scan(ours, "MATCH", pattern); !slices.Equal(got, wantKeys) || !slices.Equal(scanned, wantKeys) {
			t.Fatalf("seed %d, database %s, %q: KEYS gave %q and SCAN %q, want %q", seed, g.db, pattern, got, scanned, wantKeys)
		}
	}
}

// sortedNames reads a list of keys. It leaves out those that ringlimit keeps only as a digest.
func sortedNames(words []string) (names []string) {
	for _, word := range words {
		if name, ok := strings.CutPrefix(word, "$"); ok && len(name) <= 512 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func keysOf(w *wire, pattern string) []string {
	return sortedNames(strings.Split(w.do("KEYS", pattern), " "))
}

func scan(w *wire, options ...string) []string {
	var words []string
	for cursor := "0"; ; {
		reply := strings.Split(w.do(append([]string{"SCAN", cursor}, options...)...), " ")
		if len(reply) < 3 || reply[0] != "*2" {
			w.t.Fatalf("SCAN replied %q", reply)
		}
		if cursor, words = reply[1][1:], append(words, reply[2:]...); cursor == "0" {
			return slices.Compact(sortedNames(words))
		}
	}
}

// compareContents reads every key of both databases in every way.
func compareContents(t *testing.T, theirs, ours *wire) {
	t.Helper()
	for _, db := range []string{"0", "3"} {
		theirs.want("SELECT "+db, "+OK")
		ours.want("SELECT "+db, "+OK")
		keys := keysOf(theirs, "*")
		if got := keysOf(ours, "*"); !slices.Equal(got, keys) {
			t.Fatalf("database %s has the keys %q, want %q", db, got, keys)
		}
		var reads [][]string
		for _, key := range append(keys, strings.Repeat("k", 600)) {
			reads = append(reads, [][]string{{"SMEMBERS", key}, {"PTTL", key}, {"GET", key}, {"HGETALL", key},
				{"ZRANGE", key, "0", "-1", "WITHSCORES"}, {"LRANGE", key, "0", "-1"}}...)
		}
		want, got := theirs.send(reads...), ours.send(reads...)
		for i, read := range reads {
			if read[0] == "SMEMBERS" {
				want[i], got[i] = fmt.Sprint(sortedNames(strings.Split(want[i], " "))), fmt.Sprint(sortedNames(strings.Split(got[i], " ")))
			}
			if !alike(want[i], got[i]) {
				t.Fatalf("database %s, %.80q:\n got %.600q\nwant %.600q", db, read, got[i], want[i])
			}
		}
	}
}

// unit is the last command, or the transaction that it ends.
func unit(commands [][]string) [][]string {
	first := len(commands) - 1
	for ended := slices.Equal(commands[first], []string{"EXEC"}); ended && commands[first][0] != "MULTI"; {
		first--
	}
	return commands[first:]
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
