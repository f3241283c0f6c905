package clients

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// secondSamples has a folder for each node of the second release, and a backup.
const secondSamples = "testdata/released/second"

const secondRules = `
rules:
  - {service: edited, limits: [50/1h]}
  - {service: pace, limits: [1/1h burst 10]}
  - {service: login, limits: [2/1h lockout 5h]}
  - {service: solo, limits: [5000/calendar month, 4000/1h, 100/1d burst 3000, 3 concurrent]}
  - {service: llm, limits: [10000/1h]}
  - {service: api, limits: unlimited}
  - {service: trial, limits: [2/1h], shadow: true}
policies:
  plan:
    per: [account]
    rules:
      - {service: api, limits: [1000/calendar month, 500 calls/calendar year]}
      - {service: api, group: pro, limits: [2000/calendar month]}
      - {service: llm, limits: [100000/calendar month from 15 in Europe/Berlin, 3 concurrent]}
  daily: {per: [account], rules: [{service: nightly, limits: [1000/calendar day]}]}
  capacity: {per: [service], rules: [{service: llm, limits: [1000000/calendar month]}]}
`

// secondRuns made the samples. Every node crashed after each run, so that counts have a part for each.
var secondRuns = [][]string{{
	"RATELIMIT.GROUP ADD pro member#",
	"RATELIMIT.RULE SET USER mallory LIMIT 0 1s FOR 2h",
	"RATELIMIT key# api ACCOUNT team# COST 100",
	"RATELIMIT key# api ACCOUNT reset# COST 100",
	"RATELIMIT key# api ACCOUNT emptied# COST 100",
	"RATELIMIT key# nightly ACCOUNT team# COST 70",
	"RATELIMIT user# edited COST 3",
	"RATELIMIT user# own LIMIT 10 1h LIMIT 300 31d COST 3",
	"RATELIMIT user# solo COST 1000 ID early HOLD 5h",
	"RATELIMIT user# llm ACCOUNT lab# COST 1000 ID early HOLD 5h",
	"SET text# value-of-#",
	"SET timed# x EX 7200",
	"SET deleted# x",
	"INCRBY counter# 40",
	"HSET hash# field #",
	"ZADD sorted# 5 member",
	"RPUSH list# a b",
	"CL.THROTTLE throttle# 9 1 3600 4",
}, {
	"RATELIMIT key# api ACCOUNT team# COST 20",
	"RATELIMIT.REFUND key# api ACCOUNT team# COST 25",
	"RATELIMIT key# api ACCOUNT reset# COST 20",
	"RATELIMIT.RESET key# api POLICY plan ACCOUNT reset#",
	"RATELIMIT.RULE SET SERVICE edited LIMIT 50 2h",
	"RATELIMIT user# edited COST 2",
	"RATELIMIT user# pace COST 4",
	"RATELIMIT user# login COST 2",
	"RATELIMIT user# login",
	"RATELIMIT user# solo COST 500 ID settled HOLD 5h",
	"RATELIMIT user# llm ACCOUNT lab# COST 500 ID settled HOLD 5h",
}, { // this run is only in the log
	"RATELIMIT key# api ACCOUNT team# COST 3",
	"RATELIMIT key# api ACCOUNT reset# COST 3",
	"RATELIMIT.RESET key# api POLICY plan ACCOUNT emptied#",
	"RATELIMIT user# own LIMIT 300 31d",
	"RATELIMIT.REFUND user# own LIMIT 10 1h",
	"RATELIMIT.SETTLE user# solo ID settled COST 50",
	"RATELIMIT.SETTLE user# llm ID settled COST 50",
	"RATELIMIT user# solo COST 200 ID late HOLD 5h",
	"RATELIMIT user# llm ACCOUNT lab# COST 200 ID late HOLD 5h",
	"DEL deleted#",
	"INCR counter#",
}}

