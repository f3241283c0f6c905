package forward

import (
	"bytes"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

// The nodes of a network. The random schedules are with custody's simulator.
const (
	entry Boot = iota + 1
	relay
	owner
)

// A network is three linked Machines with one partition. Bytes move, and calls run, only when a test says so.
type network struct {
	t     testing.TB
	now   time.Duration
	nodes [owner + 1]*Machine
	done  []*Job
	runs  int
	reply func() []byte // by default, how many calls have run
}

func newNetwork(t testing.TB) *network {
	n := &network{t: t}
	n.reply = func() []byte { return []byte(strconv.Itoa(n.runs)) }
	for boot := entry; boot <= owner; boot++ {
		n.nodes[boot] = NewMachine(Config{
			Self: boot, Partitions: 1, Wake: func(Boot) {}, Done: func(job *Job) { n.done = append(n.done, job) },
		})
		n.route(boot, owner)
		for other := entry; other < boot; other++ {
			n.link(boot, other)
		}
	}
	return n
}

func (n *network) route(at, to Boot) { n.nodes[at].SetRoutes([]Boot{to}) }

// link makes a new link, so whatever was on the old one is lost.
func (n *network) link(a, b Boot) {
	n.cut(a, b)
	n.nodes[a].LinkUp(b)
	n.nodes[b].LinkUp(a)
}

func (n *network) cut(a, b Boot) {
	n.nodes[a].LinkDown(b)
	n.nodes[b].LinkDown(a)
}

func (n *network) start(calls int, once bool) *Job {
	job := &Job{Calls: slices.Repeat([]Call{{Once: once, Request: []byte("call")}}, calls)}
	n.nodes[entry].Start(n.now, job)
	return job
}

func (n *network) receive(from, to Boot, data []byte) {
	if err := n.nodes[to].Receive(n.now, from, data); err != nil {
		n.t.Fatal(err)
	}
}

func (n *network) deliver(from, to Boot) {
	for data := []byte{0}; len(data) > 0; n.receive(from, to, data) {
		data = n.nodes[from].Drain(nil, to, frameBytes)
	}
}

func (n *network) run(job *Job, at Boot) {
	for _, call := range job.Local() {
		n.runs++
		call.Outcome, call.Reply = Answered, n.reply()
	}
	n.nodes[at].Served(job)
}

func (n *network) serve(at Boot) {
	for job := n.nodes[at].Next(); job != nil; job = n.nodes[at].Next() {
		n.run(job, at)
	}
}

func (n *network) settle() {
	for range 20 {
		n.now += doubtWait / 10
		for from := entry; from <= owner; from++ {
			n.nodes[from].Tick(n.now)
			n.nodes[from].Retry()
			n.serve(from)
			for to := entry; to <= owner; to++ {
				if to != from {
					n.deliver(from, to)
				}
			}
		}
	}
}

func (n *network) expect(job *Job, outcome Outcome, reply string, runs int) {
	n.t.Helper()
	n.settle()
	call := job.Calls[0]
	if !slices.Contains(n.done, job) || call.Outcome != outcome || string(call.Reply) != reply || n.runs != runs {
		n.t.Errorf("done %t with outcome %d and reply %q after %d runs; want %d, %q, %d",
			slices.Contains(n.done, job), call.Outcome, call.Reply, n.runs, outcome, reply, runs)
	}
}

func TestCallRunsOnceAndGetsItsTrueReply(t *testing.T) {
	faults := map[string]func(n *network){
		"the request is lost": func(n *network) { n.link(entry, owner) },
		"the reply is lost": func(n *network) {
			n.deliver(entry, owner)
			n.serve(owner)
			n.link(entry, owner)
		},
		"it comes again while it runs": func(n *network) {
			n.deliver(entry, owner)
			running := n.nodes[owner].Next()
			n.link(entry, owner)
			n.settle()
			n.run(running, owner)
		},
		"it comes again through a relay": func(n *network) {
			n.deliver(entry, owner)
			n.serve(owner)
			n.cut(entry, owner)
			n.route(entry, relay)
		},
		"the first try arrives after the second": func(n *network) {
			late := n.nodes[entry].Drain(nil, owner, frameBytes)
			n.nodes[entry].LinkDown(owner)
			n.route(entry, relay)
			n.settle()
			n.receive(entry, owner, late)
		},
		"the owner has handed on since it ran": func(n *network) {
			n.deliver(entry, owner)
			n.serve(owner)
			n.route(relay, relay)
			n.route(owner, relay)
			n.link(entry, owner)
		},
		"the owner says that it did not run, and then hands on": func(n *network) {
			n.route(owner, 0)
			n.link(entry, owner)
			n.settle()
			n.route(relay, relay)
			n.route(entry, relay)
		},
		"the token crosses it and it comes back": func(n *network) {
			n.route(entry, entry)
			n.route(owner, entry)
		},
	}
	for name, fault := range faults {
		for _, once := range []bool{false, true} {
			t.Run(name+"/"+strconv.FormatBool(once), func(t *testing.T) {
				n := newNetwork(t)
				job := n.start(1, once)
				fault(n)
				n.expect(job, Answered, "1", 1)
			})
		}
	}
}

func TestCallGetsItsTrueReplyWhenTheLinkToARelayIsReset(t *testing.T) {
	for name, before := range map[string]func(n *network){
		"before it arrives": func(*network) {},
		"long after an earlier reset": func(n *network) {
			n.route(relay, 0)
			n.link(entry, relay)
			n.settle()
			n.route(relay, owner)
			n.nodes[entry].Retry()
		},
		"after it has run": func(n *network) {
			n.deliver(entry, relay)
			n.deliver(relay, owner)
			n.serve(owner)
		},
		"after the owner has sent it back": func(n *network) {
			n.route(owner, 0)
			n.deliver(entry, relay)
			n.deliver(relay, owner)
			n.deliver(owner, relay)
			n.route(owner, owner)
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t)
			n.route(entry, relay)
			job := n.start(1, true)
			before(n)
			n.route(entry, owner)
			n.cut(entry, relay)
			n.deliver(entry, owner)
			n.link(entry, relay)
			n.expect(job, Answered, "1", 1)
		})
	}
}

