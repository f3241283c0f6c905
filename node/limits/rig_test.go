package limits_test

import (
	"bytes"
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/decide"

	"github.com/ringlimit/ringlimit/ringbuf/clock"

	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/limits"
	"github.com/ringlimit/ringlimit/node/nodetest"
	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/node/rules/rulefile"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/ring"
	"github.com/ringlimit/ringlimit/ringbuf"
)

// A rig is a node on a clock that the test sets. It is the decide.Host of its own batch, and sends the steps of the
// slots that are remote to a second batch, as it would to a peer.
type rig struct {
	t           testing.TB
	table       *ringbuf.Table
	tally       *tally.Tally
	set         *rules.Set
	nowMs       int64
	time        clock.Manual // follows nowMs
	remote      func(slot int) bool
	lost        func(slot int) bool // no node answers for it
	entry, peer *command.Env
	// betweenStages runs after each round trip, with no shard locked.
	betweenStages func()

	held       *ringbuf.Shard
	sent       []*command.Call
	roundTrips int
	orders     int
	holds      map[*ringbuf.Shard]int // of each lock, by the stages
}

func newRig(t testing.TB, rulesText string, remote func(slot int) bool) *rig {
	table, err := ringbuf.New(ring.Partitions, 256<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	log := slog.New(slog.DiscardHandler)
	r := &rig{t: t, table: table, tally: tally.New(log, 0), nowMs: 1_800_000_000_000, remote: remote, lost: nowhere}
	r.betweenStages, r.holds = func() {}, map[*ringbuf.Shard]int{}
	r.connect()
	r.setRules(rulesText)
	return r
}

func (r *rig) connect() {
	table, log := r.table, slog.New(slog.DiscardHandler)
	for _, env := range []**command.Env{&r.entry, &r.peer} {
		batch := limits.NewBatch(decide.Node{Table: table, Rules: func() *rules.Set { return r.set }, Tally: r.tally, Clock: new(clock.New().With(&r.time))})
		*env = &command.Env{Commands: command.NewTable(log, limits.Commands()...), Table: table, Limiter: batch}
	}
}

func nowhere(int) bool        { return false }
func everywhere(int) bool     { return true }
func twoThirds(slot int) bool { return ring.PartitionOf(slot)%3 != 0 }

func (r *rig) setRules(text string) {
	file, err := rulefile.Parse([]byte(text))
	if err != nil {
		r.t.Fatalf("%v in\n%s", err, text)
	}
	r.set = rules.NewSet(file.Table, file.Table)
}

func (r *rig) Decides(slot int) bool { return !r.remote(slot) }

func (r *rig) Lock(slot int) *ringbuf.Shard {
	if r.remote(slot) {
		return nil
	}
	if shard := r.table.Shard(ring.PartitionOf(slot)); shard != r.held {
		r.holds[shard]++
	}
	r.lock(slot)
	return r.held
}

func (r *rig) lock(slot int) {
	r.unlock()
	r.held = r.table.Shard(ring.PartitionOf(slot))
	r.held.Lock(r.nowMs)
}

func (r *rig) unlock() {
	if r.held != nil {
		r.held.Unlock()
		r.held = nil
	}
}

func (r *rig) LateMs() int64 { return 0 }

func (r *rig) Send(_ int, order []byte, _ bool) {
	c := new(command.Call)
	if err := c.Start(r.peer, limits.StepCommand, [][]byte{nil, bytes.Clone(order)}); err != nil {
		r.t.Fatal(err)
	}
	r.sent, r.orders = append(r.sent, c), r.orders+1
}

func (r *rig) Await() (replies []decide.Reply) {
	for _, c := range r.sent {
		if r.lost(c.Slot) {
			replies = append(replies, decide.Reply{Err: errors.New("ERR unavailable")})
		} else {
			replies = append(replies, limits.ReadStepReply(r.execute(c)))
		}
	}
	r.unlock()
	r.sent, r.roundTrips = nil, r.roundTrips+min(len(r.sent), 1)
	r.peer.Limiter.Reset()
	r.betweenStages()
	return replies
}

func (r *rig) execute(c *command.Call) []byte {
	r.lock(c.Slot)
	c.Shard, c.Out = r.held, nil
	c.Execute()
	return c.Out
}

func (r *rig) parse(lines []string) (*limits.Batch, []command.Call) {
	r.time.Set(r.nowMs, r.nowMs)
	calls := make([]command.Call, len(lines))
	for i, line := range lines {
		args := nodetest.Words(line)
		if err := calls[i].Start(r.entry, r.entry.Commands.Find(args[0]), args); err != nil {
			r.t.Fatalf("%s: %v", line, err)
		}
	}
	return r.entry.Limiter.(*limits.Batch), calls
}

// pipeline returns a reply for each line, as nodetest.Texts gives it.
func (r *rig) pipeline(lines ...string) []string {
	batch, calls := r.parse(lines)
	r.table.MakeRoom(r.nowMs)
	if batch.NeedsStages() {
		batch.RunStages(r, new(ringbuf.Warmer))
	}
	var out []byte
	for i := range calls {
		out = append(out, r.execute(&calls[i])...)
	}
	r.unlock()
	batch.Flush()
	batch.Reset()
	return nodetest.Texts(out)
}

// expect runs lines of "command => reply", where the reply is a regular expression without its outer brackets.
// A line such as "+5s" moves the clock.
func (r *rig) expect(script string) {
	r.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		sent, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if wait, err := time.ParseDuration(sent); err == nil {
			r.nowMs += wait.Milliseconds()
		} else if got := r.pipeline(sent)[0]; !regexp.MustCompile(`^\[?(` + want + `)\]?$`).MatchString(got) {
			r.t.Errorf("%s\n got %s\nwant %s", sent, got, want)
		}
	}
}

// onBothRigs runs a test with every slot on the node that is asked, and with none.
func onBothRigs(t *testing.T, rulesText string, test func(*rig)) {
	t.Run("local", func(t *testing.T) { test(newRig(t, rulesText, nowhere)) })
	t.Run("remote", func(t *testing.T) { test(newRig(t, rulesText, everywhere)) })
}
