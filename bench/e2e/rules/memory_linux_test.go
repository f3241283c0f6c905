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
	"github.com/ringlimit/ringlimit/node/rules/postgres/pgtest"
)

const mib = 1 << 20

var (
	ruleCount    = flag.Int("rules", 30_000, "rules in a large file")
	memberCount  = flag.Int("members", 50_000, "members of a large group")
	profileCount = flag.Int("profiles", 10_000, "profiles that each source loads")
	churnCount   = flag.Int("churn", 0, "users who join a group and leave it; the test takes over a minute")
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

// manyMembers is a file with a rule, and a group of users who are numbered from first.
func manyMembers(first, count int) string {
	text := []byte("rules: [{limits: [7/1m]}]\ngroups:\n  g:\n")
	for i := range count {
		text = fmt.Appendf(text, "  - u%011d\n", first+i)
	}
	return string(text)
}

var roomMB = flag.Int("room", 8, "--maxmemory-rules in megabytes; a container of 256 MB gives 80")

// TestRulesThatDoNotFitAreRefused loads the most members that fit, replaces half of them twice, and then tries more.
func TestRulesThatDoNotFitAreRefused(t *testing.T) {
	const reason, memberBytes, peakFactor = "raise --maxmemory-rules", 39, 12
	fits := (*roomMB*mib/peakFactor - 200) / memberBytes
	tooMany := manyMembers(0, 6*fits)
	for _, name := range []string{"embedded", "file", "postgres"} {
		t.Run(name, func(t *testing.T) {
			source := sources[name](t)
			options := from(source)
			options.Args = []string{"--maxmemory-rules", fmt.Sprint(*roomMB, "mb")}
			n := harness.NodeFor(t, options)
			client := n.ClientFor(t)
			for _, first := range []int{0, fits / 2, fits / 2 * 2} {
				if name == "file" {
					harness.Check(t, os.WriteFile(source, []byte(manyMembers(first, fits)), 0o600))
				} else {
					mustRunRules(t, "apply", writeFile(t, manyMembers(first, fits)), "--addr", n.Addr())
				}
				await(t, client, fmt.Sprintf("RATELIMIT.RULE EXPLAIN u%011d s", first+fits-1), "[limits 7/1m rule rule default: 7/1m group g ")
			}
			if out, err := runRules(t, "apply", writeFile(t, tooMany), "--addr", n.Addr()); err == nil || !strings.Contains(out, reason) {
				t.Errorf("apply gave %v, and printed %.500s", err, out)
			}
			switch name {
			case "embedded":
				expect(t, client, "RATELIMIT.GROUP ADD g 1 2 3 4 5 6 7 8 9", "ERR nothing was changed: the rules, members and profiles would need")
				expect(t, client, "RATELIMIT.RULE SET LIMIT 7 60s", "OK")
				if out, _ := runRules(t, "apply", writeFile(t, manyMembers(0, fits)), "--addr", n.Addr()); !strings.Contains(out, "smaller steps") {
					t.Errorf("replacing all printed %.500s", out)
				}
			case "file":
				harness.Check(t, os.WriteFile(source, []byte(tooMany), 0o600))
				harness.Check(t, n.WaitLog(reason))
			case "postgres":
				harness.Check(t, pgtest.Exec(source, fmt.Sprintf(`INSERT INTO ringlimit_members SELECT n, 'g' FROM generate_series(1, %d) n`, fits)))
				harness.Check(t, n.WaitLog(reason))
			}
			awaitInfo(t, n, "rules_members", fmt.Sprint(fits))
			expect(t, client, "RATELIMIT u s", "[1 7 6 ")
			checkPeak(t, n, 140*mib, *roomMB, 80)
		})
	}
}

// TestManyProfiles gives a node just the memory that the profiles count for, and loads them while it runs and at its start.
func TestManyProfiles(t *testing.T) {
	const profileBytes, peakFactor, restOfNode = 26 + 12 + len(".account.a1234567.project.web"), 12, 48 * mib
	text := []byte("rules: [{with: {project: web}, limits: [7/1m]}]\nprofiles:\n  users:\n")
	for i := range *profileCount {
		text = fmt.Appendf(text, "    k%011d: {account: a%07d, project: web}\n", i, i/10)
	}
	room := *profileCount*profileBytes*peakFactor + mib
	for _, name := range []string{"embedded", "file", "postgres"} {
		t.Run(name, func(t *testing.T) {
			source := sources[name](t)
			options := from(source)
			options.Args = []string{"--maxmemory-rules", fmt.Sprint(room)}
			n := harness.NodeFor(t, options)
			began := time.Now()
			awaitAll := func() {
				await(t, n.ClientFor(t), fmt.Sprintf("RATELIMIT.RULE EXPLAIN k%011d s", *profileCount-1), "[limits 7/1m ")
				t.Log("in force after", time.Since(began))
				checkPeak(t, n, int64(max(room, 80*mib)+restOfNode), 1, 1) // the least that a container gives
			}
			if name == "file" {
				harness.Check(t, os.WriteFile(source, text, 0o600))
			} else {
				mustRunRules(t, "apply", writeFile(t, string(text)), "--addr", n.Addr())
			}
			awaitAll()
			n.Kill()
			if name == "postgres" {
				harness.Check(t, os.RemoveAll(n.Dir))
			}
			began = time.Now()
			harness.Check(t, n.Start())
			awaitAll()
		})
	}
}

func TestLongListingsAtOnce(t *testing.T) {
	n := harness.NodeFor(t, from(writeFile(t, manyMembers(0, *memberCount))))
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
