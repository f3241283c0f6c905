package flood

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var longestValue = strings.Repeat("x", 4*mib)

func TestTheLongestCommandsThatNeverEnd(t *testing.T) {
	for name, words := range map[string][]string{
		"bytes": {"SET", "k", longestValue},
		"words": append([]string{"SADD", "k"}, slices.Repeat([]string{"m"}, 128<<10-2)...),
	} {
		t.Run(name, func(t *testing.T) {
			r, command := start(t, 1, harness.Options{}), encode(words...)
			r.wantEviction(r.hold(scaled(t, 400), command[:len(command)-1]))
			r.finish()
		})
	}
}

func TestTheLongestValueFitsTheSmallestBudget(t *testing.T) {
	client := harness.NodeFor(t, harness.Options{Args: []string{"--maxmemory-clients", "16mb"}}).ClientFor(t)
	harness.Check(t, client.Set(t.Context(), "k", longestValue, 0).Err())
	if got, err := client.Get(t.Context(), "k").Result(); got != longestValue {
		t.Errorf("got %d bytes and error %v", len(got), err)
	}
}

func TestTheLongestValuesThatAreNotRead(t *testing.T) {
	get, script := encode("GET", "k"), encode("EVAL", "return redis.call('get', KEYS[1])", "1", "k")
	onEachOfTwo(t, func(r *rig) {
		harness.Check(t, r.ClientFor(t).Set(t.Context(), "k", longestValue, 0).Err())
		conns := append(r.hold(60, bytes.Repeat(script, 4)), r.hold(60, bytes.Repeat(get, 4))...)
		r.awaitQuiet()
		for _, conn := range conns {
			_ = conn.Close()
		}
		r.wantNothingHeld()
	})
}

func TestTheLongestRepliesOfScriptsThatAreNotRead(t *testing.T) {
	const source = "local v = redis.call('get', KEYS[1]) return {v, v, v}"
	script := encode("EVAL", source, "1", "k")
	onEachOfTwo(t, func(r *rig) {
		client := r.ClientFor(t)
		harness.Check(t, client.Set(t.Context(), "k", longestValue[1000:], 0).Err()) // three fit in a reply
		conns := r.hold(60, bytes.Repeat(script, 2))
		r.awaitQuiet()
		for _, conn := range conns {
			_ = conn.Close()
		}
		r.wantNothingHeld()
		// The owner may still be busy with the flood's calls, and a forwarded one waits only briefly for its turn.
		harness.Check(t, r.WaitFor(func() error { return client.Eval(t.Context(), source, []string{"k"}).Err() }))
	})
}

func TestTheLongestValuesWrittenAtOnce(t *testing.T) {
	isStored := func(conn io.Reader) bool {
		replies, _ := io.ReadAll(conn)
		return string(replies) == "+OK\r\n+OK\r\n+OK\r\n"
	}
	// The shorter one just fits a buffer of 4 MiB.
	writes := append(encode("SET", "k", longestValue[1000:]), encode("SET", "k", longestValue)...)
	onEachOfTwo(t, func(r *rig) {
		if stored := r.answered(100, writes, isStored); stored == 0 {
			t.Error("no client stored its values")
		}
	})
}

// onEachOfTwo floods each node in turn, so that one of them has to forward. A value is a quarter of the small budget, so
// they have the default one at any scale.
func onEachOfTwo(t *testing.T, flood func(*rig)) {
	r := startCapped(t, 2, harness.Options{}, fullCapBytes)
	for _, r.Node = range r.nodes {
		flood(r)
	}
	r.checkPeaks()
}
