package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/ringlimit/ringlimit/node"
	"github.com/ringlimit/ringlimit/node/logs"
	"github.com/ringlimit/ringlimit/node/ports"
	"github.com/ringlimit/ringlimit/node/tally"
	"github.com/ringlimit/ringlimit/replication"
)

type serveCommand struct {
	Bind             string   `default:"127.0.0.1" group:"Clients" help:"IP address to listen on."`
	Port             int      `default:"6379" group:"Clients" help:"Port for clients; 0 picks one. Gossip takes it + 1000, and peer links + 2000."`
	HTTPPort         *int     `name:"http-port" placeholder:"PORT" group:"Clients" help:"Port for health, metrics and the status page (default: --port + 3000)."`
	HTTPAPI          bool     `name:"http-api" group:"Clients" help:"Also take decisions and Upstash's REST protocol on --http-port."`
	Requirepass      []string `sep:"none" placeholder:"PASSWORD" group:"Clients" help:"Password for clients. Give two to rotate it."`
	RequirepassFile  string   `placeholder:"FILE" group:"Clients" help:"File with the password, or two, one a line."`
	Users            string   `placeholder:"FILE" group:"Clients" help:"File of named credentials and their rights; read again when it changes."`
	ProtectedMode    string   `enum:"yes,no" default:"yes" group:"Clients" help:"With no, listen beyond loopback without a password."`
	TLSCertFile      string   `name:"tls-cert-file" placeholder:"FILE" group:"Clients" help:"Certificate for TLS on the client port; read again when it changes."`
	TLSKeyFile       string   `name:"tls-key-file" placeholder:"FILE" group:"Clients" help:"Its key."`
	TLSCACertFile    string   `name:"tls-ca-cert-file" placeholder:"FILE" group:"Clients" help:"Require client certificates from this authority."`
	Maxclients       int      `default:"10000" group:"Clients" help:"Most connections at once."`
	MaxmemoryClients string   `placeholder:"SIZE" group:"Clients" help:"Memory for all clients' input, transactions and replies, as a size or a percentage of --maxmemory (default: 25%, from 32mb to 128mb)."`

	Maxmemory        string        `placeholder:"SIZE" group:"Counts" help:"Memory for counts, such as 64mb or 2gb (default: half of the container's or host's)."`
	Dir              string        `group:"Counts" help:"Folder for the counts and rules (default: ringlimit-data/<port>)."`
	SnapshotInterval time.Duration `default:"30s" group:"Counts" help:"How often a snapshot replaces the log; 0 keeps counts off the disk."`

	Rules          string   `placeholder:"FILE|URL" group:"Rules" help:"Take the rules from a YAML file or a postgres:// URL (default: keep them in --dir and share them between nodes)."`
	MaxmemoryRules string   `placeholder:"SIZE" group:"Rules" help:"Memory for rules and members, and for changing them (default: what --maxmemory leaves of the container's or host's, less 48mb)."`
	Adminpass      []string `sep:"none" placeholder:"PASSWORD" group:"Rules" help:"Changing rules and FLUSHALL need AUTH admin with this password. Give two to rotate it."`
	AdminpassFile  string   `placeholder:"FILE" group:"Rules" help:"File with the admin password, or two, one a line."`

	Name              string        `group:"Cluster" help:"This node's name, unique in the cluster (default: host:port)."`
	Zone              string        `group:"Cluster" help:"Availability zone. Copies go to different zones."`
	ZoneFromService   string        `placeholder:"NAME" group:"Cluster" help:"On Kubernetes, fill in an empty --zone from this Service's endpoint at the --advertise address."`
	RequireZone       bool          `group:"Cluster" help:"Refuse to start with an empty --zone, as when it comes from a label that is missing."`
	Join              []string      `placeholder:"HOST:PORT" group:"Cluster" help:"Other nodes, by their --port. A DNS name may have many addresses."`
	JoinWait          time.Duration `default:"10s" group:"Cluster" help:"How long to wait for the members saved in --dir before going on without them."`
	DrainTimeout      time.Duration `default:"20s" group:"Cluster" help:"How long a stopping node may take to hand its partitions on."`
	Advertise         string        `placeholder:"HOST" group:"Cluster" help:"Where peers reach this node (default: the bind address, never a wildcard)."`
	AdvertiseClient   string        `placeholder:"HOST[:PORT]" group:"Cluster" help:"Where clients reach it, if not there."`
	ClusterSecret     []string      `sep:"none" placeholder:"SECRET" group:"Cluster" help:"Authenticates and encrypts traffic between nodes; without it they meet on loopback only. Give two to rotate it."`
	ClusterSecretFile string        `placeholder:"FILE" group:"Cluster" help:"File with the secret, or two, one a line."`
	Replicas          int           `default:"1" group:"Cluster" help:"Copies of each partition besides its primary."`
	ClusterRedirect   bool          `group:"Cluster" help:"Answer MOVED for another node's key, instead of forwarding the call."`

	regionFlags `embed:"" group:"Regions"`

	logs.Flags   `embed:"" group:"Monitoring"`
	LogThrottled int      `default:"20" group:"Monitoring" help:"Most throttled users to log each second; the rest are counted in one line. 0 logs none."`
	HTTPHost     []string `name:"http-host" placeholder:"NAME" group:"Monitoring" help:"Host names by which the status page and HTTP API of a node without a password may be reached."`
	Pprof        bool     `group:"Monitoring" help:"Serve Go profiles at /debug/pprof/, guarded like the status page."`
}

