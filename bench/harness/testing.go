package harness

import (
	"os"
	"os/exec"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Need returns the path of a program on PATH, and otherwise does as Missing.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program+" on PATH")
	}
	return path
}

// Missing skips the test for want of something, or fails it when CI=true.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// BinaryFor is Binary for a test.
func BinaryFor(t testing.TB, name string) string {
	t.Helper()
	path, err := Binary(name)
	Check(t, err)
	return path
}

// PortFor is FreePort for a test.
func PortFor(t testing.TB) int {
	t.Helper()
	port, err := FreePort()
	Check(t, err)
	return port
}

// CertificatesFor is NewCertificates for a test.
func CertificatesFor(t testing.TB) *Certificates {
	t.Helper()
	c, err := NewCertificates(t.TempDir())
	Check(t, err)
	return c
}

// ProcessFor is Start for a test.
func ProcessFor(t testing.TB, c Command) *Process {
	t.Helper()
	p, err := Start(c)
	Check(t, err)
	t.Cleanup(func() {
		p.Kill()
		logIfFailed(t, c.Args[0], p.Log())
	})
	return p
}

// NewNodeFor is NewNode for a test.
func NewNodeFor(t testing.TB, o Options) *Node {
	t.Helper()
	n, err := NewNode(o)
	Check(t, err)
	t.Cleanup(func() { closeNode(t, n) })
	return n
}

// NodeFor starts a node for a test, and waits until it is ready.
func NodeFor(t testing.TB, o Options) *Node {
	t.Helper()
	n := NewNodeFor(t, o)
	Check(t, n.Start())
	return n
}

// ClusterFor is StartCluster for a test.
func ClusterFor(t testing.TB, size int, o Options) *Cluster {
	t.Helper()
	c := NewCluster(o)
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			closeNode(t, n)
		}
	})
	Check(t, c.Grow(size))
	return c
}

// RedisFor is StartRedis for a test, which needs the program.
func RedisFor(t testing.TB, program string, o Options) *Server {
	t.Helper()
	s, err := StartRedis(Need(t, program), o)
	Check(t, err)
	t.Cleanup(s.Close)
	return s
}

// ClientFor is Client for a test.
func (s *Server) ClientFor(t testing.TB) *redis.Client {
	client := s.Client()
	t.Cleanup(func() { client.Close() })
	return client
}

func closeNode(t testing.TB, n *Node) {
	n.Close()
	logIfFailed(t, "node "+n.Addr(), n.Logs())
}

func logIfFailed(t testing.TB, who, log string) {
	if t.Failed() {
		t.Logf("%s wrote:\n%s", who, log)
	}
}
