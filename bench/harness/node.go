package harness

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Node is a ringlimit node. It keeps its port and directory from one run to the next.
type Node struct {
	Server
	earlierLogs string
}

// NewNode picks a port and a directory, and starts nothing.
func NewNode(o Options) (*Node, error) {
	s, err := newServer(o)
	return &Node{Server: s}, err
}

func (n *Node) program() (string, error) {
	if n.Program != "" {
		return n.Program, nil
	}
	return Binary("ringlimit")
}

// Launch starts a new run without waiting for it. The last run must have ended.
func (n *Node) Launch() error {
	program, err := n.program()
	if err != nil {
		return err
	}
	flags := slices.Concat(flagIfSet("--name", n.Name), flagIfSet("--zone", n.Zone),
		flagIfSet("--join", strings.Join(n.Join, ",")))
	if n.TLS != nil {
		flags = append(flags, "--tls-cert-file", n.TLS.CertFile, "--tls-key-file", n.TLS.KeyFile)
	}
	n.earlierLogs = n.Logs()
	return n.launch(program, flags...)
}

// Start launches the node and waits until it is ready.
func (n *Node) Start() error {
	if err := n.Launch(); err != nil {
		return err
	}
	return n.WaitReady()
}

// Restart stops the node gracefully and starts it again.
func (n *Node) Restart() error {
	if err := n.Stop(); err != nil {
		return err
	}
	return n.Start()
}

// Running reports whether a run has been launched and has not ended.
func (n *Node) Running() bool { return n.Process != nil && !n.Exited() }

// Logs returns the output of every run so far; Log returns that of the latest.
func (n *Node) Logs() string {
	if n.Process == nil {
		return ""
	}
	return fmt.Sprintf("%s(process %d)\n%s", n.earlierLogs, n.PID(), n.Log())
}

// URL returns the address of a path, such as "/metrics", on the node's HTTP port.
func (n *Node) URL(path string) string {
	return "http://" + net.JoinHostPort(n.Host, strconv.Itoa(n.Port+HTTPOffset)) + path
}

// Ready returns nil if /readyz answers 200.
func (n *Node) Ready() error {
	client := http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(n.URL("/readyz"))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", n.URL("/readyz"), response.Status)
	}
	return nil
}

// WaitReady waits until the node is ready.
func (n *Node) WaitReady() error { return n.WaitFor(n.Ready) }

// Settled returns nil if the node is ready, knows that many members and has nothing left to move.
func (n *Node) Settled(members int) error {
	if err := n.Ready(); err != nil {
		return err
	}
	info, err := n.Info("cluster")
	if err != nil {
		return err
	}
	if info["cluster_known_nodes"] != strconv.Itoa(members) || info["cluster_settled"] != "1" {
		return fmt.Errorf("%s has not settled among %d members: %v", n.Addr(), members, info)
	}
	return nil
}

// SnapshotFile returns the path at which the node saves its counts.
func (n *Node) SnapshotFile() string { return filepath.Join(n.Dir, "snapshot") }
