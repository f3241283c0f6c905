package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/node/rules"
	"github.com/ringlimit/ringlimit/replication/disk/section"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func reopen(t *testing.T, path string) (*Journal, *rules.Table) {
	t.Helper()
	j, saved, _, err := Open(path, "test")
	check(t, err)
	t.Cleanup(func() { j.Close() })
	return j, rules.NewTable(saved)
}

func add(t *testing.T, j *Journal, table *rules.Table, entries ...rules.Entry) *rules.Table {
	t.Helper()
	table, change := table.With(rules.BatchOf(entries...))
	check(t, j.Append(change, table, 0))
	return table
}

// threeFrames returns a journal with two rules in each frame, and the file's size after each.
func threeFrames(t *testing.T) (path string, data []byte, ends []int) {
	path = filepath.Join(t.TempDir(), "journal")
	j, table := reopen(t, path)
	for _, name := range []string{"a", "b", "c"} {
		table = add(t, j, table, rules.Entry{Key: rules.Key{User: name}}, rules.Entry{Key: rules.Key{Service: name}})
		ends = append(ends, j.size)
	}
	data, err := os.ReadFile(path)
	check(t, err)
	return path, data, ends
}

func TestTornWriteIsDroppedWhole(t *testing.T) {
	path, data, ends := threeFrames(t)
	for cut := ends[1]; cut < ends[2]-20; cut++ {
		for _, zeros := range []int{0, ends[2] - cut} {
			check(t, os.WriteFile(path, slices.Concat(data[:cut], make([]byte, zeros)), 0o600))
			j, table := reopen(t, path)
			add(t, j, table, rules.Entry{})
			if _, table = reopen(t, path); table.Count(rules.Enforced) != 5 {
				t.Fatalf("cut at %d: %d rules; want the 4 acknowledged and 1 written since", cut, table.Count(rules.Enforced))
			}
		}
	}
}

func TestDamageIsReported(t *testing.T) {
	path, data, ends := threeFrames(t)
	for at := len(format.Header("test")); at < ends[1]; at++ {
		data[at] ^= 0x40
		check(t, os.WriteFile(path, data, 0o600))
		if _, _, _, err := Open(path, "test"); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Fatalf("a wrong byte at %d gave %v", at, err)
		}
		data[at] ^= 0x40
	}
}

func TestAnotherLabelIsNotUsed(t *testing.T) {
	path, _, _ := threeFrames(t)
	if _, saved, found, err := Open(path, "other"); found || len(saved) > 0 || err != nil {
		t.Fatalf("found %v, %d bytes, %v", found, len(saved), err)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	check(t, os.WriteFile(path, section.Format{Name: "rules", Version: format.Version + 1}.Header("test"), 0o600))
	_, _, _, err := Open(path, "test")
	if _, newer := errors.AsType[*section.NewerError](err); !newer {
		t.Fatal(err)
	}
}

func TestSizeFollowsTheTable(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	j, table := reopen(t, path)
	for round := range 12 {
		var entries []rules.Entry
		for i := range 500 {
			entries = append(entries, rules.Entry{Key: rules.Key{Kind: rules.Member, User: fmt.Sprintf("%500d", i)}, MemberOf: fmt.Sprint(round)})
		}
		table = add(t, j, table, entries...)
	}
	info, err := os.Stat(path)
	check(t, err)
	if _, saved := reopen(t, path); saved.Digest() != table.Digest() || int(info.Size()) > 2*table.Bytes()+slackBytes {
		t.Fatalf("the file has %d bytes for a table of %d, or other rules", info.Size(), table.Bytes())
	}
}

func FuzzFormat1(f *testing.F) {
	f.Add([]byte("\x0c\x00\x01\x00\x01\x00\x08\x00us\x05\x00\x00\x00\xe8\x03\x00\x00" + strings.Repeat("\x01", 20)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if converted, err := readFormat1(data); err == nil {
			if _, err := rules.ParseBatch(converted); err != nil {
				t.Fatalf("it became entries that cannot be read again: %v", err)
			}
		}
	})
}
