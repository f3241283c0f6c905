package disk

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ringlimit/ringlimit/replication/custody"
)

func TestKillAtAnyByteStartsWithAllThatWasWhole(t *testing.T) {
	const users = 6
	n := start(t, t.TempDir(), written)
	n.hit(users)
	n.save()
	snapshot := n.read(snapshotFile)

	// The next file is a log and then an unfinished snapshot: each section has a hit for everyone, and an export.
	var ends []int
	for round := range 5 {
		n.hit(users)
		if round == 1 {
			n.machine.SaveAll()
		}
		n.machine.SaveSome(n.clock())
		n.flush()
		ends = append(ends, len(n.read("log.2")))
	}
	file := n.read("log.2")
	for cut := range len(file) + 1 {
		whole, _ := slices.BinarySearch(ends, cut+1)
		n := start(t, folderWith(t, map[string][]byte{snapshotFile: snapshot, "log.2": file[:cut]}), written)
		n.wantUsed(users, int64(1+whole))
		n.hit(users)
		n.flush()
		n = n.crash()
		n.wantUsed(users, int64(2+whole))
		if n.foundDamage() {
			t.Fatalf("a cut at byte %d was taken for damage", cut)
		}
		n.kill()
	}
}

func TestWritesDuringAnExportCountOnce(t *testing.T) {
	const users = 9000 // several chunks for each partition
	n := start(t, t.TempDir(), written)
	n.hit(users)
	n.flush()
	n.log.beginSnapshot()
	n.machine.SaveAll()
	hits := int64(1)
	for ; n.machine.Saving(); hits++ {
		n.machine.SaveSome(n.clock())
		n.pass(1)
		n.hit(users)
	}
	check(t, n.log.endSnapshot())
	if hits <= 2*partitions {
		t.Fatalf("the export took only %d steps", hits)
	}
	n.crash().wantUsed(users, hits)
}

// fillDisk makes every write to the open file fail for want of space.
func (n *testNode) fillDisk() {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		n.t.Skip("this test needs /dev/full")
	}
	defer full.Close()
	check(n.t, unix.Dup2(int(full.Fd()), int(n.log.file.Fd())))
}

func TestFullDiskIsReportedAndMendedByASnapshot(t *testing.T) {
	n := start(t, t.TempDir(), written)
	n.hit(10)
	n.flush()
	n.fillDisk()
	n.hit(10)
	if err := n.log.flush(); err == nil {
		t.Fatal("the write did not fail")
	}
	n.hit(10)
	n.updateReport()
	if s := n.Status(); s.LogLeavesOut != Writes || !strings.Contains(s.SnapshotError, "no space") {
		t.Errorf("the status is %+v", s)
	}
	start(t, folderWith(t, map[string][]byte{"log.1": n.read("log.1")}), written).wantUsed(10, 1)

	n.save()
	n.hit(10)
	n.flush()
	if s := n.Status(); s.SnapshotError != "" {
		t.Errorf("the status is %+v", s)
	}
	n.crash().wantUsed(10, 4)
}

func TestSnapshotsThatKeepFailingTakeNoRoom(t *testing.T) {
	n := start(t, t.TempDir(), written)
	for range 5 {
		n.log.beginSnapshot()
		n.log.closed.Store(false)
		n.hit(10)
		n.flush()
		n.fillDisk()
		if n.log.endSnapshot() == nil {
			t.Fatal("the snapshot did not fail")
		}
	}
	if logs, _ := n.Folder.logs(); len(logs) != 1 {
		t.Errorf("logs %v are left", logs)
	}
}

func TestStuckDiskDelaysNoDecisionAndIsReported(t *testing.T) {
	n := start(t, t.TempDir(), written)
	n.hit(10)
	n.flush()
	n.log.writing.Lock() // as a write that does not return holds it
	n.hit(10)
	n.log.addedAt = time.Now().Add(-time.Second)
	if n.updateReport(); n.Status().LogLeavesOut != Latest {
		t.Errorf("the status is %+v", n.Status())
	}
	n.log.bytes.Add(maxQueuedBytes)
	n.hit(10)
	if n.updateReport(); n.Status().LogLeavesOut != Writes {
		t.Errorf("the status is %+v", n.Status())
	}
	n.wantUsed(10, 3)

	n.log.bytes.Add(-maxQueuedBytes)
	n.log.writing.Unlock()
	n.hit(10)
	n.flush()
	if !n.hasGaps() {
		t.Error("the gap is forgotten before a snapshot has mended it")
	}
	n = n.crash()
	if got := n.used(0); got != 3 {
		t.Errorf("%d hits came back, want all but the one left out", got)
	}
}

func TestRunningLogKeepsUpWithSnapshotsUnderWay(t *testing.T) {
	n := start(t, t.TempDir(), written)
	n.SnapshotInterval = time.Millisecond
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	for range 50 {
		n.hit(2000)
	}
	stop()
	running.Wait()
	n.step((*custody.Machine).Stop)
	n.flush()
	if err := n.log.err(); err != nil {
		t.Errorf("the log broke: %v", err)
	}
	n.crash().wantUsed(2000, 50)
}
