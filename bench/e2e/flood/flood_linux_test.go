package flood

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const defaultMaxClients = 10_000

// onNodeAndCluster runs a test on one node, and on two, where half of the calls are forwarded.
func onNodeAndCluster(t *testing.T, test func(*testing.T, *rig)) {
	onNodeAndClusterWith(t, harness.Options{}, test)
}

func onNodeAndClusterWith(t *testing.T, o harness.Options, test func(*testing.T, *rig)) {
	for _, nodes := range []int{1, 2} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			if *scale < 1 {
				t.Parallel()
			}
			r := start(t, nodes, o)
			test(t, r)
			r.finish()
		})
	}
}

func TestPipelinesOfMGETThatAreNotRead(t *testing.T) {
	onNodeAndCluster(t, func(t *testing.T, r *rig) {
		client, words := r.ClientFor(t), []string{"MGET"}
		for i := range 2000 {
			words = append(words, strconv.Itoa(i%20))
		}
		for _, key := range words[1:21] {
			harness.Check(t, client.Set(t.Context(), key, strings.Repeat("x", 1024), 0).Err())
		}
		r.wantEviction(r.hold(scaled(t, 100), bytes.Repeat(encode(words...), 8)))
	})
}

func TestPipelinesOfScriptsThatAreNotRead(t *testing.T) {
	onNodeAndCluster(t, func(t *testing.T, r *rig) {
		sha, err := r.ClientFor(t).ScriptLoad(t.Context(), "return string.rep('x', 24000)").Result()
		harness.Check(t, err)
		var pipeline []byte
		for i := range 1500 {
			pipeline = append(pipeline, encode("EVALSHA", sha, "1", strconv.Itoa(i))...)
		}
		r.wantEviction(r.hold(scaled(t, 100), pipeline))
	})
}

func TestOpenTransactions(t *testing.T) {
	r := start(t, 1, harness.Options{})
	transaction := slices.Concat(encode("MULTI"), bytes.Repeat(encode("SET", "k", strings.Repeat("x", 1000)), 1730))
	r.wantEviction(r.hold(scaled(t, 1000), transaction))
	r.finish()
}

func TestUnfinishedCommands(t *testing.T) {
	r := start(t, 1, harness.Options{})
	r.wantEviction(r.hold(min(scaled(t, 3000), defaultMaxClients-100), encode("ECHO", strings.Repeat("x", 500_000))[:499_990]))
	r.finish()
}

func TestScriptsWithAValuePastedIn(t *testing.T) {
	const perPipeline, documentedBytes, collectorBytes = 100, 32 * mib, 8 * mib
	r := start(t, 1, harness.Options{})
	client := r.ClientFor(t)
	before, err := r.PeakRSS()
	harness.Check(t, err)
	for round := range int(1500 * *scale) {
		_, err := client.Pipelined(t.Context(), func(p redis.Pipeliner) error {
			for i := range perPipeline {
				p.Eval(t.Context(), fmt.Sprintf("return redis.call('SET', KEYS[1], '%d-%d')", round, i), []string{"k"})
			}
			return nil
		})
		harness.Check(t, err)
	}
	after, err := r.PeakRSS()
	harness.Check(t, err)
	if after-before > documentedBytes+collectorBytes {
		t.Errorf("the node grew by %d MiB", (after-before)/mib)
	}
	t.Logf("grew by %d MiB", (after-before)/mib)
	r.finish()
}

func TestConnectionsThatNeverAuthenticateKeepNobodyOut(t *testing.T) {
	r := start(t, 1, harness.Options{Password: "secret", Args: []string{"--maxclients", strconv.Itoa(min(defaultMaxClients, scaled(t, 10_000)))}})
	strangers := r.hold(scaled(t, 10_000)+100, nil)
	for range 20 {
		harness.Check(t, r.ClientFor(t).Ping(t.Context()).Err())
	}
	if *scale >= 1 { // the time-out is 10 s; resp tests a shorter one
		for _, conn := range strangers {
			if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
				harness.Check(t, err)
			}
		}
	}
	harness.Check(t, r.WaitLog("closed a connection that had not authenticated"))
	r.finish()
}

// fillLog makes a sorted set whose members take about 4 MB in a reply.
func fillLog(t *testing.T, client *redis.Client, key string) (members int) {
	const perCall = 2000
	for ; members < 100_000; members += perCall {
		var some []redis.Z
		for i := range perCall {
			some = append(some, redis.Z{Score: float64(members + i), Member: fmt.Sprintf("%032d", members+i)})
		}
		harness.Check(t, client.ZAdd(t.Context(), key, some...).Err())
	}
	return members
}

func TestClientsThatReadLongRepliesTakeTurnsAndAreNotEvicted(t *testing.T) {
	r := start(t, 1, harness.Options{})
	client := r.ClientFor(t)
	members := fillLog(t, client, "log")
	r.capBytes += 2 * int64(r.figure(r.Node, "memory", "used_memory")) // the set itself, and the collector's room beside it
	want := int64(len("*100000\r\n") + members*len("$32\r\n\r\n") + members*32)
	conns := r.hold(scaled(t, 200), encode("ZRANGE", "log", "0", "-1"))
	var reading sync.WaitGroup
	for _, conn := range conns {
		reading.Go(func() {
			if n, err := io.CopyN(io.Discard, conn, want); err != nil {
				t.Errorf("after %d bytes: %v", n, err)
			}
		})
	}
	reading.Wait()
	r.wantNothingHeld()
	r.finish()
}

// Each node is asked in turn, so that one of them has to forward. A reply is a quarter of the small budget, so this has
// the default one at any scale. It has no small client, whose calls would wait on the same link.
func TestLongRepliesForAPeerTakeTurns(t *testing.T) {
	r := startCapped(t, 2, harness.Options{}, fullCapBytes)
	members := fillLog(t, r.ClientFor(t), "log")
	hasAll := func(conn io.Reader) bool {
		n, _ := io.Copy(io.Discard, conn)
		return n > int64(members)*32
	}
	for _, r.Node = range r.nodes {
		// The others may get OOM, as a peer waits only briefly.
		if answered := r.answered(100, encode("ZRANGE", "log", "0", "-1"), hasAll); answered < 10 {
			t.Errorf("%d clients got their reply", answered)
		}
	}
	r.checkPeaks()
}

func TestPipelinesOfLongStringsThatAreNotRead(t *testing.T) {
	onNodeAndCluster(t, func(t *testing.T, r *rig) {
		var pipeline []byte
		for i := range 20 {
			harness.Check(t, r.ClientFor(t).Set(t.Context(), strconv.Itoa(i), strings.Repeat("x", 64<<10), 0).Err())
			pipeline = append(pipeline, encode("GET", strconv.Itoa(i))...)
		}
		r.wantEviction(r.hold(scaled(t, 100), bytes.Repeat(pipeline, 100)))
	})
}