// check finds what is wrong with the flags before anything is opened.
func (f *serveCommand) check() error {
	switch {
	case f.Port < 0 || f.Port > math.MaxUint16-ports.HTTPOffset:
		return fmt.Errorf("--port must be from 0 to %d, as a node also uses ports up to %d above it", math.MaxUint16-ports.HTTPOffset, ports.HTTPOffset)
	case f.HTTPPort != nil && (*f.HTTPPort < 0 || *f.HTTPPort > math.MaxUint16):
		return fmt.Errorf("--http-port must be from 0 to %d", math.MaxUint16)
	case f.LogThrottled < 0 || f.LogThrottled > tally.MaxLogLines:
		return fmt.Errorf("--log-throttled must be from 0 to %d", tally.MaxLogLines)
	case f.Maxclients < 1:
		return errors.New("--maxclients must be at least 1")
	case f.ZoneFromService != "" && f.Advertise == "":
		return errors.New("--zone-from-service needs --advertise with the pod's IP address")
	case f.RequireZone && f.Zone == "" && f.ZoneFromService == "":
		return errors.New("--require-zone is set and --zone is empty; on Kubernetes, the pod lacks the label topology.kubernetes.io/zone")
	case f.Replicas < 0 || f.Replicas > replication.MaxReplicas:
		return fmt.Errorf("--replicas must be from 0 to %d", replication.MaxReplicas)
	case f.SnapshotInterval < 0 || f.JoinWait < 0 || f.DrainTimeout < 0:
		return errors.New("--snapshot-interval, --join-wait and --drain-timeout cannot be negative")
	case (f.TLSCertFile == "") != (f.TLSKeyFile == ""):
		return errors.New("--tls-cert-file and --tls-key-file must be used together")
	case f.TLSCACertFile != "" && f.TLSCertFile == "":
		return errors.New("--tls-ca-cert-file needs --tls-cert-file and --tls-key-file")
	}
	return nil
}

// loadSecrets adds the passwords and secrets that are in files to those given as flags.
func (f *serveCommand) loadSecrets() (err error) {
	if f.Requirepass, err = readSecrets("--requirepass", f.Requirepass, f.RequirepassFile); err != nil {
		return err
	}
	if f.Adminpass, err = readSecrets("--adminpass", f.Adminpass, f.AdminpassFile); err != nil {
		return err
	}
	if slices.ContainsFunc(f.Adminpass, func(password string) bool { return slices.Contains(f.Requirepass, password) }) {
		return errors.New("--adminpass must differ from --requirepass, which applications hold")
	}
	f.ClusterSecret, err = readSecrets("--cluster-secret", f.ClusterSecret, f.ClusterSecretFile)
	return err
}

func (f *serveCommand) nodeConfig(at addresses, log *logs.Logger) (node.Config, error) {
	maxMemory, tableErr := f.maxMemory()
	maxClientMemory, clientsErr := f.maxClientMemory(maxMemory)
	maxRuleMemory, rulesErr := f.maxRuleMemory(maxMemory)
	return node.Config{
		MaxMemory: maxMemory, MaxClientMemory: maxClientMemory, MaxRuleMemory: maxRuleMemory,
		Redirect: f.ClusterRedirect, Rules: f.Rules, Version: version, Log: log.Logger, LogThrottled: f.LogThrottled,
		Cluster: replication.Config{
			Name: cmp.Or(f.Name, at.name), Zone: f.Zone, Bind: at.peerBind.String(), Addr: at.peer, ClientAddr: at.client,
			Seeds: f.Join, Secrets: f.ClusterSecret, Replicas: f.Replicas, JoinWait: f.JoinWait, Region: f.regions,
			Dir: cmp.Or(f.Dir, filepath.Join("ringlimit-data", strconv.Itoa(f.Port))), SnapshotInterval: f.SnapshotInterval,
		},
	}, cmp.Or(tableErr, clientsErr, rulesErr)
}
