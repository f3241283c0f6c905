package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
	"github.com/ringlimit/ringlimit/replication/disk/section"
	"github.com/ringlimit/ringlimit/ringbuf"
	"github.com/ringlimit/ringlimit/ringbuf/limit"
	"github.com/ringlimit/ringlimit/ringbuf/limit/limittest"
	"github.com/ringlimit/ringlimit/ringbuf/value"
)

// sample is a snapshot with two hits for each of six users, and one value.
func sample(t testing.TB) []byte {
	n := start(t, t.TempDir(), Moment{written.NodeMs - 1000, written.WallMs - 1000})
	for _, thenMs := range []int64{1000, 0} {
		for user := range 6 {
			n.decide(limit.Take, user, uint32(1+user), hourMs)
		}
		n.pass(thenMs)
	}
	key := n.Table.Key(ringbuf.Value, []byte("k"), nil)
	r := n.Table.Shard(0).Open(&key)
	value.Set(&r, value.Value{Data: []byte("42"), DeadlineMs: ringbuf.Never})
	n.step((*custody.Machine).Flush)
	n.flush()
	n.save()
	return n.read(snapshotFile)
}

// samples has that of each released format, which must open whole for ever, and today's.
func samples(t testing.TB) [][]byte {
	released, err := os.ReadFile("testdata/format-1")
	check(t, err)
	return [][]byte{released, sample(t)}
}

func startOn(t testing.TB, snapshot []byte, now Moment) *testNode {
	return start(t, folderWith(t, map[string][]byte{snapshotFile: snapshot}), now)
}

func TestTimeStoppedCountsAsPassed(t *testing.T) {
	for _, file := range samples(t) {
		for _, c := range []struct{ stoppedMs, hits, resetMs int64 }{
			{60_001, 2, hourMs - 60_000}, {hourMs, 1, 1}, {hourMs + 1, 0, 0}, {-hourMs, 2, hourMs},
		} {
			n := startOn(t, file, Moment{NodeMs: 5 * hourMs, WallMs: written.WallMs + c.stoppedMs})
			if n.foundDamage() || n.machine.Status(n.clock()).Takeovers != partitions {
				t.Fatal("not every partition was restored")
			}
			for user := range 6 {
				d := n.decide(limit.Peek, user, 1, hourMs)
				if d.Remaining != allowance-c.hits*int64(1+user) || d.ResetMs != c.resetMs {
					t.Errorf("stopped for %d ms, user %d: %+v", c.stoppedMs, user, d)
				}
			}
			key := n.Table.Key(ringbuf.Value, []byte("k"), nil)
			r := n.Table.Shard(0).Open(&key)
			if v, _ := value.Peek(&r); string(v.Data) != "42" || v.DeadlineMs != ringbuf.Never {
				t.Errorf("the value is %q until %d", v.Data, v.DeadlineMs)
			}
		}
	}
}

func TestAnyDamageIsReportedAndLeavesOnlyWholePartitions(t *testing.T) {
	for _, file := range samples(t) {
		salvaged := uint64(0)
		for at := range file {
			flipped := bytes.Clone(file)
			flipped[at] ^= 0x10
			for _, damaged := range [][]byte{flipped, file[:at]} {
				n := startOn(t, damaged, written)
				if !n.foundDamage() {
					t.Fatalf("damage at byte %d went unnoticed", at)
				}
				restored, whole := n.machine.Status(n.clock()).Takeovers, uint64(0)
				for user := range partitions {
					if n.used(user) == 2*int64(1+user) && n.used(user+3) == 2*int64(4+user) {
						whole++
					} else if n.Table.Shard(user).Keys() > 0 {
						t.Fatalf("damage at byte %d left a part of partition %d", at, user)
					}
				}
				if whole != restored {
					t.Fatalf("damage at byte %d: %d partitions are whole, and %d restored", at, whole, restored)
				}
				salvaged = max(salvaged, restored)
				n.kill()
			}
		}
		if salvaged != partitions {
			t.Errorf("damage after the last partition left only %d", salvaged)
		}
	}
}

func TestNewerFormatRefusesTheStartAndIsLeftAlone(t *testing.T) {
	newer := section.Format{Name: countsFormat.Name, Version: countsFormat.Version + 1}.Header("")
	for name, content := range map[string][]byte{
		snapshotFile: newer, "log.1": newer, membersFile: []byte(`{"format": 4, "members": []}`),
	} {
		n := newNode(t, folderWith(t, map[string][]byte{name: content}), written)
		_, err := n.Folder.Members("n")
		err = errors.Join(err, n.Load(), n.Close())
		if err == nil || !strings.Contains(err.Error(), "format 4") || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
		if !bytes.Equal(n.read(name), content) {
			t.Errorf("%s was changed", name)
		}
	}
}