const (
	peekSolo = "RATELIMIT.PEEK user# solo DETAIL"
	peekLLM  = "RATELIMIT.PEEK user# llm ACCOUNT lab# DETAIL"
)

// secondReads change nothing.
var secondReads = [][2]string{
	{"RATELIMIT.PEEK key# api ACCOUNT team# DETAIL", "…1000/calendar month 1 902 "},
	{"RATELIMIT.PEEK key# api ACCOUNT team# DETAIL", "…500 calls/calendar year 1 497 "},
	{"RATELIMIT.PEEK key# api ACCOUNT reset# DETAIL", "…1000/calendar month 1 997 "},
	{"RATELIMIT.PEEK key# api ACCOUNT emptied# DETAIL", "…1000/calendar month 1 1000 "},
	{"RATELIMIT.PEEK key# api ACCOUNT member#", "[1 2000 2000 "},
	{"RATELIMIT.PEEK user# edited", "[1 50 45 0 … 7200000]"},
	{"RATELIMIT.PEEK user# own LIMIT 10 1h", "[1 10 8 "},
	{"RATELIMIT.PEEK user# own LIMIT 300 31d", "[1 300 296 "},
	{"RATELIMIT.PEEK user# pace", "[1 10 6 "},
	{"RATELIMIT.PEEK user# login", "[0 2 0 17"},
	{peekSolo, "…5000/calendar month 1 3750 "},
	{peekSolo, "…4000/1h 1 2750 "},
	{peekSolo, "…burst 3000 1 1750 "},
	{peekSolo, "…3 concurrent 1 1 "},
	{peekLLM, "…10000/1h 1 8750 …1000000/calendar month 1 975000 "},
	{peekLLM, "…Europe/Berlin 1 98750 "},
	{peekLLM, "…3 concurrent 1 1 "},
	{"GET text#", "value-of-#"},
	{"TTL text#", "-1"},
	{"TTL timed#", "7"},
	{"EXISTS deleted#", "0"},
	{"GET counter#", "41"},
	{"HGET hash# field", "#"},
	{"ZSCORE sorted# member", "5"},
	{"LRANGE list# 0 -1", "[a b]"},
	{"CL.THROTTLE throttle# 9 1 3600 0", "[0 10 6 "},
}

// secondSettlements go on with the calls that the samples left open: 1000 and 200 become 10 and 300, beside 50.
var secondSettlements = [][2]string{
	{"RATELIMIT user# solo COST 1000 ID early HOLD 5h", "[1 3 2 "},
	{"RATELIMIT user# llm ACCOUNT lab# COST 1000 ID early HOLD 5h", "[1 3 2 "},
	{peekSolo, "…5000/calendar month 1 3750 "},
	{peekLLM, "…Europe/Berlin 1 98750 "},
	{"RATELIMIT.SETTLE user# solo ID early COST 10", "1"},
	{"RATELIMIT.SETTLE user# llm ID early COST 10", "1"},
	{"RATELIMIT.SETTLE user# solo ID late COST 300", "1"},
	{"RATELIMIT.SETTLE user# llm ID late COST 300", "1"},
	{"RATELIMIT.SETTLE user# solo ID settled COST 999", "1"},
	{"RATELIMIT.SETTLE user# llm ID settled COST 999", "1"},
	{peekSolo, "…5000/calendar month 1 4640 "},
	{peekSolo, "…4000/1h 1 3640 "},
	{peekSolo, "…3 concurrent 1 3 "},
	{peekLLM, "…10000/1h 1 9640 …1000000/calendar month 1 992800 "},
	{peekLLM, "…Europe/Berlin 1 99640 "},
	{peekLLM, "…3 concurrent 1 3 "},
}