func TestAfterATakeoverOnlyACallThatMayRepeatRunsAgain(t *testing.T) {
	for _, once := range []bool{false, true} {
		n := newNetwork(t)
		job := n.start(1, once)
		n.deliver(entry, owner)
		n.serve(owner)
		n.cut(entry, owner)
		n.route(relay, relay)
		n.route(entry, relay)
		if once {
			n.expect(job, Unknown, "", 1)
		} else {
			n.expect(job, Answered, "2", 2)
		}
	}
}

func TestRelayThatPassedAOnceCallOnDoesNotRunItLater(t *testing.T) {
	n := newNetwork(t)
	n.route(entry, relay)
	job := n.start(1, true)
	n.deliver(entry, relay)
	n.deliver(relay, owner)
	n.serve(owner)
	n.route(relay, relay)
	n.link(entry, relay)
	n.expect(job, Unknown, "", 1)
}

func TestJobEndsInTime(t *testing.T) {
	for route, want := range map[Boot]Outcome{0: Pending, entry: Unknown, owner: Unknown} {
		n := newNetwork(t)
		n.route(entry, route)
		job := n.start(1, false)
		n.deliver(entry, owner) // and neither node runs anything
		for len(n.done) == 0 && n.now < Timeout {
			n.now += TickInterval
			n.nodes[entry].Tick(n.now)
		}
		if n.now >= Timeout || n.now < Timeout*9/10 || job.Calls[0].Outcome != want {
			t.Errorf("routed to %d: outcome %d after %v", route, job.Calls[0].Outcome, n.now)
		}
	}
}

func TestLongRepliesArriveWholeThroughARelayInBoundedMemory(t *testing.T) {
	n, long := newNetwork(t), bytes.Repeat([]byte("0123456789"), 200_000)
	n.reply = func() []byte { return long }
	n.route(entry, relay)
	jobs := []*Job{n.start(10, false)} // more than a link's frame
	for range 10 {
		jobs = append(jobs, n.start(1, false))
	}
	n.deliver(entry, relay)
	n.deliver(relay, owner)
	if n.serve(owner); n.runs != 10 {
		t.Errorf("%d calls ran while the replies to 10 were waiting", n.runs)
	}
	n.settle()
	for _, job := range jobs {
		if slices.ContainsFunc(job.Calls, func(c Call) bool { return !bytes.Equal(c.Reply, long) }) {
			t.Fatal("a reply is missing")
		}
	}
	kept := &n.nodes[owner].kept
	if n.runs != 20 || kept.bytes > maxKeptBytes/2 {
		t.Errorf("%d runs, %d bytes kept", n.runs, kept.bytes)
	}
	if n.nodes[owner].Tick(n.now + keepFor); kept.bytes != 0 || len(kept.records) != 0 {
		t.Errorf("%d bytes are kept for good", kept.bytes)
	}
}

