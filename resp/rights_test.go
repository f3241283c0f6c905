package resp

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/auth"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/rules/manage"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
)

const everyone = "decide redis read unblock rules profiles default"

// commandsByRights has every command and subcommand, under who may send it beside an admin. A right stands for a
// credential that has only that one, and default for --requirepass.
var commandsByRights = map[string]string{
	everyone: `asking auth discard echo exec hello info multi ping quit readonly readwrite select time
		client|caching client|capa client|getname client|id client|info client|no-evict client|no-touch client|setinfo
		client|setname client|tracking cluster|info cluster|keyslot cluster|myid cluster|nodes cluster|shards cluster|slots
		command|count command|docs command|info command|list config|get sentinel|get-master-addr-by-name sentinel|master
		sentinel|masters sentinel|replicas sentinel|sentinels sentinel|slaves`,
	"decide default":         `ratelimit ratelimit.peek ratelimit.refund ratelimit.settle`,
	"decide unblock default": `ratelimit.reset`,
	"unblock":                `ratelimit.user|unblock`,
	"read default": `ratelimit.status ratelimit.top ratelimit.usage ratelimit.user|show ratelimit.rule|list
		ratelimit.rule|explain ratelimit.rule|export ratelimit.policy|list ratelimit.group|list ratelimit.profile|get
		ratelimit.unit|list ratelimit.stored|list`,
	"rules": `ratelimit.rule|set ratelimit.rule|del ratelimit.policy|set ratelimit.policy|del ratelimit.unit|add
		ratelimit.unit|rem ratelimit.stored|add ratelimit.stored|rem`,
	"profiles":       `ratelimit.group|add ratelimit.group|rem ratelimit.profile|set ratelimit.profile|del`,
	"rules profiles": `ratelimit.rule|upload ratelimit.rule|impact ratelimit.rule|apply`,
	"":               `flushall flushdb ratelimit.forget ratelimit.backup|read ratelimit.backup|stage ratelimit.backup|write`,
	"redis default": `eval eval_ro evalsha evalsha_ro script|exists script|flush script|kill script|load scan keys dbsize
		cl.throttle decr decrby del exists expire expireat expiretime get getdel getex getset hdel hexists hget hgetall
		hincrby hincrbyfloat hkeys hlen hmget hmset hscan hset hsetnx hstrlen hvals incr incrby incrbyfloat increx
		lindex linsert llen lpop lpush lpushx lrange lrem lset ltrim mget mset persist pexpire pexpireat pexpiretime
		psetex pttl rename renamenx rpop rpush rpushx sadd scard sdiffstore set setex setnx sismember smembers
		smismember spop srandmember srem sscan strlen sunionstore ttl type unlink zadd zcard zcount zincrby zlexcount
		zmscore zpopmax zpopmin zrange zrangebylex zrangebyscore zrank zrem zremrangebylex zremrangebyrank
		zremrangebyscore zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion`,
}

const narrowUsers = `
  search: {passwords: [%s], can: [decide, redis], services: ["search-*", images]}
  portal: {passwords: [%s], can: [read, rules], policies: [customer]}
`

func usersOf(t testing.TB, config auth.Config) *auth.Users {
	users, err := auth.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	go users.Follow(t.Context(), slog.New(slog.DiscardHandler))
	return users
}

// Each name's password is its name and then -pw.
func digestOf(name string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name+"-pw"))) }
func logInAs(name string) string  { return "AUTH " + name + " " + name + "-pw\n" }

func writeUsers(t *testing.T, path, users string) {
	past := time.Now().Add(-time.Minute) // so that the node does not wait for more
	if os.WriteFile(path, []byte("users:"+users), 0o600) != nil || os.Chtimes(path, past, past) != nil {
		t.Fatal("cannot write", path)
	}
}

// serveUsers has a credential named after each right, and the narrow ones.
func serveUsers(t *testing.T, adjust func(*node.Config)) (s *Server, path string) {
	users := fmt.Sprintf(narrowUsers, digestOf("search"), digestOf("portal"))
	for _, right := range strings.Fields("decide redis read unblock rules profiles admin") {
		users += fmt.Sprintf("  %s: {passwords: [%s], can: [%s]}\n", right, digestOf(right), right)
	}
	path = filepath.Join(t.TempDir(), "users.yaml")
	writeUsers(t, path, users)
	n, listener := nodetest.StartWith(t, adjust)
	config := auth.Config{Passwords: []string{"default-pw"}, File: path}
	s = Serve(listener, Config{Node: n, Users: usersOf(t, config), MaxClients: 100, Log: n.Config.Log})
	t.Cleanup(func() { s.Shutdown(time.Second) })
	return s, path
}