func TestSecondReleasesFoldersOpenWhole(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{{"alone"}, {"a", "b", "c"}} {
		if *samplesBy != "" {
			writeSecondSamples(t, sampleCluster(t, names))
		}
		c := sampleCluster(t, names)
		for _, n := range c.Nodes {
			n.Join = nil // they find each other by their saved members
			harness.Check(t, os.CopyFS(n.Dir, os.DirFS(filepath.Join(secondSamples, n.Name))))
			redateFolder(t, n)
			readdressMembers(t, c, n)
			harness.Check(t, n.Launch())
		}
		harness.Check(t, c.WaitSettled())
		wantSecondCounts(t, c.Nodes[0])
		wantReplies(t, c.Nodes[0], [2]string{"RATELIMIT mallory any", "[0 0 0 "})
		if len(names) == 1 { // the backup is of this node, and so adds nothing
			mustOperate(t, c.Nodes[0], "restore", redatedBackup(t))
		}

		for _, n := range c.Nodes { // so what is checked has also been through today's formats
			harness.Check(t, n.Restart())
		}
		harness.Check(t, c.WaitSettled())
		last := c.Nodes[len(names)-1]
		wantSecondCounts(t, last)
		wantReplies(t, last, secondSettlements...)
	}
}

func TestSecondReleasesBackupRestoresWhole(t *testing.T) {
	t.Parallel()
	c := harness.ClusterFor(t, 2, harness.Options{})
	for range 2 {
		mustOperate(t, c.Nodes[0], "restore", redatedBackup(t))
		wantSecondCounts(t, c.Nodes[1])
	}
	wantReplies(t, c.Nodes[1], secondSettlements...)
}

func wantSecondCounts(t *testing.T, n *harness.Node) {
	t.Helper()
	wantReplies(t, n, secondReads...)
	info, err := n.Info("rules")
	harness.Check(t, err)
	if info["rules_count"] != "12" {
		t.Errorf("got the rules %v", info)
	}
	// A team has a month and a year, and so has an account that was reset and went on. A lab has a month.
	wantUsage(t, n, sampleUsers*5, sampleUsers*(98+3+3+1+1250), "plan")
	wantUsage(t, n, sampleUsers, sampleUsers*70, "daily", "--previous")
}

// wantUsage checks how many rows an export has, and their sum.
func wantUsage(t *testing.T, n *harness.Node, wantRows int, wantSum int64, policy string, flags ...string) {
	t.Helper()
	rows, err := n.Usage(policy, flags...)
	harness.Check(t, err)
	var sum int64
	for _, row := range rows {
		sum += row.Used
	}
	if len(rows) != wantRows || sum != wantSum {
		t.Errorf("%s %v: got %d rows with %d in all, want %d with %d", policy, flags, len(rows), sum, wantRows, wantSum)
	}
}

func writeSecondSamples(t *testing.T, c *harness.Cluster) {
	rules, first := filepath.Join(t.TempDir(), "rules.yaml"), c.Nodes[0]
	harness.Check(t, os.WriteFile(rules, []byte(secondRules), 0o600))
	start := func() {
		for _, n := range c.Nodes {
			n.Program = *samplesBy
			harness.Check(t, n.Launch())
		}
		harness.Check(t, c.WaitSettled())
	}
	signal := func(sig syscall.Signal) {
		harness.LetCopiesCatchUp()
		for _, n := range c.Nodes {
			harness.Check(t, n.Signal(sig))
		}
		for _, n := range c.Nodes {
			<-n.Done()
		}
	}
	start()
	mustOperate(t, first, "rules", "apply", rules)
	for _, run := range secondRuns[:len(secondRuns)-1] {
		callAll(t, first, run...)
		signal(syscall.SIGKILL)
		start()
	}
	signal(syscall.SIGTERM) // which writes the snapshots
	start()
	callAll(t, first, secondRuns[len(secondRuns)-1]...)
	if len(c.Nodes) == 1 {
		harness.Check(t, os.MkdirAll(secondSamples, 0o755))
		mustOperate(t, first, "backup", filepath.Join(secondSamples, "backup"))
	}
	signal(syscall.SIGKILL)
	for _, n := range c.Nodes {
		saveSample(t, n, secondSamples)
	}
}