func TestOnlyLongRepliesAreHeldBackWhileTheirPeerIsBackedUp(t *testing.T) {
	n := newNetwork(t)
	m := n.nodes[owner]
	var visits []*Job
	for _, size := range []int{backedUpBytes, 2 * keptBufferBytes, 10} {
		n.start(1, false)
		n.deliver(entry, owner)
		job := m.Next()
		job.Local()[0].Outcome, job.Local()[0].Reply = Answered, make([]byte, size)
		visits = append(visits, job)
	}
	first, long, short := visits[0], visits[1], visits[2]
	if m.HoldsBack(first) {
		t.Error("a reply was held back from an idle link")
	}
	if m.Served(first); !m.HoldsBack(long) || m.HoldsBack(short) {
		t.Errorf("held back the long reply: %t; the short one: %t", m.HoldsBack(long), m.HoldsBack(short))
	}
	if n.cut(entry, owner); m.HoldsBack(long) {
		t.Error("a reply waits for a link that has ended")
	}
}

func TestReplyTooLongToKeepIsUnknownAndDoesNotRunAgain(t *testing.T) {
	n := newNetwork(t)
	n.reply = func() []byte { return make([]byte, maxKeptBytes/2+1) }
	job := n.start(1, false)
	n.deliver(entry, owner)
	n.serve(owner)
	n.link(entry, owner)
	n.expect(job, Unknown, "", 1)
}

func TestStreamMayBeCutAtAnyByte(t *testing.T) {
	n := newNetwork(t)
	n.start(3, false)
	job := n.start(1, false)
	for _, b := range n.nodes[entry].Drain(nil, owner, frameBytes) {
		n.receive(entry, owner, []byte{b})
	}
	n.expect(job, Answered, "4", 4)
}

func FuzzReceive(f *testing.F) {
	f.Add([]byte{16, kindLeg, 8, 1, 1, 1, 1, 1, 1, 0, 0, 4, 0, 0, 1, 0, 0})
	f.Add([]byte{7, kindOutcomes, 1, 1, 2, byte(Answered), 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		n := newNetwork(t)
		job := n.start(1, false)
		_ = n.nodes[entry].Receive(0, owner, data)
		n.link(entry, owner)
		if n.settle(); !slices.Contains(n.done, job) {
			t.Error("the job never ends")
		}
	})
}

// asLaterRelease adds a field to each head in a stream, and after each message one of a new kind.
func asLaterRelease(stream []byte) (later []byte) {
	for messages := wire.NewReader(stream); messages.More(); {
		r := wire.NewReader(messages.Bytes())
		longerHead := func() []byte { return wire.AppendBytes(r.Bytes(), "a new field") }
		message := wire.Append(nil, r.Uint())
		message = wire.AppendBytes(message, longerHead())
		for r.More() {
			message = wire.AppendBytes(message, longerHead())
			message = wire.AppendBytes(message, r.Bytes())
		}
		later = wire.AppendBytes(wire.AppendBytes(later, message), "\x7fa new kind")
	}
	return later
}

func TestWhatALaterReleaseAddsIsSkipped(t *testing.T) {
	n := newNetwork(t)
	job := n.start(2, false)
	n.receive(entry, owner, asLaterRelease(n.nodes[entry].Drain(nil, owner, frameBytes)))
	n.serve(owner)
	n.receive(owner, entry, asLaterRelease(n.nodes[owner].Drain(nil, entry, frameBytes)))
	n.expect(job, Answered, "1", 2)
}

func TestCallThatIsSentAgainSaysHowLongItHasWaited(t *testing.T) {
	n := newNetwork(t)
	n.now = time.Hour
	job := &Job{Calls: []Call{{Request: []byte("call")}}, SentAt: n.now - time.Second}
	n.nodes[entry].Start(n.now, job)
	n.now += 2 * time.Second
	n.nodes[entry].Tick(n.now)
	n.cut(entry, owner)
	n.route(entry, relay)
	n.deliver(entry, relay)
	n.now += time.Hour // the owner's clock is another
	n.deliver(relay, owner)
	if late := n.now - n.nodes[owner].Next().SentAt; late != 3*time.Second {
		t.Errorf("it is %v late", late)
	}
}

func TestCallThatALinkHeldUpIsLate(t *testing.T) {
	n := newNetwork(t)
	for _, heldUp := range []time.Duration{0, time.Second, 0} {
		n.now += time.Minute
		n.nodes[entry].Start(n.now, &Job{Calls: []Call{{Request: []byte("call")}}, SentAt: n.now})
		n.now += heldUp
		n.deliver(entry, owner)
		if late := n.now - n.nodes[owner].Next().SentAt; late > heldUp || late < heldUp-time.Minute/maxDrift {
			t.Errorf("held up for %v, it is %v late", heldUp, late)
		}
	}
}
