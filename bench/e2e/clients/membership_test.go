package clients

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

var oldSecret, newSecret = strings.Repeat("old-", 8), strings.Repeat("new-", 8)

func TestWrongSecretCannotJoin(t *testing.T) {
	t.Parallel()
	member := harness.NodeFor(t, harness.Options{Args: []string{"--cluster-secret", oldSecret}})
	wantUsed(t, member, users("u"), 1)
	for _, flags := range [][]string{{"--cluster-secret", newSecret}, nil} {
		stranger := harness.NewNodeFor(t, harness.Options{Join: []string{member.Addr()}, Args: flags})
		harness.Check(t, stranger.Launch())
		harness.Check(t, stranger.WaitLog("--cluster-secret"))
		wantError(t, stranger.Ready(), "503")
		for _, command := range []string{"RATELIMIT.PEEK", "RATELIMIT"} {
			wantError(t, stranger.ClientFor(t).Do(t.Context(), command, users("u")[0], "search", "LIMIT", 50, "1h").Err(), "LOADING")
		}
	}
	harness.Check(t, member.Settled(1))
	wantUsed(t, member, users("u"), 2)
}

// Cluster clients take their map from any node that they know, and that one may be starting.
func TestClusterClientsPassOverAStartingNode(t *testing.T) {
	t.Parallel()
	member := harness.NodeFor(t, harness.Options{})
	starting := harness.NewNodeFor(t, harness.Options{Join: []string{harness.Loopback(harness.PortFor(t))}})
	harness.Check(t, starting.Launch())
	harness.Check(t, starting.WaitListening())
	for _, subcommand := range []string{"SLOTS", "SHARDS", "NODES"} {
		wantError(t, starting.ClientFor(t).Do(t.Context(), "CLUSTER", subcommand).Err(), "LOADING")
	}
	wantText(t, status(t, starting), "No partition is served")
	for _, user := range users("u")[:10] { // each client picks a node at random
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{starting.Addr(), member.Addr()}})
		decide(t, client, "RATELIMIT", user, "search")
		harness.Check(t, client.Close())
	}
}

// Snapshots are off, so the counts survive only if old and new settings work in one cluster.
// A call after each catch-up also shows that none doubles a hit.
func TestSecretAndPasswordRotate(t *testing.T) {
	t.Parallel()
	flags := func(secrets ...string) []string {
		args := []string{"--snapshot-interval", "0"}
		for i, secret := range secrets {
			args = append(args, "--cluster-secret", secret)
			if i > 0 { // the first is the harness's Password
				args = append(args, "--requirepass", "pass-"+secret)
			}
		}
		return args
	}
	c := harness.ClusterFor(t, 2, harness.Options{Password: "pass-" + oldSecret, Args: flags(oldSecret)})
	wantUsed(t, c.Nodes[0], users("u"), 1)
	for i, secrets := range [][]string{{oldSecret, newSecret}, {newSecret, oldSecret}, {newSecret}} {
		roll(t, c, func(n *harness.Node) { n.Password, n.Args = "pass-"+secrets[0], flags(secrets...) })
		wantUsed(t, c.Nodes[0], users("u"), int64(i+2))
		for _, secret := range secrets {
			harness.Check(t, pingWith(t, redis.Options{Addr: c.Nodes[0].Addr(), Password: "pass-" + secret}))
		}
	}
	wantError(t, pingWith(t, redis.Options{Addr: c.Nodes[0].Addr(), Password: "pass-" + oldSecret}), "WRONGPASS")
}

func TestDuplicateNameIsAnError(t *testing.T) {
	t.Parallel()
	first := harness.NodeFor(t, harness.Options{Name: "twin"})
	wantUsed(t, first, users("u"), 1)
	second := harness.NewNodeFor(t, harness.Options{Name: "twin", Join: []string{first.Addr()}})
	harness.Check(t, second.Launch())
	wantError(t, second.Wait(), "exit status")
	wantText(t, second.Log(), "twin", "--name")
	harness.Check(t, first.WaitFor(func() error { return first.Settled(1) }))
	wantUsed(t, first, users("u"), 2)
}

func TestRestartUnderOneNameAtANewAddress(t *testing.T) {
	t.Parallel()
	c := harness.ClusterFor(t, 1, harness.Options{})
	mover, err := c.Add()
	harness.Check(t, err)
	mover.Name = "mover"
	harness.Check(t, mover.Start())
	harness.Check(t, c.WaitSettled())
	wantUsed(t, mover, users("u"), 1)
	harness.Check(t, mover.Stop())
	for used := range int64(2) { // once after a graceful stop, and once straight after a crash
		mover.Kill()
		mover.Port = harness.PortFor(t)
		harness.Check(t, mover.Start())
		harness.Check(t, c.WaitSettled())
		wantUsed(t, mover, users("u"), used+2)
		harness.LetCopiesCatchUp()
	}
}