// expectAs takes a name, what it sends, and the replies.
func expectAs(t *testing.T, s *Server, steps ...[3]string) {
	t.Helper()
	for _, step := range steps {
		expect(t, s, [][2]string{{logInAs(step[0]) + step[1] + "\n", `\+OK ` + step[2]}})
	}
}

// sampleCalls has a call of the right length for each command and subcommand.
func sampleCalls(table *command.Table) map[string][]string {
	calls := map[string][]string{}
	add := func(row *command.Command, words ...string) {
		padding := slices.Repeat([]string{"x"}, max(row.Arity, -row.Arity, len(words))-len(words))
		calls[strings.Join(words, "|")] = append(words, padding...)
	}
	for _, row := range table.Public() {
		if row.Subcommands == nil {
			add(row, row.Name)
		}
		for _, sub := range row.Subcommands {
			add(sub, row.Name, sub.Name)
		}
	}
	return calls
}

func TestEveryCommandAgainstEveryRight(t *testing.T) {
	t.Parallel()
	s, _ := serveUsers(t, func(*node.Config) {})
	calls := sampleCalls(s.commands)
	for allowed, names := range commandsByRights {
		for name := range strings.FieldsSeq(names) {
			if calls[name] == nil {
				t.Fatalf("%s is no command, or is listed twice", name)
			}
			call := string(encode(calls[name]...))
			delete(calls, name)
			for who := range strings.FieldsSeq(everyone + " admin") {
				reply, loggedIn := strings.CutPrefix(converse(t, s, logInAs(who), call), "+OK ")
				want := who == "admin" || slices.Contains(strings.Fields(allowed), who)
				if !loggedIn || strings.Contains(reply, "NOPERM") == want {
					t.Errorf("%s as %s got %.100s", name, who, reply)
				}
			}
			reply := converse(t, s, call)
			if name != "auth" && name != "quit" && !strings.HasPrefix(reply, "-NOAUTH") {
				t.Errorf("%s with no credential got %.100s", name, reply)
			}
		}
	}
	for name := range calls {
		t.Errorf("%s has no place in commandsByRights", name)
	}
}

func TestLoggingInByName(t *testing.T) {
	t.Parallel()
	s, _ := serveUsers(t, func(*node.Config) {})
	expect(t, s, [][2]string{
		{"HELLO 3 AUTH search search-pw\nCLIENT INFO\nRATELIMIT a images\n", `%7 .* user=search .*` + firstHit},
		{"AUTH search-pw\nAUTH read search-pw\nAUTH nobody x\nPING\n", `(-WRONGPASS [^-]*-[^-]*){3}-NOAUTH .*`},
		{"AUTH default-pw\nGET a\n" + logInAs("decide") + "GET a\nAUTH admin x\nGET a\n", `\+OK \$-1 \+OK -NOPERM .* -WRONGPASS .* -NOPERM .*`},
	})
	expectAs(t, s, [3]string{"decide", "MULTI\nRATELIMIT b s\nSET a 1\nEXEC\nRATELIMIT b s", `\+OK \+QUEUED -NOPERM .* -EXECABORT .*` + firstHit})
}

const calendarRules = "RATELIMIT.RULE SET SERVICE search-bill LIMIT 9/1h LIMIT '20/calendar year'\n" +
	"RATELIMIT.POLICY SET customer PER account\nRATELIMIT.RULE SET POLICY customer SERVICE paid LIMIT '20/calendar year'"

func script(user string, words ...string) string {
	return fmt.Sprintf(`EVAL "return redis.call('%s')" 1 %s`, strings.Join(words, "','"), user)
}

// remaining matches the rows of DETAIL for calendarRules.
func remaining(window, calendar int) string {
	return fmt.Sprintf(`\*7 .* 9/1h :1 :%d .* year :1 :%d .*`, window, calendar)
}