func TestSnapshotReplacesTheLogsBeforeIt(t *testing.T) {
	n := start(t, t.TempDir(), written)
	n.hit(10)
	n.flush()
	before := n.read("log.1")
	n.save()
	if logs, _ := n.Folder.logs(); len(logs) > 0 || n.changed() {
		t.Errorf("logs %v are left, or another snapshot is due", logs)
	}
	n.hit(10)
	n.flush()
	if !n.changed() {
		t.Error("no snapshot is due after a write")
	}
	check(t, os.WriteFile(n.Folder.path("log.1"), before, 0o600)) // as if the node had died before removing it
	n.crash().wantUsed(10, 2)
}

func TestNodeThatKeepsCrashingAtOncePilesUpNoLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, t.TempDir(), written)
		for crashes := range int64(3 * manyLogs) {
			ctx, cancel := context.WithCancel(t.Context())
			go n.keep(ctx)
			time.Sleep(100 * time.Millisecond)
			cancel()
			synctest.Wait()
			n.hit(10)
			n.flush()
			n = n.crash()
			n.wantUsed(10, crashes+1)
			if logs, _ := n.Folder.logs(); len(logs) > manyLogs {
				t.Fatalf("the logs are %v", logs)
			}
		}
	})
}

func TestRemovedFolderIsMadeAgain(t *testing.T) {
	n := start(t, t.TempDir(), written)
	members, err := n.Folder.Members("n")
	check(t, err)
	members.Linked("peer", Member{Addr: "127.0.0.1:1"})
	check(t, members.Save())
	n.hit(10)
	n.save()

	check(t, os.RemoveAll(n.Folder.dir))
	check(t, members.Save())
	if _, err := Open(n.Folder.dir, n.Folder.log); err == nil {
		t.Error("the new folder is not locked")
	}
	check(t, n.Close())
	n = n.crash()
	n.wantUsed(10, 1)
	if members, err = n.Folder.Members("n"); err != nil || len(members.All()) != 1 {
		t.Errorf("the members were not saved again: %v", err)
	}
}

func TestFolderThatAnotherNodeHasTakenIsLeftAlone(t *testing.T) {
	n := start(t, t.TempDir(), written)
	n.hit(10)
	n.save()
	check(t, os.RemoveAll(n.Folder.dir))
	other := start(t, n.Folder.dir, written)
	other.save()
	theirs := other.read(snapshotFile)
	n.hit(10)
	if err := n.Close(); err == nil || !strings.Contains(err.Error(), "in use by another node") {
		t.Errorf("got %v", err)
	}
	if logs, _ := n.Folder.logs(); len(logs) > 0 || !slices.Equal(other.read(snapshotFile), theirs) {
		t.Error("the other node's folder was written to")
	}
}

func FuzzLoad(f *testing.F) {
	file := sample(f)
	r, err := newFileReader(bytes.NewReader(file), partitions)
	check(f, err)
	_, records, err := r.next()
	check(f, err)
	f.Add(records.Rest())
	f.Fuzz(func(t *testing.T, records []byte) {
		file := section.Append(header{1, partitions, written}.encode(), append([]byte{kindRecords}, records...))
		n := startOn(t, file, written)
		for i := range partitions {
			if n.Table.Spare(i).Keys() > 0 {
				t.Error("keys were left in a spare shard")
			}
		}
	})
}

func TestFolderThatCannotFitRefusesTheStartAndIsLeftAlone(t *testing.T) {
	n := start(t, t.TempDir(), written)
	monthly, err := limit.Parse("100/calendar month")
	check(t, err)
	for i := range 10_000 {
		key := n.Table.Key(ringbuf.Counted, fmt.Appendf(nil, "%0900d", i), nil)
		shard, pair := n.Table.Shard(i%partitions), limit.Pair{Key: key, Cost: 1, Limits: []limit.Limit{monthly}, Listed: true}
		shard.Lock(n.now.NodeMs)
		check(t, limittest.Decide(shard, limit.Take, []limit.Pair{pair}, &limit.Decision{}))
		shard.Unlock()
	}
	n.stop()
	small := newNodeWith(t, n.Folder.dir, n.now, 1<<20)
	if err := small.Load(); !errors.Is(err, errTooLarge) || small.foundDamage() {
		t.Errorf("got %v", err)
	}
	small.kill()
	if keys := start(t, n.Folder.dir, n.now).Table.Stats().Keys; keys != 10_000 {
		t.Errorf("with room, %d keys load", keys)
	}
}
