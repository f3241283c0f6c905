package clients

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A driver sends "RATELIMIT user search LIMIT 2 1h" for the users one by one, then in a batch,
// then one by one again. It returns the numbers of all the replies in order.
type driver func(t *testing.T, n *harness.Node, users []string) []int64

type library struct {
	name      string
	drive     driver
	redirects bool // it follows MOVED
	secure    bool // its driver knows passwords and TLS
}

var libraries = []library{
	{name: "go-redis", drive: goRedis(plainClient, redis.UniversalClient.Pipeline), secure: true},
	{name: "go-redis-multi", drive: goRedis(plainClient, redis.UniversalClient.TxPipeline), secure: true},
	{name: "go-redis-cluster", drive: goRedis(clusterClient, redis.UniversalClient.Pipeline), redirects: true, secure: true},
	{name: "rueidis", drive: driveRueidis, redirects: true, secure: true},
	{name: "redis-cli", drive: redisCLI(), secure: true},
	{name: "redis-cli-resp3", drive: redisCLI("-3"), secure: true},
	{name: "redis-cli-cluster", drive: redisCLI("-c"), redirects: true, secure: true},
	{name: "ioredis", drive: javaScript("ioredis")},
	{name: "ioredis-cluster", drive: javaScript("ioredis-cluster"), redirects: true},
	{name: "node-redis", drive: javaScript("node-redis")},
	{name: "node-redis-cluster", drive: javaScript("node-redis-cluster"), redirects: true},
	{name: "redis-py", drive: python("redis-py")},
	{name: "redis-py-resp3", drive: python("redis-py-resp3")},
	{name: "redis-py-cluster", drive: python("redis-py-cluster"), redirects: true},
	{name: "redis-py-cluster-resp3", drive: python("redis-py-cluster-resp3"), redirects: true},
}

func TestLibrariesOnOneNode(t *testing.T) {
	t.Parallel()
	tryLibraries(t, harness.NodeFor(t, harness.Options{}), func(library) bool { return true })
}

func TestLibrariesOverTLSWithPassword(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{Password: "sesame", TLS: harness.CertificatesFor(t)})
	tryLibraries(t, n, func(l library) bool { return l.secure })
}

func tryLibraries(t *testing.T, n *harness.Node, suits func(library) bool) {
	for _, l := range libraries {
		if suits(l) {
			t.Run(l.name, func(t *testing.T) {
				names := users(l.name)
				wantThreeRounds(t, l.drive(t, n, names), len(names))
			})
		}
	}
}

func wantThreeRounds(t *testing.T, numbers []int64, users int) {
	t.Helper()
	if len(numbers) != 3*users*6 {
		t.Fatalf("got %v, want %d replies of six numbers", numbers, 3*users)
	}
	rounds := [][]int64{{1, 2, 1}, {1, 2, 0}, {0, 2, 0}}
	for i, reply := range slices.Collect(slices.Chunk(numbers, 6)) {
		if want := rounds[i/users]; !slices.Equal(reply[:3], want) || reply[5] != 3_600_000 {
			t.Fatalf("reply %d is %v, want %v and a window of an hour", i, reply, want)
		}
	}
}

func plainClient(n *harness.Node) redis.UniversalClient {
	return redis.NewClient(&redis.Options{Addr: n.Addr(), Password: n.Password, TLSConfig: n.ClientTLS()})
}

func clusterClient(n *harness.Node) redis.UniversalClient {
	return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{n.Addr()}, Password: n.Password, TLSConfig: n.ClientTLS()})
}

func goRedis(connect func(*harness.Node) redis.UniversalClient, batch func(redis.UniversalClient) redis.Pipeliner) driver {
	return func(t *testing.T, n *harness.Node, users []string) (numbers []int64) {
		client := connect(n)
		defer client.Close()
		var cmds []*redis.Cmd
		for round := range 3 {
			do, pipe := client.Do, batch(client)
			if round == 1 {
				do = pipe.Do
			}
			for _, user := range users {
				cmds = append(cmds, do(t.Context(), "RATELIMIT", user, "search", "LIMIT", 2, "1h"))
			}
			_, err := pipe.Exec(t.Context())
			harness.Check(t, err)
		}
		for _, cmd := range cmds {
			reply, err := cmd.Int64Slice()
			harness.Check(t, err)
			numbers = append(numbers, reply...)
		}
		return numbers
	}
}

func rueidisClient(t *testing.T, n *harness.Node) rueidis.Client {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{n.Addr()}, Password: n.Password, TLSConfig: n.ClientTLS()})
	harness.Check(t, err)
	t.Cleanup(client.Close)
	return client
}

func rueidisCommand(client rueidis.Client, user, limit string) rueidis.Completed {
	return client.B().Arbitrary("RATELIMIT").Keys(user).Args("search", "LIMIT", limit, "1h").Build()
}

func driveRueidis(t *testing.T, n *harness.Node, users []string) (numbers []int64) {
	client := rueidisClient(t, n)
	var results []rueidis.RedisResult
	for _, batchSize := range []int{1, len(users), 1} {
		for batch := range slices.Chunk(users, batchSize) {
			var cmds rueidis.Commands
			for _, user := range batch {
				cmds = append(cmds, rueidisCommand(client, user, "2"))
			}
			results = append(results, client.DoMulti(t.Context(), cmds...)...)
		}
	}
	for _, result := range results {
		reply, err := result.AsIntSlice()
		harness.Check(t, err)
		numbers = append(numbers, reply...)
	}
	return numbers
}

func redisCLI(flags ...string) driver {
	return func(t *testing.T, n *harness.Node, users []string) []int64 {
		var round strings.Builder
		for _, user := range users {
			fmt.Fprintln(&round, "RATELIMIT", user, "search LIMIT 2 1h")
		}
		return numbersIn(t, run(t, strings.Repeat(round.String(), 3), "redis-cli", append(toolArgs(n, flags...), "--no-auth-warning")...))
	}
}

func javaScript(client string) driver {
	return func(t *testing.T, n *harness.Node, users []string) []int64 {
		if _, err := os.Stat("testdata/node_modules"); err != nil {
			harness.Missing(t, "ioredis and node-redis: npm ci --prefix bench/e2e/clients/testdata")
		}
		return runScript(t, "node", "testdata/client.js", client, n, users)
	}
}

func python(client string) driver {
	return func(t *testing.T, n *harness.Node, users []string) []int64 {
		if exec.Command("python3", "-c", "import redis; assert redis.VERSION[0] >= 5").Run() != nil {
			harness.Missing(t, "a python3 on PATH with redis-py 5 or later")
		}
		return runScript(t, "python3", "testdata/client.py", client, n, users)
	}
}

func runScript(t *testing.T, interpreter, script, client string, n *harness.Node, users []string) []int64 {
	return numbersIn(t, run(t, "", interpreter, append([]string{script, client, "redis://" + n.Addr()}, users...)...))
}

func numbersIn(t *testing.T, output string) (numbers []int64) {
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "-> Redirected") { // from redis-cli -c
			continue
		}
		for _, field := range strings.Fields(line) {
			number, err := strconv.ParseInt(field, 10, 64)
			if err != nil {
				t.Fatalf("not a reply: %s", line)
			}
			numbers = append(numbers, number)
		}
	}
	return numbers
}
