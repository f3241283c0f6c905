package rules

import (
	"flag"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var customerCount = flag.Int("customers", 100_000, "rules that BenchmarkRuleSet starts with, and writes over")

// pipeline sends lines at once, and returns each reply or error as Go prints it.
func pipeline(t testing.TB, client *redis.Client, lines ...string) (replies []string) {
	pipe := client.Pipeline()
	for _, line := range lines {
		pipe.Do(t.Context(), wordsOf(line)...)
	}
	results, _ := pipe.Exec(t.Context()) // each has its own error
	for _, result := range results {
		reply, err := result.(*redis.Cmd).Result()
		if err != nil {
			reply = err
		}
		replies = append(replies, fmt.Sprint(reply))
	}
	return replies
}

// writeRules sends count writes, shared between some connections, each in pipelines of a depth.
func writeRules(t testing.TB, n *harness.Node, conns, depth, count int, line func(i int) string) {
	var next atomic.Int64
	var writers sync.WaitGroup
	for range conns {
		client := n.ClientFor(t).WithTimeout(harness.Patience)
		writers.Go(func() {
			for first := 0; first < count; {
				first = int(next.Add(int64(depth))) - depth
				var lines []string
				for i := first; i < min(first+depth, count); i++ {
					lines = append(lines, line(i))
				}
				for _, reply := range pipeline(t, client, lines...) {
					if reply != "OK" {
						t.Error(reply)
						return
					}
				}
			}
		})
	}
	writers.Wait()
}

func TestPipelinedWritesKeepTheirOrder(t *testing.T) {
	for name, notText := range map[string]string{"embedded": "OK", "postgres": "ERR nothing was changed"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			steps := [][2]string{
				{"RATELIMIT.PEEK u s", "[1 100 "},
				{"RATELIMIT.RULE SET USER u LIMIT 1 1m", "OK"},
				{"RATELIMIT.RULE DEL USER u", "1"},
				{"RATELIMIT.RULE DEL USER u", "0"},
				{"RATELIMIT.RULE SET POLICY p UNLIMITED", "ERR there is no policy p"},
				{"RATELIMIT.RULE SET USER u LIMIT lots", "ERR "},
				{"RATELIMIT.RULE SET USER \xff UNLIMITED", notText},
				{"RATELIMIT.RULE SET USER u LIMIT 2 1m", "OK"},
				{"RATELIMIT.RULE SET USER v LIMIT 4 1m FOR 1h", "OK"},
				{"RATELIMIT.GROUP ADD g u v", "2"},
				{"RATELIMIT.GROUP REM g u w", "1"},
				{"RATELIMIT.RULE SET USER u LIMIT 3 1m", "OK"},
				{"RATELIMIT.PEEK u s", "[1 3 "},
				{"RATELIMIT.RULE DEL USER u", "1"},
				{"RATELIMIT.RULE SET", "ERR wrong number"},
				{"RATELIMIT.POLICY SET p", "OK"},
				{"RATELIMIT.RULE SET POLICY p USER u LIMIT 5 1m", "OK"},
				{"MULTI", "OK"},
				{"RATELIMIT.RULE SET POLICY p USER u LIMIT 6 1m", "QUEUED"},
				{"RATELIMIT.PEEK u s", "QUEUED"},
				{"EXEC", "[OK [1 6 "},
				{"RATELIMIT.PEEK v s", "[1 4 "},
				{"RATELIMIT.GROUP ADD g v", "0"},
				{"RATELIMIT.RULE SET WITH plan pro LIMIT 6 1m", "OK"},
				{"RATELIMIT.PROFILE SET USER w plan free tier a", "OK"},
				{"RATELIMIT.PROFILE SET USER w group g", "ERR "},
				{"RATELIMIT.PROFILE SET USER w plan pro", "OK"},
				{"RATELIMIT.PROFILE DEL USER w tier", "1"},
				{"RATELIMIT.PROFILE GET USER w", "[plan pro]"},
				{"RATELIMIT.POLICY SET f PER model FAIR account", "OK"},
				{"RATELIMIT.RULE SET POLICY f WITH account a LIMIT 9 1m WEIGHT 2", "OK"},
				{"RATELIMIT.RULE SET POLICY f WITH account b LIMIT 8 1m", "ERR nothing was changed: policy f: rules that reach one count"},
				{"RATELIMIT.RULE SET POLICY f WITH account c LIMIT 9 1m WEIGHT 3", "OK"},
				{"RATELIMIT.RULE SET POLICY f USER d UNLIMITED", "OK"},
				{"RATELIMIT.RULE SET POLICY f WITH user d UNLIMITED", "ERR policy f: [rule policy=f user=d] matches the same calls"},
			}
			var lines []string
			for _, step := range steps {
				lines = append(lines, step[0])
			}
			n := harness.NodeFor(t, from(sources[name](t)))
			for i, got := range pipeline(t, n.ClientFor(t), lines...) {
				if !strings.HasPrefix(got, steps[i][1]) {
					t.Errorf("%s gave %s; want %s", steps[i][0], got, steps[i][1])
				}
			}
			harness.Check(t, n.WaitLog("~ rule user=u: 2/1m -> 3/1m"))
		})
	}
}

func TestWritesThatShareAFlushSurviveACrash(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{})
	for _, depth := range []int{1, 100} {
		writeRules(t, n, 20, depth, 2000, func(i int) string { return fmt.Sprintf("RATELIMIT.RULE SET USER u%d-%d LIMIT %d 1m", depth, i, i) })
	}
	n.Kill()
	harness.Check(t, n.Start())
	awaitInfo(t, n, "rules_count", "4000")
	expect(t, n.ClientFor(t), "RATELIMIT u100-1999 s", "[1 1999 1998 ")
}

// BenchmarkRuleSet changes the limits of customers who have a rule each. Every write is durable when it is answered.
func BenchmarkRuleSet(b *testing.B) {
	benchmarkWrites(b, "RATELIMIT.RULE SET USER 1%011d LIMIT %d 1m")
}

func BenchmarkProfileSet(b *testing.B) {
	benchmarkWrites(b, "RATELIMIT.PROFILE SET USER 1%011d account a%d")
}

func benchmarkWrites(b *testing.B, format string) {
	for _, source := range []string{"embedded", "postgres"} {
		for _, nodes := range []int{1, 3} {
			b.Run(fmt.Sprintf("%s/nodes=%d", source, nodes), func(b *testing.B) {
				n := harness.ClusterFor(b, nodes, from(sources[source](b))).Nodes[0]
				mustRunRules(b, "apply", writeFile(b, manyRules(*customerCount)), "--addr", n.Addr())
				var written atomic.Int64
				line := func(int) string {
					i := int(written.Add(1))
					return fmt.Sprintf(format, i%*customerCount, 1+i%9973)
				}
				for _, shape := range [][2]int{{1, 1}, {50, 1}, {200, 1}, {1, 100}, {1, 1000}, {8, 1000}} {
					b.Run(fmt.Sprintf("conns=%d/pipeline=%d", shape[0], shape[1]), func(b *testing.B) {
						writeRules(b, n, shape[0], shape[1], b.N, line)
						b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
					})
				}
			})
		}
	}
}
