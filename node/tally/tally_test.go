package tally

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/ringlimit/ringlimit/ringbuf"
)

// A fixture is a Tally with one client.
type fixture struct {
	*Tally
	table    *ringbuf.Table
	recorder Recorder
	logged   *bytes.Buffer
}

func newFixture(t testing.TB, logLines int) *fixture {
	table, err := ringbuf.New(1, 16<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	logged := new(bytes.Buffer)
	return &fixture{Tally: New(slog.New(slog.NewJSONHandler(logged, nil)), logLines), table: table, logged: logged}
}

func (f *fixture) key(user, service string) *ringbuf.Key {
	return new(f.table.Key(ringbuf.Counted, []byte(user), []byte(service)))
}

func (f *fixture) record(key *ringbuf.Key, allowed bool) {
	if allowed {
		f.recorder.Allowed(key)
	} else {
		*f.recorder.Denied(key) = Denial{Capacity: 5, WindowMs: 60_000, RetryMs: 1234}
	}
}

func (f *fixture) call(user, service string, allowed bool) {
	f.record(f.key(user, service), allowed)
	f.recorder.Flush(f.Tally)
}

func (f *fixture) wait(seconds int) {
	for range seconds {
		f.Tick()
	}
}

func (f *fixture) service(name Name) (Service, bool) {
	all := f.Services()
	if at := slices.IndexFunc(all, func(s Service) bool { return s.Name == name }); at >= 0 {
		return all[at], true
	}
	return Service{}, false
}

func TestServicesAreCountedExactlyByManyGoroutines(t *testing.T) {
	f := newFixture(t, 0)
	// Names of every length, which differ in one byte at any place.
	var names []string
	for n := 1; len(names) < 200; n += 1 + n/8 {
		for at := range n {
			names = append(names, strings.Repeat("a", at)+"b"+strings.Repeat("a", n-at-1))
		}
	}
	const clients, rounds = 8, 20
	var running sync.WaitGroup
	for range clients {
		client := &fixture{Tally: f.Tally, table: f.table}
		running.Go(func() {
			for round := range rounds {
				for _, name := range names {
					client.call("alice", name, round%4 != 0)
				}
			}
		})
	}
	f.wait(3)
	running.Wait()
	each := Counts{Allowed: clients * rounds * 3 / 4, Denied: clients * rounds / 4}
	for _, name := range names {
		if got, _ := f.service(Name(name)); got.Total != each {
			t.Fatalf("%s has %v, want %v", name, got.Total, each)
		}
	}
	if got, want := f.Totals().Calls(), uint64(len(names))*each.Calls(); got != want {
		t.Errorf("%d calls in all, want %d", got, want)
	}
}

func TestRealServicesOutlastMadeUpOnes(t *testing.T) {
	f := newFixture(t, 0)
	madeUp := 0
	flood := func(seconds int, real ...string) {
		for range seconds {
			for i := range 5000 {
				madeUp++
				f.call("mallory", fmt.Sprint("junk", madeUp), true)
				if i%100 == 0 {
					for _, name := range real {
						f.call("alice", name, true)
					}
				}
			}
			f.Tick()
		}
	}
	flood(1, "early")
	flood(2*reviewSeconds, "early", "late")
	if early, _ := f.service("early"); early.Total.Calls() != 50*(1+2*reviewSeconds) {
		t.Errorf("the service that came first has %d calls", early.Total.Calls())
	}
	if _, named := f.service("late"); !named {
		t.Error("a busy service that came during the flood has no name")
	}
	f.wait(3600)
	for range 2 {
		f.call("alice", "rare", true)
		f.wait(reviewSeconds)
	}
	if rare, _ := f.service("rare"); rare.Total.Calls() != 1 {
		t.Errorf("a rare service that came after the flood has %d calls", rare.Total.Calls())
	}
	if n := len(f.Services()); n != MaxServices+1 {
		t.Errorf("%d services", n)
	}
}

func TestNoClientCanTakeTheNameOfTheRest(t *testing.T) {
	f := newFixture(t, 0)
	f.call("alice", OtherServices, true)
	f.call("alice", strings.Repeat("x", maxServiceBytes+1), true)
	if all := f.Services(); len(all) != 1 || all[0].Total.Calls() != 2 {
		t.Errorf("got %v", all)
	}
}

func TestTopIsExactForFewUsersAndForgets(t *testing.T) {
	f, random, want := newFixture(t, 0), rand.New(rand.NewPCG(1, 2)), map[Name]uint64{}
	for i := range 20_000 {
		user := fmt.Sprint("user", random.IntN(1+random.IntN(100)))
		f.call(user, "search", false)
		f.call(user, "search", true)
		if want[Name(user)]++; i%1000 == 0 {
			f.Tick()
		}
	}
	top := f.Top(MaxTop, "")
	for i, row := range top {
		if row.Denied != want[row.User] || row.Limit != 5 || row.WindowMs != 60_000 || i > 0 && row.Denied > top[i-1].Denied {
			t.Fatalf("row %d is %+v, want %d denials", i, row, want[row.User])
		}
	}
	if len(top) != len(want) || len(f.Top(3, "search")) != 3 || len(f.Top(3, "login")) != 0 {
		t.Errorf("%d rows for %d users, or a filter failed", len(top), len(want))
	}
	f.wait(TopSeconds)
	if last := f.Top(1, ""); len(last) != 1 || last[0].SecondsAgo != TopSeconds {
		t.Errorf("after a minute: %v", last)
	}
	if f.Tick(); len(f.Top(1, "")) != 0 {
		t.Error("a denial outlived the minute")
	}
}

func TestTopFindsAbusersAmongAMillionAndNeverOvercounts(t *testing.T) {
	f := newFixture(t, 0)
	const users, abusers, each = 1_000_000, 5, 4000
	for i := range users {
		f.call(fmt.Sprint("user", i), "search", false)
		if i%(users/each/abusers) == 0 && i > users/10 { // they start once the flood has filled the watch
			f.call(fmt.Sprint("abuser", i/(users/each/abusers)%abusers), "search", false)
		}
		if i%250_000 == 0 {
			f.Tick()
		}
	}
	for i, row := range f.Top(20, "") {
		if abuser := strings.HasPrefix(string(row.User), "abuser"); abuser != (i < abusers) ||
			abuser && (row.Denied > each*9/10 || row.Denied < each/4) || !abuser && row.Denied != 1 {
			t.Errorf("row %d is %+v", i, row)
		}
	}
}

func TestLogSummarisesAFloodAndAddsUp(t *testing.T) {
	f := newFixture(t, 3)
	const hostile = "a\n{\"msg\":\"forged\"}\xff"
	for i := range 50_000 {
		f.call(hostile, "login", false)
		f.call(fmt.Sprint("user", i), "login", false)
	}
	f.wait(2)
	type line struct {
		Time, Msg     string
		User, Service Name
		Limit, Count  int
		RetryMs       int `json:"retry_after_ms"`
	}
	var lines []line
	sum := 0
	for text := range bytes.Lines(f.logged.Bytes()) {
		var l line
		if err := json.Unmarshal(text, &l); err != nil || l.Time == "" {
			t.Fatalf("%s: %v", text, err)
		}
		l.Time, sum = "", sum+l.Count
		lines = append(lines, l)
	}
	if len(lines) != 4 || sum != 100_000 || lines[0] != (line{"", "throttled", hostile, "login", 5, 50_000, 1234}) {
		t.Errorf("the log is\n%s", f.logged)
	}
}

func TestHistoryKeepsTheLastSeconds(t *testing.T) {
	f := newFixture(t, 0)
	f.wait(HistorySeconds + 5)
	f.call("alice", "search", true)
	f.call("alice", "search", false)
	f.wait(2)
	if h := f.History(); len(h) != HistorySeconds || h[len(h)-2] != (Counts{Allowed: 1, Denied: 1}) || h[len(h)-1] != (Counts{}) {
		t.Errorf("%d seconds, ending %v", len(h), h[len(h)-2:])
	}
	if f.logged.Len() > 0 {
		t.Errorf("logged though told not to: %s", f.logged)
	}
}

func FuzzNameRoundTrips(f *testing.F) {
	for _, seed := range []string{"", "alice", "john doe", `"alice"`, `"`, "`a`", "'a'", "\xff", "\ufffd", "a\nb", "\u202eevil", "\x1b[2J"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		text := Name(name).String()
		if ParseName(text) != Name(name) || !utf8.ValidString(text) || strings.ContainsAny(text, "\n\x1b\u202e") {
			t.Errorf("%q became %q", name, text)
		}
	})
}

func BenchmarkRecorder(b *testing.B) {
	for _, c := range []struct {
		users, services int
		allowed         bool
	}{{1, 1, true}, {1 << 16, 100, true}, {1, 1, false}, {1 << 16, 100, false}, {1, 1 << 16, true}} {
		b.Run(fmt.Sprintf("%+v", c), func(b *testing.B) {
			f := newFixture(b, 0)
			var keys []*ringbuf.Key
			for i := range 1 << 16 {
				keys = append(keys, f.key(fmt.Sprint("user", i%c.users), fmt.Sprint("service", i%c.services)))
			}
			for i := 0; b.Loop(); i++ {
				f.record(keys[i%(1<<16)], c.allowed)
				if i%64 == 0 {
					f.recorder.Flush(f.Tally)
				}
			}
		})
	}
}

func TestCommandsAreThoseOfTheLastSeconds(t *testing.T) {
	f, total := newFixture(t, 0), uint64(0)
	f.Commands.Follow(func() uint64 { return total })
	for second := range uint64(2 * RecentSeconds) {
		total += 7
		if f.Tick(); f.Commands.Recent() != 7*min(second+1, RecentSeconds) {
			t.Fatalf("second %d: %d", second, f.Commands.Recent())
		}
	}
}
