package limits_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/command"
	"github.com/ringlimit/ringlimit/node/nodetest"
)

// In a workload's calls, USER stands for a random name and SERIAL for one that no other call has.
var workloads = []struct {
	name         string
	rules, calls []string
}{
	{"plain", nil, []string{"RATELIMIT USER search"}},
	{"bucket", nil, []string{"RATELIMIT USER search LIMIT 10/1m~burst~100"}},
	{"calendar", []string{"RULE SET LIMIT 100/calendar~month"}, []string{"RATELIMIT USER search"}},
	{"verbose", nil, []string{"RATELIMIT USER search ADDRESS 192.0.2.1 VERBOSE"}},
	{"three policies", []string{
		"POLICY SET plan PER account", "RULE SET POLICY plan LIMIT 1000000/calendar~month",
		"POLICY SET capacity PER service", "RULE SET POLICY capacity LIMIT 100000000/1s",
	}, []string{"RATELIMIT USER search ACCOUNT USERa"}},
	{"reserve and settle", []string{"RULE SET LIMIT 100000/10s"}, []string{
		"RATELIMIT USER llm COST 1000 ID SERIAL HOLD 10s", "RATELIMIT.SETTLE USER llm ID SERIAL COST 400",
	}},
}

const pipelineCalls = 64

// A pipeline runs a workload's calls again and again, with new names.
type pipeline struct {
	batch          *node.Batch
	rows           []*command.Command
	calls          [][][]byte
	users, serials [pipelineCalls][][]byte // where in the calls each goes
	serial         int
	out            []byte
}

func newPipeline(t testing.TB, rules, lines []string) *pipeline {
	n, _ := nodetest.Start(t)
	for _, line := range rules {
		nodetest.Expect(t, "RATELIMIT."+line+" => OK", n)
	}
	p := &pipeline{batch: n.NewBatch()}
	for i := range pipelineCalls {
		for _, line := range lines {
			args := nodetest.Words(line)
			for _, word := range args {
				if bytes.HasPrefix(word, []byte("USER")) {
					p.users[i] = append(p.users[i], word[:len("USER")])
				} else if string(word) == "SERIAL" {
					p.serials[i] = append(p.serials[i], word)
				}
			}
			p.rows, p.calls = append(p.rows, n.Commands.Find(args[0])), append(p.calls, args)
		}
	}
	return p
}

func (p *pipeline) run(t testing.TB, users int) {
	fill := func(words [][]byte, n int) {
		for _, word := range words {
			for i := range word {
				word[i] = '0' + byte(n>>(6*i))%64
			}
		}
	}
	for i := range pipelineCalls {
		p.serial++
		fill(p.users[i], rand.IntN(users))
		fill(p.serials[i], p.serial)
	}
	for i, args := range p.calls {
		p.batch.Add(p.rows[i], args)
	}
	p.out = p.batch.Run(p.out[:0])
	if p.out[0] != '*' {
		t.Fatalf("%.100q", p.out)
	}
}

func TestNoKindOfCallAllocates(t *testing.T) {
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			p := newPipeline(t, w.rules, w.calls)
			for range 1000 { // until the table has all but stopped growing, which allocates its lists of pages
				p.run(t, 300)
			}
			if allocations := nodetest.LeastAllocations(func() { p.run(t, 300) }); allocations > 0 {
				t.Errorf("%v allocations for a pipeline", allocations)
			}
		})
	}
}

// BenchmarkCalls times everything from a call's words to its reply.
func BenchmarkCalls(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			p := newPipeline(b, w.rules, w.calls)
			for b.Loop() {
				p.run(b, 1_000_000)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(pipelineCalls*b.N), "ns/call")
		})
	}
}
