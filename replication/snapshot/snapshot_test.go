package snapshot

import (
	"bufio"
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/wire"
)

const (
	partitions = 3
	hourMs     = 3_600_000
)

var written = Moment{NodeMs: 1_800_000_000_000, WallMs: 1_700_000_000_000}

func newTable(t testing.TB) *ringbuf.Table {
	table, err := ringbuf.New(partitions, 8<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = table.Close() })
	return table
}

func decide(t testing.TB, table *ringbuf.Table, nowMs int64, action limit.Action, user int) (d limit.Decision) {
	shard, key := table.Shard(user%partitions), table.Key(ringbuf.Counted, []byte(strconv.Itoa(user)), []byte("s"))
	shard.Lock(nowMs)
	defer shard.Unlock()
	if err := limit.Decide(shard, action, []limit.Pair{{Key: key, Cost: uint32(1 + user), Limits: []limit.Limit{{Max: 100, WindowMs: hourMs}}}}, &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func version() custody.Version {
	fields := wire.NewReader([]byte{1, 7, 9})
	return custody.ReadVersion(&fields)
}

// sample has two hits for each of six users, and one value.
func sample(t testing.TB) []byte {
	table := newTable(t)
	for _, ageMs := range []int64{1000, 0} {
		for user := range 6 {
			decide(t, table, written.NodeMs-ageMs, limit.Take, user)
		}
	}
	key := table.Key(ringbuf.Value, []byte("k"), nil)
	table.Shard(0).Set(&key, []byte("42"), ringbuf.Never)
	var file bytes.Buffer
	if err := Write(&file, table, written, func(int) custody.Holding { return custody.Holding{Held: true, Version: version()} }); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(t testing.TB, file []byte, now Moment) (table *ringbuf.Table, restored []int, err error) {
	table = newTable(t)
	err = Read(bytes.NewReader(file), table, now, func(partition int, v custody.Version) {
		if slices.Equal(v, version()) {
			restored = append(restored, partition)
		}
	})
	return table, restored, err
}

// Every released format stays in testdata, and must open whole for ever.
func TestTimeStoppedCountsAsPassed(t *testing.T) {
	released, err := os.ReadFile("testdata/format-1")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range [][]byte{sample(t), released} {
		for _, c := range []struct{ stoppedMs, hits, resetMs int64 }{{60_001, 2, hourMs - 60_000}, {hourMs, 1, 1}, {hourMs + 1, 0, 0}, {-hourMs, 2, hourMs}} {
			now := Moment{NodeMs: 5 * hourMs, WallMs: written.WallMs + c.stoppedMs}
			table, restored, err := read(t, file, now)
			if err != nil || len(restored) != partitions {
				t.Fatalf("restored %v: %v", restored, err)
			}
			for user := range 6 {
				if d := decide(t, table, now.NodeMs, limit.Peek, user); d.Remaining != 100-c.hits*int64(1+user) || d.ResetMs != c.resetMs {
					t.Errorf("stopped for %d ms, user %d: %+v", c.stoppedMs, user, d)
				}
			}
			key := table.Key(ringbuf.Value, []byte("k"), nil)
			if value, deadline, _ := table.Shard(0).Get(&key); string(value) != "42" || deadline != ringbuf.Never {
				t.Errorf("the value is %q until %d", value, deadline)
			}
		}
	}
}

func TestAnyDamageIsReportedAndLeavesOnlyWholePartitions(t *testing.T) {
	file, salvaged := sample(t), 0
	for at := range file {
		flipped := bytes.Clone(file)
		flipped[at] ^= 0x10
		for _, damaged := range [][]byte{flipped, file[:at]} {
			table, restored, err := read(t, damaged, written)
			if err == nil {
				t.Fatalf("damage at byte %d went unnoticed", at)
			}
			for user := range 6 {
				if kept := decide(t, table, written.NodeMs, limit.Peek, user).Remaining < 100; kept != slices.Contains(restored, user%partitions) {
					t.Fatalf("damage at byte %d: user %d kept: %v, restored %v", at, user, kept, restored)
				}
			}
			salvaged = max(salvaged, len(restored))
		}
	}
	if salvaged != partitions {
		t.Errorf("damage after the last partition left only %d", salvaged)
	}
}

func TestPartitionDroppedDuringTheWriteIsNotSaved(t *testing.T) {
	table, asked := newTable(t), 0
	decide(t, table, written.NodeMs, limit.Take, 0)
	var file bytes.Buffer
	err := Write(&file, table, written, func(int) custody.Holding {
		asked++
		return custody.Holding{Held: asked == 1, Version: version(), Generation: uint64(min(asked, 2))}
	})
	if table, restored, readErr := read(t, file.Bytes(), written); err != nil || readErr != nil || len(restored) > 0 || table.Stats().Keys > 0 {
		t.Errorf("%v, %v, restored %v", err, readErr, restored)
	}
}

func TestNewerFormatIsNamed(t *testing.T) {
	var file bytes.Buffer
	out := writer{Writer: bufio.NewWriter(&file)}
	_, _ = out.WriteString(magic)
	out.finish(wire.Append(out.start(kindHeader), Format+1))
	_ = out.Flush()
	if _, _, err := read(t, file.Bytes(), written); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		table, whole := newTable(t), 0
		_ = Read(bytes.NewReader(file), table, written, func(int, custody.Version) { whole++ })
		if whole == 0 && table.Stats().Keys > 0 {
			t.Error("keys were left in a partition that was not restored")
		}
	})
}
