package rules

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const mib = 1 << 20

var (
	ruleCount   = flag.Int("rules", 30_000, "rules in a large file")
	memberCount = flag.Int("members", 50_000, "members of a large group")
	churnCount  = flag.Int("churn", 0, "users who join a group and leave it; the test takes over a minute")
)

// checkPeak allows a node base bytes, or that many for each unit of a larger job.
func checkPeak(t *testing.T, n *harness.Node, base int64, size, unit int) {
	t.Helper()
	peak, err := n.PeakRSS()
	harness.Check(t, err)
	t.Logf("peak of %d MiB", peak/mib)
	if most := max(base, base*int64(size)/int64(unit)); peak > most {
		t.Errorf("the peak is over %d MiB", most/mib)
	}
}

func TestLargeFileInAnySpelling(t *testing.T) {
	for name, form := range map[string][3]string{ // the start, a rule, the end
		"block":    {"rules:\n", "  - {user: u%012d, service: search, limits: [7/10s]}\n", ""},
		"anchors":  {"rules:\n- limits: &l\n  - 7/10s\n", "- user: u%012d\n  service: search\n  limits: *l\n", ""},
		"brackets": {"rules: [\n", "  {user: u%012d, service: search, limits: [7/10s]},\n", "]"},
		"JSON":     {`{"rules":[{"limits":"1/s"}`, `,{"user":"u%012d","service":"search","limits":["7/10s"]}`, "]}"},
	} {
		t.Run(name, func(t *testing.T) {
			text := []byte(form[0])
			for i := range *ruleCount {
				text = fmt.Appendf(text, form[1], i)
			}
			path := writeFile(t, string(text)+form[2])
			harness.BinaryFor(t, "ringlimit")
			began := time.Now()
			n := harness.NodeFor(t, from(path))
			t.Logf("%d MiB in force after %v", len(text)/mib, time.Since(began))
			call := fmt.Sprintf("RATELIMIT.PEEK u%012d search", *ruleCount-1)
			expect(t, n.ClientFor(t), call, "[1 7 7 ")
			checkPeak(t, n, 200*mib, *ruleCount, 100_000)

			harness.Check(t, n.CapGrowth(64*mib))
			harness.Check(t, os.Truncate(path, 257*mib))
			harness.Check(t, n.WaitLog("is larger than 256 MB"))
			expect(t, n.ClientFor(t), call, "[1 7 7 ")
		})
	}
}

// changeMembers adds or removes users in commands of a size that an application might send.
func changeMembers(t *testing.T, n *harness.Node, subcommand string, count int) {
	const each = 16_000
	client := n.ClientFor(t).WithTimeout(harness.Patience)
	for first := 0; first < count; first += each {
		args := []any{"RATELIMIT.GROUP", subcommand, "g"}
		for i := first; i < min(first+each, count); i++ {
			args = append(args, fmt.Sprintf("u%011d", i))
		}
		harness.Check(t, client.Do(t.Context(), args...).Err())
	}
}

func TestLongListingsAtOnce(t *testing.T) {
	text := []byte("rules: []\ngroups:\n  g:\n")
	for i := range *memberCount {
		text = fmt.Appendf(text, "  - u%011d\n", i)
	}
	n := harness.NodeFor(t, from(writeFile(t, string(text))))
	checkPeak(t, n, 400*mib, *memberCount, 1_000_000)
	harness.Check(t, n.CapGrowth(400*mib*int64(max(1, *memberCount/1_000_000))))
	client := n.ClientFor(t).WithTimeout(time.Hour)
	for line, readers := range map[string]int{"RATELIMIT.RULE EXPORT": 10, "RATELIMIT.GROUP LIST g": 20} {
		began := time.Now()
		var reading sync.WaitGroup
		for range readers {
			reading.Go(func() {
				reply, err := do(t, client, line).Result()
				file, _ := reply.(string)
				list, _ := reply.([]any)
				if got := len(list) + strings.Count(file, "- u"); err != nil || got != *memberCount {
					t.Errorf("%s gave %d members, %v", line, got, err)
				}
			})
		}
		reading.Wait()
		t.Logf("%d of %s took %v", readers, line, time.Since(began))
	}
	checkPeak(t, n, 400*mib, *memberCount, 1_000_000)
}

func TestRemovedMembersGiveTheirSpaceBack(t *testing.T) {
	if *churnCount == 0 {
		t.Skip("give -churn")
	}
	c := harness.ClusterFor(t, 2, harness.Options{})
	n, away := c.Nodes[0], c.Nodes[1]
	changeMembers(t, n, "ADD", 1000)
	awaitInfo(t, away, "rules_members", "1000")
	harness.Check(t, away.Stop())
	changeMembers(t, n, "ADD", *churnCount)
	changeMembers(t, n, "REM", *churnCount)
	for began := time.Now(); ; time.Sleep(time.Second) {
		journal, err := os.Stat(filepath.Join(n.Dir, "rules.journal"))
		harness.Check(t, err)
		resident, err := n.RSS()
		harness.Check(t, err)
		done := journal.Size() <= 3*mib && resident < 100*mib
		if done || time.Since(began) > 3*time.Minute {
			t.Logf("%d MiB and a journal of %d bytes after %v", resident/mib, journal.Size(), time.Since(began))
			if !done {
				t.Fatal("the space did not come back")
			}
			break
		}
	}
	harness.Check(t, away.Start())
	for _, n := range c.Nodes {
		awaitInfo(t, n, "rules_members", "0")
	}
}

func TestFolderRemovedUnderARunningNode(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	expect(t, n.ClientFor(t), "RATELIMIT.RULE SET LIMIT 7 1m", "OK")
	harness.Check(t, harness.Eventually(func() error { return os.RemoveAll(n.Dir) }))
	await(t, n.ClientFor(t), "RATELIMIT.RULE SET SERVICE s LIMIT 8 1m", "OK")
	n.Kill()
	harness.Check(t, n.Start())
	expect(t, n.ClientFor(t), "RATELIMIT.RULE LIST", "[rule default: 7/1m rule service=s: 8/1m]")
}
