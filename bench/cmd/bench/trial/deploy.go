//go:build linux

package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// The programs that can be measured.
const (
	Ringlimit = "ringlimit"
	Redis     = "redis-server"
	Valkey    = "valkey-server"
)

// A Server says what to start.
type Server struct {
	Program   string
	Binary    string // a build of ringlimit other than that of the settings
	Args      []string
	Nodes     int  // primaries of a cluster that keeps two copies of every key; 0 for one server
	BothCores bool // also use the load's core
	TLS       bool
	Overrides int           // ringlimit reads a rules file with 100 services and this many users; 0 for no file
	Rules     string        // the text with which that file starts, or all of it
	RoundTrip time.Duration // added to the links between nodes
	Abroad    bool          // one node has a peer region, which runs on the load's core and whose CPU is not counted
}

// A deployment is the processes of one Server.
type deployment struct {
	servers   []*harness.Server
	cluster   *harness.Cluster // ringlimit only
	abroad    *harness.Node
	dir       string // certificates and rules
	started   time.Time
	roundTrip time.Duration
	relays    []net.Listener
}

func deploy(server Server, s Settings) (*deployment, error) {
	dir, err := os.MkdirTemp("", "ringlimit-bench-")
	if err != nil {
		return nil, err
	}
	d := &deployment{dir: dir, roundTrip: server.RoundTrip}
	if err := d.start(server, s); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *deployment) start(server Server, s Settings) (err error) {
	o := harness.Options{Args: slices.Clone(server.Args), CPUs: s.ServerCPUs, Program: cmp.Or(server.Binary, s.Binary)}
	if server.BothCores && s.ServerCPUs != "" && s.LoadCPUs != "" {
		o.CPUs += "," + s.LoadCPUs
	}
	if s.Profiles != "" && server.Program == Ringlimit {
		o.Args = append(o.Args, "--pprof")
	}
	if server.TLS {
		if o.TLS, err = harness.NewCertificates(d.dir); err != nil {
			return err
		}
	}
	if server.Overrides > 0 || server.Rules != "" {
		o.Args = append(o.Args, "--rules", d.rulesFile())
		if err := server.writeRules(d.rulesFile(), 1); err != nil {
			return err
		}
	}
	d.started = time.Now()
	switch {
	case server.Abroad:
		return d.startRegions(o, s.LoadCPUs)
	case server.Program == Ringlimit:
		return d.startNodes(server.Nodes, o)
	case server.Nodes == 0:
		return d.startRedis(server.Program, o)
	default:
		return d.startRedisCluster(server, o)
	}
}

func (d *deployment) rulesFile() string { return filepath.Join(d.dir, "rules.yaml") }

func (d *deployment) startNodes(count int, o harness.Options) error {
	if d.roundTrip > 0 {
		placeApart(&o)
	}
	d.cluster = harness.NewCluster(o)
	for range max(count, 1) {
		if _, err := d.addNode(); err != nil {
			return err
		}
	}
	return d.settle()
}

func (d *deployment) startRegions(o harness.Options, abroadCPUs string) error {
	home, abroad := o, o
	var homeErr, abroadErr error
	home.Port, homeErr = harness.FreePort()
	abroad.Port, abroadErr = harness.FreePort()
	if err := errors.Join(homeErr, abroadErr); err != nil {
		return err
	}
	linked := func(name, peer string, port int) []string {
		return append(slices.Clip(o.Args), "--region", name, "--peer-region", peer+"="+harness.Loopback(port), "--region-secret", "for this benchmark only")
	}
	home.Args = linked("home", "abroad", abroad.Port)
	abroad.Args, abroad.CPUs = linked("abroad", "home", home.Port), abroadCPUs
	if d.abroad, abroadErr = harness.NewNode(abroad); abroadErr != nil {
		return abroadErr
	}
	return cmp.Or(d.abroad.Start(), d.startNodes(1, home))
}

func (d *deployment) addNode() (*harness.Node, error) {
	n, err := d.cluster.Add()
	if err != nil {
		return nil, err
	}
	d.servers = append(d.servers, &n.Server)
	if d.roundTrip > 0 {
		relay, err := relayPeers(n, d.roundTrip/2)
		if err != nil {
			return nil, err
		}
		d.relays = append(d.relays, relay)
	}
	return n, n.Start()
}

// settle waits until a ringlimit cluster has nothing left to move.
func (d *deployment) settle() error {
	if d.cluster == nil || len(d.servers) == 1 {
		return nil
	}
	return d.cluster.WaitSettled()
}

func (d *deployment) startRedis(program string, o harness.Options) (err error) {
	if o.Port, err = harness.FreePort(); err != nil {
		return err
	}
	o.Args = append(slices.Clip(o.Args), "--cluster-port", strconv.Itoa(o.Port+harness.GossipOffset))
	if o.TLS != nil {
		o.Args = append(o.Args, "--port", "0", "--tls-port", strconv.Itoa(o.Port), "--tls-auth-clients", "no",
			"--tls-cert-file", o.TLS.CertFile, "--tls-key-file", o.TLS.KeyFile)
	}
	s, err := harness.StartRedis(program, o)
	if err == nil {
		d.servers = append(d.servers, s)
	}
	return err
}

func (d *deployment) startRedisCluster(server Server, o harness.Options) error {
	o.Args = append(o.Args, "--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0")
	create := []string{"--cluster-yes", "--cluster-replicas", "1", "--cluster", "create"}
	for i := range 2 * server.Nodes {
		if err := d.startRedis(server.Program, o); err != nil {
			return err
		}
		create = append(create, d.servers[i].Addr())
	}
	cli := strings.TrimSuffix(server.Program, "server") + "cli"
	if out, err := exec.Command(cli, create...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cli, err, out)
	}
	return harness.Eventually(func() error { return d.redisClusterReady(server.Nodes) })
}

func (d *deployment) redisClusterReady(replicas int) error {
	for _, s := range d.servers {
		client := s.Client()
		state, err := client.ClusterInfo(context.Background()).Result()
		client.Close()
		info, infoErr := s.Info("replication")
		if err != nil || infoErr != nil || !strings.Contains(state, "cluster_state:ok") {
			return errors.Join(fmt.Errorf("%s is not serving", s.Addr()), err, infoErr)
		}
		if info["master_link_status"] == "up" {
			replicas--
		}
	}
	if replicas > 0 {
		return fmt.Errorf("%d replicas are not in sync", replicas)
	}
	return nil
}

func (d *deployment) loadScript(ctx context.Context, script string) error {
	if script == "" {
		return nil
	}
	for _, s := range d.servers {
		client := s.Client()
		if err := errors.Join(client.ScriptLoad(ctx, script).Err(), client.Close()); err != nil {
			return fmt.Errorf("SCRIPT LOAD: %w", err)
		}
	}
	return nil
}

func (d *deployment) close() {
	for _, s := range d.servers {
		s.Close()
	}
	for _, relay := range d.relays {
		_ = relay.Close()
	}
	if d.abroad != nil {
		d.abroad.Close()
	}
	_ = os.RemoveAll(d.dir) // a leftover temporary directory harms no result
}
