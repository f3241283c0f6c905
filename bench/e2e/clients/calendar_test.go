package clients

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// zoneData returns a variable that makes America/Vancouver keep one offset for ever.
func zoneData(t *testing.T, offset time.Duration) []string {
	file := append([]byte("TZif"), make([]byte, 16)...)                        // RFC 8536, version 1
	for _, field := range []int32{0, 0, 0, 0, 1, 4, int32(offset.Seconds())} { // six counts, then the one type's offset
		file = binary.BigEndian.AppendUint32(file, uint32(field))
	}
	dir := t.TempDir()
	harness.Check(t, os.Mkdir(filepath.Join(dir, "America"), 0o700))
	harness.Check(t, os.WriteFile(filepath.Join(dir, "America", "Vancouver"), append(file, "\x00\x00VAN\x00"...), 0o600))
	return []string{"ZONEINFO=" + dir}
}

func TestRunningPeriodOutlivesAChangeOfItsCalendar(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*testing.T, *harness.Node){
		"new zone data": func(t *testing.T, n *harness.Node) {
			n.Env = zoneData(t, -7*time.Hour)
			harness.Check(t, n.Restart())
		},
		"another start day": func(t *testing.T, n *harness.Node) {
			setPlan(t, n, "50/calendar month from 15 in America/Vancouver", "GROUP", "moved")
			callAll(t, n, "RATELIMIT.GROUP ADD moved acme")
		},
		"another zone": func(t *testing.T, n *harness.Node) { setPlan(t, n, "50/calendar month in Asia/Tokyo") },
	} {
		t.Run(name, func(t *testing.T) {
			n := harness.NodeFor(t, harness.Options{Env: zoneData(t, -9*time.Hour)})
			setPlan(t, n, "50/calendar month in America/Vancouver")
			callAll(t, n, "RATELIMIT acme s COST 40")
			before, err := n.Usage("plan")
			harness.Check(t, err)
			if len(before) != 1 || before[0].End.Hour() != 9 {
				t.Fatalf("the node has not read the zone data: %v", before)
			}

			change(t, n)
			wantReplies(t, n, [2]string{"RATELIMIT acme s COST 11", "[0 50 10 "}, [2]string{"RATELIMIT acme s COST 10", "[1 50 0 "})
			after, err := n.Usage("plan")
			harness.Check(t, err)
			if len(after) != 1 || after[0].Used != 50 || !after[0].Start.Equal(before[0].Start) || !after[0].End.Equal(before[0].End) {
				t.Errorf("got %v, want 50 in the period of %v", after, before)
			}
		})
	}
}
