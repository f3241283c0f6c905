package resp

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/node/nodetest"
)

// startCluster returns the server of one of three nodes.
func startCluster(t *testing.T) *Server {
	s := startServer(t)
	for range 2 {
		other, _ := nodetest.Start(t, s.listener.Addr().String())
		nodetest.Await(t, "partitions to move", func() bool { return other.Cluster.Status().Primaries > 0 })
	}
	return s
}

const padded = "return string.rep(' ', ARGV[1]) .. redis.call('INCR', KEYS[1])"

func TestLongRepliesComeWholeAndInOrderFromEveryNode(t *testing.T) {
	t.Parallel()
	s, random := startCluster(t), rand.New(rand.NewPCG(1, 2))
	var sent, want strings.Builder
	counts, value := map[string]int{}, strings.Repeat("v", 1000)
	add := func(reply string, words ...string) {
		sent.Write(encode(words...))
		want.WriteString(reply + " ")
	}
	for i := range 20 {
		add("+OK", "SET", fmt.Sprint("v", i), value)
	}
	for range 1500 {
		key := fmt.Sprint("k", random.IntN(20))
		counts[key]++
		if random.IntN(2) == 0 {
			add(fmt.Sprint(":", counts[key]), "INCR", key)
			continue
		}
		padding := random.IntN(20_000)
		text := strings.Repeat(" ", padding) + strconv.Itoa(counts[key])
		add(fmt.Sprintf("$%d %s", len(text), text), "EVAL", padded, "1", key, strconv.Itoa(padding))
		if keys := random.IntN(2000); keys < 200 {
			words := []string{"MGET", key}
			for range keys {
				words = append(words, fmt.Sprint("v", random.IntN(20)))
			}
			count := strconv.Itoa(counts[key])
			add(fmt.Sprintf("*%d $%d %s", keys+1, len(count), count)+strings.Repeat(" $1000 "+value, keys), words...)
		}
	}
	if got := converse(t, s, sent.String()); got+" " != want.String() {
		t.Errorf("got %d bytes of replies, want %d: %.300q", len(got), want.Len(), strings.Join(strings.Fields(got), " "))
	}
	nodetest.Await(t, "all memory to be given back", func() bool { return used(s) == 0 })
}

func TestAClientThatDoesNotReadHoldsOnlyAFewPieces(t *testing.T) {
	t.Parallel()
	const calls = 256 // one batch, with 6 MB of replies
	s := startCluster(t)
	crowd(s, -1)
	before, c := used(s), dial(t, s)
	_ = c.SetReadBuffer(4 << 10)
	var sent []byte
	for i := range 4 * calls {
		sent = append(sent, encode("EVAL", padded, "1", strconv.Itoa(i), "24000")...)
	}
	go func() { _, _ = c.Write(sent) }()
	var peak int64
	for tick, n := time.Tick(time.Millisecond), 0; n < 300 || peak == 0; n++ {
		<-tick
		peak = max(peak, used(s)-before)
	}
	if peak > 1<<20 {
		t.Errorf("the client held %d bytes", peak)
	}
}

func TestATransactionPastTheLongestReplyStillRunsEveryWrite(t *testing.T) {
	const calls = 600
	call := string(encode("EVAL", padded, "1", "k", "24000"))
	replies := converse(t, startServer(t), "MULTI\n"+strings.Repeat(call, calls)+"EXEC\nGET k\n")
	if !strings.HasSuffix(replies, "12582912 bytes in ringlimit; this command has run $3 600") || len(replies) > 13<<20 {
		t.Errorf("%d bytes, ending %q", len(replies), replies[len(replies)-200:])
	}
}
