package disk

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/replication/custody"
)

func (n *testNode) origin() uint64 { return n.Table.Shard(0).Origin() }

// stop ends a node gracefully, and returns the origin that it had.
func (n *testNode) stop() uint64 {
	origin := n.origin()
	n.step((*custody.Machine).Stop)
	check(n.t, n.Close())
	n.kill()
	return origin
}

func TestGracefulStopsKeepTheOriginAndTheHits(t *testing.T) {
	n := start(t, t.TempDir(), written)
	first := n.origin()
	for i := range 20 {
		n.hit(i % 2 * partitions) // a run without writes leaves no new snapshot
		n.stop()
		if n = start(t, n.Folder.dir, n.now); n.origin() != first {
			t.Fatalf("restart %d began an origin", i)
		}
	}
	n.wantUsed(partitions, 10)
}

func TestOriginIsCarriedOnAtMostOnce(t *testing.T) {
	copyOf := func(dir string) string {
		to := t.TempDir()
		check(t, os.CopyFS(to, os.DirFS(dir)))
		return to
	}
	// A copy of a whole volume differs only in what the note says of the place where it was written.
	writtenWith := func(field, value string) func(string) *testNode {
		return func(dir string) *testNode {
			note, err := os.ReadFile(dir + "/" + originsFile)
			check(t, err)
			note = regexp.MustCompile(`("`+field+`":)[^,]*`).ReplaceAll(note, []byte("${1}"+value))
			check(t, os.WriteFile(dir+"/"+originsFile, note, 0o600))
			return start(t, dir, written)
		}
	}
	for name, next := range map[string]func(dir string) *testNode{
		"a copy of the folder":                    func(dir string) *testNode { return start(t, copyOf(dir), written) },
		"a copy of the volume on another machine": writtenWith("boot", `"another"`),
		"a copy of the volume on another device":  writtenWith("device", "1234567890123"),
		"a crash at once":                         func(dir string) *testNode { return start(t, dir, written).crash() },
		"the folder restored in its place": func(dir string) *testNode {
			saved := copyOf(dir)
			awaitNewChangeTime(t, dir)
			check(t, os.RemoveAll(dir))
			check(t, os.CopyFS(dir, os.DirFS(saved)))
			return start(t, dir, written)
		},
		"the note put back": func(dir string) *testNode {
			saved := copyOf(dir)
			awaitNewChangeTime(t, dir)
			start(t, dir, written).kill()
			check(t, os.Rename(saved+"/"+originsFile, dir+"/"+originsFile))
			return start(t, dir, written)
		},
		"an older snapshot": func(dir string) *testNode {
			saved := copyOf(dir)
			n := start(t, dir, written)
			n.hit(partitions)
			n.stop()
			check(t, os.Rename(saved+"/"+snapshotFile, dir+"/"+snapshotFile))
			return start(t, dir, written)
		},
		"another name": func(dir string) *testNode {
			n := newNode(t, dir, written)
			n.Name = "clone"
			check(t, n.Load())
			n.machine.TryJoin(n.clock(), true)
			return n
		},
		"a long time later": func(dir string) *testNode {
			return start(t, dir, Moment{written.NodeMs, written.WallMs + originsLife.Milliseconds()})
		},
	} {
		n := start(t, t.TempDir(), written)
		n.hit(partitions)
		if origin := n.stop(); next(n.Folder.dir).origin() == origin {
			t.Errorf("%s carries the origin on", name)
		}
	}
}

// awaitNewChangeTime lets the file system's clock tick, as it has by the time that any process has stopped and started.
func awaitNewChangeTime(t *testing.T, dir string) {
	lock, err := os.Stat(dir + "/" + lockFile)
	check(t, err)
	time.Sleep(time.Until(lock.ModTime().Add(20 * time.Millisecond)))
}
