package ringbuf_test

import (
	"testing"

	"github.com/ringlimit/ringlimit/ringbuf/op"
)

func (c *replica) restore(backup []byte) (keptOut int) {
	if err := c.Import(backup, 0, func(*op.Op) { keptOut++ }); err != nil {
		c.Fatal(err)
	}
	return keptOut
}

func TestABackupHasTheHitsFromBeforeAndAfterAFlush(t *testing.T) {
	for _, limits := range sums {
		source, fromBoth, fromLast := newReplica(t, 7, 1<<20), newReplica(t, 8, 1<<20), newReplica(t, 9, 1<<20)
		source.hit("alice", limits, 7)
		first := source.export()
		source.Flush()
		source.restore(first)
		source.hit("alice", limits, 3)
		last := source.export()
		source.restore(last)
		fromBoth.restore(first)
		fromBoth.restore(last)
		fromLast.restore(last)
		for name, c := range map[string]*replica{"the source": source, "both backups": fromBoth, "the last backup": fromLast} {
			if used := c.used("alice", limits); used != 10 {
				t.Errorf("%s: %s: %d hits, want 10", limits, name, used)
			}
		}
	}
}