// The users have slots on both nodes, and only the first node knows the credentials.
func TestRightsHoldWhereverACallRuns(t *testing.T) {
	t.Parallel()
	s, _ := serveUsers(t, func(*node.Config) {})
	other, _ := nodetest.Start(t, s.Node.Cluster.ClientAddr)
	expectAs(t, s, [3]string{"admin", calendarRules, `(\+OK ?){3}`})
	nodetest.Await(t, "the rules", func() bool { return strings.Contains(nodetest.Call(other, "RATELIMIT.RULE LIST"), "paid") })
	const notFor, stays = `-NOPERM the credential search is not for the service "pay".*`, `-NOPERM the calendar count stays.*`
	for i := range 24 {
		u := fmt.Sprint("user", i)
		bill := u + " search-bill"
		peek := "RATELIMIT.PEEK " + bill + " COST 0 DETAIL"
		expectAs(t, s, [][3]string{
			{"search", "RATELIMIT " + u + " pay", notFor},
			{"search", "RATELIMIT " + u + " images AND " + u + " pay", notFor},
			{"search", "RATELIMIT.PEEK " + u + " pay", notFor},
			{"search", "RATELIMIT.REFUND " + u + " pay", notFor},
			{"search", "RATELIMIT.RESET " + u + " pay", notFor},
			{"search", "RATELIMIT.SETTLE " + u + " pay ID r", notFor},
			{"search", script(u, "RATELIMIT", u, "pay"), notFor},
			{"redis", script(u, "RATELIMIT", u, "images"), `-NOPERM the credential redis lacks the right decide.*`},
			{"search", script(u, "RATELIMIT", u, "images"), firstHit},
			{"search", "RATELIMIT.RESET " + bill + " POLICY customer", `-NOPERM .* unblock`},
			{"default", "RATELIMIT.RESET " + bill + " POLICY customer", `:0`},

			{"search", "RATELIMIT " + bill + " COST 8\nRATELIMIT.REFUND " + bill + "\n" + peek, `.* ` + remaining(2, 12)},
			{"search", script(u, "RATELIMIT.REFUND", u, "search-bill") + "\n" + peek, `.* ` + remaining(3, 12)},
			{"search", "RATELIMIT.REFUND other" + u + " images AND " + bill + "\n" + peek, `.* ` + remaining(4, 12)},
			{"default", "RATELIMIT.REFUND " + bill + "\n" + peek, `.* ` + remaining(5, 13)},
			{"search", "RATELIMIT.RESET " + bill + "\n" + peek, stays + remaining(9, 13)},
			{"search", script(u, "RATELIMIT.RESET", u, "search-bill"), stays},
			{"default", "RATELIMIT.RESET " + bill, stays},
			{"unblock", "RATELIMIT.RESET " + bill, stays},
			{"unblock", "RATELIMIT.USER UNBLOCK " + u + " CALENDAR", `-NOPERM nothing was lifted.*`},
			{"decide", "RATELIMIT " + u + " paid ACCOUNT acme" + u, `\*6 :1 :20 :19 .*`},
			{"unblock", "RATELIMIT.RESET " + u + " paid POLICY customer ACCOUNT acme" + u, stays},
			{"admin", peek + "\nRATELIMIT.RESET " + bill + "\n" + peek, remaining(9, 13) + ` :1 ` + remaining(9, 20)},
		}...)
	}
	if other.OwnKeys()[0] == 0 || s.Node.OwnKeys()[0] == 0 {
		t.Error("one node has run every call")
	}
}

func applying(t *testing.T, text, option string) string {
	file, err := rulefile.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	upload := manage.EncodeUpload(file)
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(text+option)))[:16]
	return fmt.Sprintf("%sRATELIMIT.RULE APPLY %s %d %s", encode("RATELIMIT.RULE", "UPLOAD", id, "0", string(upload)), id, len(upload), option)
}

type lockedLog struct {
	sync.Mutex
	text bytes.Buffer
}

func (l *lockedLog) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(line)
}

