package goclient

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
	"github.com/ringlimit/ringlimit/resp/client"
)

const rules = `
rules:
  - limits: [1000/1h]
  - {user: bigco, limits: [500/1s]}
  - {service: llm, limits: [1000/1h, 60 calls/1h]}
  - {service: export, limits: [5 concurrent]}
  - {service: crawl, limits: [50/1s burst 1]}
  - {address: 203.0.113.0/24, limits: [0/1s]}
policies:
  plan:
    per: [account]
    rules: [{group: free, limits: [10/calendar month]}]
  capacity:
    per: [service]
    rules: [{service: render, limits: [20/1h]}]
  guessing:
    per: [address, service]
    rules:
      - {service: login, limits: [5/15m lockout 1h]}
      - {address: 10.0.0.0/8, limits: unlimited}
groups:
  free: [acme]
`

// A rig is a client of a cluster that has those rules.
type rig struct {
	*client.Client
	t       *testing.T
	cluster *harness.Cluster
	rdb     redis.UniversalClient
}

// patient never falls back merely because the machine is busy.
var patient = client.Config{Timeout: harness.Patience}

func startCluster(t *testing.T, args ...string) *harness.Cluster {
	cluster, file := harness.ClusterFor(t, 3, harness.Options{Args: args}), filepath.Join(t.TempDir(), "rules.yaml")
	harness.Check(t, os.WriteFile(file, []byte(rules), 0o600))
	apply := exec.CommandContext(t.Context(), harness.BinaryFor(t, "ringlimit"), "rules", "apply", "--addr", cluster.Nodes[0].Addr(), file)
	if out, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	awaitRules(t, cluster)
	return cluster
}

// awaitRules waits until every node has the first one's rules.
func awaitRules(t *testing.T, cluster *harness.Cluster) {
	for _, node := range cluster.Nodes[1:] {
		first, other := cluster.Nodes[0].ClientFor(t), node.ClientFor(t)
		harness.Check(t, harness.Eventually(func() error {
			want, err := first.Do(t.Context(), "RATELIMIT.RULE", "EXPORT").Text()
			if got, _ := other.Do(t.Context(), "RATELIMIT.RULE", "EXPORT").Text(); got != want {
				return errors.New("the rules differ")
			}
			return err
		}))
	}
}

func newRig(t *testing.T, cluster *harness.Cluster, clusterMode bool, config client.Config) *rig {
	addrs := cluster.Addrs()
	if !clusterMode {
		addrs = addrs[:1]
	}
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs, IsClusterMode: clusterMode})
	t.Cleanup(func() { _ = rdb.Close() })
	return &rig{client.New(rdb, config), t, cluster, rdb}
}

func (r *rig) allow(user, service string, options ...client.Option) client.Result {
	r.t.Helper()
	result, err := r.Allow(r.t.Context(), user, service, options...)
	if err != nil || result.Source != client.FromStore {
		r.t.Errorf("%s, %s: got %+v, %v", user, service, result, err)
	}
	return result
}

// admitted counts how many of 30 calls pass. A %d in the user stands for the call's number.
func (r *rig) admitted(user, service string, options ...client.Option) (n int) {
	r.t.Helper()
	for i := range 30 {
		if r.allow(strings.ReplaceAll(user, "%d", fmt.Sprint(i)), service, options...).Allowed {
			n++
		}
	}
	return n
}

// left lists what remains of each limit.
func (r *rig) left(user, service string, options ...client.Option) string {
	r.t.Helper()
	result, err := r.Peek(r.t.Context(), user, service, append(options, client.Detail())...)
	harness.Check(r.t, err)
	var texts []string
	for _, row := range result.Rows() {
		texts = append(texts, fmt.Sprintf("%d of %s", row.Remaining, row.Text))
	}
	return strings.Join(texts, ", ")
}

func (r *rig) reserve(user, service string, options ...client.Option) *client.Reservation {
	r.t.Helper()
	reservation, err := r.Reserve(r.t.Context(), user, service, options...)
	equal(r.t, "error", err, nil)
	return reservation
}

func (r *rig) setRule(words string) {
	r.t.Helper()
	args := []any{"RATELIMIT.RULE", "SET"}
	for word := range strings.FieldsSeq(words) {
		args = append(args, strings.ReplaceAll(word, "~", " "))
	}
	harness.Check(r.t, r.cluster.Nodes[0].ClientFor(r.t).Do(r.t.Context(), args...).Err())
	awaitRules(r.t, r.cluster)
}

func from(address string) client.Option { return client.Address(netip.MustParseAddr(address)) }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
