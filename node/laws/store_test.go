package laws

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/rules/manage"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf/clock"
)

// A store is real nodes on a clock that the test sets. It takes commands as words, and gives replies as text.
type store struct {
	t             *testing.T
	nodes         []*node.Node
	conns         []nodetest.Conn // one to each
	clock         clock.Manual
	nowMs, wallMs int64
	undo          map[string]bool    // the commands that would remove its rules
	profiles      map[string]profile // by user

	// These outlast a restart.
	policies []rule
	lasting  map[string]profile
}

func newStore(t *testing.T, size int) *store { return newCopiedStore(t, size, 0) }

func newCopiedStore(t *testing.T, size, replicas int) *store {
	s := &store{t: t, nowMs: time.Now().AddDate(1, 0, 0).UnixMilli(), undo: map[string]bool{}}
	s.clock.Set(s.nowMs, s.nowMs)
	var seeds []string
	for range size {
		n, _ := nodetest.StartWith(t, func(c *node.Config) { c.Time, c.Cluster.Seeds, c.Cluster.Replicas = &s.clock, seeds, replicas })
		s.nodes, s.conns, seeds = append(s.nodes, n), append(s.conns, nodetest.Connect(n)), append(seeds, n.Cluster.Addr)
	}
	s.awaitSettled()
	s.send(0, "RATELIMIT.UNIT ADD "+strings.Join(units[:], " "))
	return s
}

func (s *store) awaitSettled() {
	s.await("the cluster to settle", func(n *node.Node) bool {
		return len(n.Cluster.View().Peers) == len(s.nodes)-1 && n.Cluster.Status().Settled
	})
}

// lose stops the node that decides for a subject, with no hand-off, once a copy has its writes.
func (s *store) lose(subject string) {
	partition := ring.PartitionOf(ring.Slot([]byte(subject)))
	at := slices.IndexFunc(s.nodes, func(n *node.Node) bool { return n.Cluster.Decides(partition, n.Clock.NowMs()) })
	if !s.nodes[at].Cluster.Copy([]int{partition})() {
		s.t.Fatal("the partition was not copied")
	}
	if err := s.nodes[at].Close(); err != nil {
		s.t.Fatal(err)
	}
	s.nodes, s.conns = slices.Delete(s.nodes, at, at+1), slices.Delete(s.conns, at, at+1)
	s.awaitSettled()
}

func (s *store) await(what string, done func(*node.Node) bool) {
	nodetest.Await(s.t, what, func() bool {
		return !slices.ContainsFunc(s.nodes, func(n *node.Node) bool { return !done(n) })
	})
}

// restart forgets all counts and rules, and sets the wall clock.
func (s *store) restart(wallMs int64) {
	s.wallMs = wallMs
	s.pass(0)
	lines := append(slices.Sorted(maps.Keys(s.undo)), "FLUSHALL")
	slices.Reverse(lines) // rules before their policies, which then go without a search for their counts
	for _, line := range lines {
		if got := parseReply(s.send(0, line)); got.failed() {
			s.t.Fatalf("%s => %s", line, got.text)
		}
	}
	clear(s.undo)
	s.profiles = maps.Collect(maps.All(s.lasting))
}

// pass moves the clock, and does at once what the nodes' timers would.
func (s *store) pass(ms int64) {
	s.nowMs, s.wallMs = s.nowMs+ms, s.wallMs+ms
	s.clock.Set(s.nowMs, s.wallMs)
	for _, n := range s.nodes {
		n.Table.SetWallStep(n.Clock.StepMs())
		if endMs, ok := n.Rules.Set().Overrides.NextExpiry(); ok && endMs <= s.nowMs {
			n.Rules.EndOverrides()
		}
	}
}

// undoings turn a change of rules into the command that removes it.
var undoings = []struct {
	change *regexp.Regexp
	undo   string
}{
	{regexp.MustCompile(`^RATELIMIT.POLICY SET (\S+).*`), "RATELIMIT.POLICY DEL $1 FORCE"},
	{regexp.MustCompile(`^RATELIMIT.PROFILE SET (\S+ \S+).*`), "RATELIMIT.PROFILE DEL $1"},
	{regexp.MustCompile(`^RATELIMIT.GROUP ADD(.*)`), "RATELIMIT.GROUP REM$1"},
	{regexp.MustCompile(`^RATELIMIT.RULE SET(.*?) (UN)?LIMIT.* FOR .*`), "RATELIMIT.RULE DEL$1 OVERRIDE"},
	{regexp.MustCompile(`^RATELIMIT.RULE SET(.*?) (UN)?LIMIT.*?( SHADOW)?$`), "RATELIMIT.RULE DEL$1$3"},
}

// send returns a command's reply, once every node has any change of rules that it made.
func (s *store) send(via int, line string) string {
	asked, conn := s.nodes[via%len(s.nodes)], s.conns[via%len(s.nodes)]
	if line == dryRun {
		return tryRules(conn)
	}
	got := conn.Send(nodetest.Words(line))[0]
	s.await("the rules to spread", func(n *node.Node) bool {
		return n.Rules.Set().Stored.Digest() == asked.Rules.Set().Stored.Digest()
	})
	for _, u := range undoings {
		if u.change.MatchString(line) {
			s.undo[u.change.ReplaceAllString(line, u.undo)] = true
			break
		}
	}
	return got
}

// dryRun stands for the commands that this program sends.
const dryRun = "ringlimit rules apply --dry-run"

var (
	triedRules = manage.EncodeUpload(must(rulefile.Parse([]byte("units: [input, output]\nrules: [{limits: [1/2s, 900/1s burst 1, 900/3s burst 1]}]"))))
	nextCursor = regexp.MustCompile(`"next":(\d+)`)
)

// tryRules asks whom other rules would deny, and returns the first error or else the last reply.
func tryRules(conn nodetest.Conn) string {
	got := conn.Send(append(nodetest.Words("RATELIMIT.RULE UPLOAD tried 0"), triedRules))[0]
	upload := fmt.Sprint("tried ", len(triedRules))
	for cursor := []string{"", "0"}; cursor != nil && !parseReply(got).failed(); cursor = nextCursor.FindStringSubmatch(got) {
		got = conn.Send(nodetest.Words("RATELIMIT.RULE IMPACT " + upload + " " + cursor[1]))[0]
	}
	if parseReply(got).failed() {
		return got
	}
	return conn.Send(nodetest.Words("RATELIMIT.RULE APPLY " + upload + " DRYRUN"))[0]
}

// play runs a script from its start.
func (s *store) play(script script) (h history) {
	s.restart(script.startMs)
	for _, step := range script.steps {
		if step.verb == wait {
			s.pass(step.waitMs)
			continue
		}
		if e := h.add(s, step); step.obey && e.reply.denied() {
			h.retry(s, e)
		}
	}
	return h
}