func TestChangesKeepToTheirRightsAndAreLoggedByName(t *testing.T) {
	t.Parallel()
	var log lockedLog
	s, _ := serveUsers(t, func(c *node.Config) { c.Log = slog.New(slog.NewTextHandler(&log, nil)) })
	const onlyCustomer = `.*-NOPERM the credential portal may change only .* customer`
	const customer = "policies: {customer: {per: [account], rules: [{service: paid, limits: [20/calendar year]}]}}\n"
	expectAs(t, s, [][3]string{
		{"rules", "RATELIMIT.POLICY SET customer PER account", `\+OK`},
		{"portal", "RATELIMIT.RULE SET POLICY customer USER a LIMIT 1/1s FOR 1h", `\+OK`},
		{"portal", applying(t, customer, ""), `\+OK \*.*`},
		{"portal", "RATELIMIT.RULE SET LIMIT 1/1s", onlyCustomer},
		{"portal", "RATELIMIT.RULE SET LIMIT 1/1s FOR 1h", onlyCustomer},
		{"portal", "RATELIMIT.RULE DEL SHADOW", onlyCustomer},
		{"portal", "RATELIMIT.POLICY SET customer PER user FORCE", onlyCustomer},
		{"portal", "RATELIMIT.POLICY DEL customer FORCE", onlyCustomer},
		{"portal", "RATELIMIT.UNIT ADD input", onlyCustomer},
		{"portal", applying(t, customer+"rules: [{limits: [1/1s]}]", "FORCE"), onlyCustomer},
		{"rules", applying(t, customer+"groups: {pro: [a]}", "FORCE"), `\+OK -NOPERM .* profiles`},
		{"profiles", applying(t, "rules: []\ngroups: {pro: [a]}", "FORCE"), `\+OK -NOPERM .* rules`},
		{"profiles", applying(t, customer+"groups: {pro: [a]}", ""), `\+OK \*.*`},
		{"decide", "RATELIMIT b paid\nRATELIMIT b s COST 100\nRATELIMIT c s\nRATELIMIT.RESET c s", `\*6 :1 :20 :19 .* :1`},
		{"unblock", "RATELIMIT.USER UNBLOCK b", `\$\d+ {"lifted":\[\],"still_blocking":\[\],"withheld":{"lifted":1,"still_blocking":0}}`},
		{"rules", "RATELIMIT.POLICY DEL customer FORCE", `-NOPERM nothing was changed, .* Only an admin may do that`},
		{"portal", "RATELIMIT.RULE DEL POLICY customer SERVICE paid", `-NOPERM nothing was changed, .*`},
		{"portal", "RATELIMIT.RULE SET POLICY customer SERVICE paid LIMIT '30/calendar year'", `\+OK`},
		{"rules", applying(t, "rules: []", "FORCE"), `\+OK -NOPERM nothing was changed, .*`},
		{"rules", strings.Replace(applying(t, "rules: []", "0"), "APPLY", "IMPACT", 1), `\+OK -NOPERM .* read`},
		{"rules", applying(t, "rules: []", "DRYRUN"), `\+OK \*.* ! .*`},
		{"admin", "RATELIMIT.POLICY DEL customer FORCE\nFLUSHALL", `:1 \+OK`},
	}...)
	log.Lock()
	defer log.Unlock()
	for event, name := range map[string]string{
		"policy set": "rules", "rule set": "portal", "rules applied": "profiles", "reset asked": "decide", "counts reset": "decide",
		"user unblocked": "unblock", "policy deleted": "admin", "a client flushed every count": "admin",
	} {
		if !slices.ContainsFunc(strings.Split(log.text.String(), "\n"), func(line string) bool {
			return strings.Contains(line, event) && strings.Contains(line, " credential="+name)
		}) {
			t.Errorf("no line says %s by %s in\n%s", event, name, &log.text)
		}
	}
}

func TestOpenConnectionsFollowTheUsersFile(t *testing.T) {
	t.Parallel()
	s, path := serveUsers(t, func(*node.Config) {})
	open := func(name string) io.ReadWriter {
		c := dial(t, s)
		_, _ = io.WriteString(c, logInAs(name))
		if _, err := io.ReadFull(c, make([]byte, len("+OK\r\n"))); err != nil {
			t.Fatal(err)
		}
		return c
	}
	removed, rotated, changed := open("admin"), open("read"), open("redis")
	writeUsers(t, path, fmt.Sprintf(" {read: {passwords: [%s], can: [read]}, redis: {passwords: [%s], can: [decide]}}", digestOf("new"), digestOf("redis")))
	for _, c := range []io.Reader{removed, rotated} {
		if rest, err := io.ReadAll(c); len(rest) > 0 || os.IsTimeout(err) {
			t.Fatalf("a connection whose password is gone got %q, %v", rest, err)
		}
	}
	_, _ = io.WriteString(changed, "GET a\nRATELIMIT a s\nQUIT\n")
	if replies, _ := io.ReadAll(changed); !bytes.HasPrefix(replies, []byte("-NOPERM")) || !bytes.Contains(replies, []byte(":99")) {
		t.Errorf("a connection with new rights got %q", replies)
	}
	writeUsers(t, path, " [")
	nodetest.Await(t, "the bad file to be read", s.Users.Stale)
	expect(t, s, [][2]string{{"AUTH read new-pw\nAUTH default-pw\n" + logInAs("admin"), `\+OK \+OK -WRONGPASS .*`}})
}
