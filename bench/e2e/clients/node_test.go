package clients

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func dial(t *testing.T, n *harness.Node) net.Conn {
	conn, err := net.Dial("tcp", n.Addr())
	harness.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	return conn
}

// ping returns the first line that the node sends after a PING.
func ping(t *testing.T, conn net.Conn) string {
	_, err := io.WriteString(conn, "PING\r\n")
	harness.Check(t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	harness.Check(t, err)
	return line
}

func pingWith(t *testing.T, o redis.Options) error {
	o.MaxRetries = -1
	client := redis.NewClient(&o)
	defer client.Close()
	return client.Ping(t.Context()).Err()
}

func TestPasswordSources(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "password")
	harness.Check(t, os.WriteFile(file, []byte("open, sesame\r\n"), 0o600))
	for name, o := range map[string]harness.Options{
		"flag":        {Args: []string{"--requirepass", "open, sesame"}},
		"file":        {Args: []string{"--requirepass-file", file}},
		"environment": {Env: []string{"RINGLIMIT_REQUIREPASS=open, sesame"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := harness.NodeFor(t, o)
			harness.Check(t, pingWith(t, redis.Options{Addr: n.Addr(), Password: "open, sesame"}))
			wantError(t, pingWith(t, redis.Options{Addr: n.Addr(), Password: "open"}), "WRONGPASS")
			wantError(t, pingWith(t, redis.Options{Addr: n.Addr()}), "NOAUTH")
			if strings.Contains(n.Log(), "sesame") {
				t.Error("the password is in the log")
			}
		})
	}
}

func TestCertificateReload(t *testing.T) {
	t.Parallel()
	certificates := harness.CertificatesFor(t)
	n := harness.NodeFor(t, harness.Options{TLS: certificates})
	config := certificates.ClientConfig()
	config.ServerName = n.Host
	open := tls.Client(dial(t, n), config)
	wantText(t, ping(t, open), "+PONG")

	harness.Check(t, certificates.Renew())
	harness.Check(t, n.WaitFor(func() error {
		conn, err := tls.Dial("tcp", n.Addr(), config)
		harness.Check(t, err)
		defer conn.Close()
		if !conn.ConnectionState().PeerCertificates[0].Equal(certificates.Leaf()) {
			return errors.New("the node serves the old certificate")
		}
		return nil
	}))
	wantText(t, ping(t, open), "+PONG")
}

func TestBrokenRenewalIsLoggedAndTheOldCertificateStays(t *testing.T) {
	t.Parallel()
	certificates := harness.CertificatesFor(t)
	n := harness.NodeFor(t, harness.Options{TLS: certificates})
	harness.Check(t, os.Rename(harness.CertificatesFor(t).KeyFile, certificates.KeyFile))
	harness.Check(t, n.WaitFor(func() error {
		harness.Check(t, pingWith(t, redis.Options{Addr: n.Addr(), TLSConfig: certificates.ClientConfig()}))
		if !strings.Contains(n.Log(), "private key does not match") {
			return errors.New("the node has not logged the broken pair")
		}
		return nil
	}))
}

func TestTLSOnOneSideOnlyIsNamed(t *testing.T) {
	t.Parallel()
	certificates := harness.CertificatesFor(t)
	wantText(t, ping(t, dial(t, harness.NodeFor(t, harness.Options{TLS: certificates}))), "-ERR this port needs TLS")
	plain := harness.NodeFor(t, harness.Options{})
	wantError(t, pingWith(t, redis.Options{Addr: plain.Addr(), TLSConfig: certificates.ClientConfig()}), "does not look like a TLS handshake")
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	certificates := harness.CertificatesFor(t)
	n := harness.NodeFor(t, harness.Options{TLS: certificates, Args: []string{"--tls-ca-cert-file", certificates.CAFile}})
	config := certificates.ClientConfig()
	harness.Check(t, pingWith(t, redis.Options{Addr: n.Addr(), TLSConfig: config}))

	for name, shown := range map[string][]tls.Certificate{
		"no certificate":           nil,
		"a stranger's certificate": harness.CertificatesFor(t).ClientConfig().Certificates,
	} {
		if pingWith(t, redis.Options{Addr: n.Addr(), TLSConfig: &tls.Config{RootCAs: config.RootCAs, Certificates: shown}}) == nil {
			t.Errorf("a client with %s got in", name)
		}
	}
}

// The node is frozen while the calls and the signal arrive, so it meets both at once.
func TestSIGTERMAnswersWhatWasReceived(t *testing.T) {
	t.Parallel()
	const calls = 500
	n := harness.NodeFor(t, harness.Options{})
	conns := make([]net.Conn, 20)
	for i := range conns {
		conns[i] = dial(t, n)
		wantText(t, ping(t, conns[i]), "+PONG")
	}
	harness.Check(t, n.Freeze())
	for _, conn := range conns {
		_, err := io.WriteString(conn, strings.Repeat("RATELIMIT alice search LIMIT 1000000 1h\r\n", calls))
		harness.Check(t, err)
	}
	harness.Check(t, errors.Join(n.Signal(syscall.SIGTERM), n.Thaw()))

	for _, conn := range conns {
		replies, err := io.ReadAll(conn)
		if got := strings.Count(string(replies), "*6\r\n:1\r\n"); got != calls || err != nil {
			t.Fatalf("got %d replies and error %v, want %d replies", got, err, calls)
		}
		conn.Close()
	}
	harness.Check(t, n.Wait())
}

func TestMaxClients(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{Args: []string{"--maxclients", "2"}})
	first, second := dial(t, n), dial(t, n)
	wantText(t, ping(t, first), "+PONG")
	wantText(t, ping(t, second), "+PONG")

	refusal, err := io.ReadAll(dial(t, n))
	harness.Check(t, err)
	wantText(t, string(refusal), "-ERR max number of clients reached")

	first.Close()
	harness.Check(t, n.WaitFor(func() error { return pingWith(t, redis.Options{Addr: n.Addr()}) }))
	wantText(t, ping(t, second), "+PONG")
}

func TestMaxClientsLeavesTheNodeSomeOpenFiles(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{Wrap: []string{"sh", "-c", `ulimit -n 200 && exec "$@"`, "sh"}})
	for range 50 {
		wantText(t, ping(t, dial(t, n)), "+PONG")
	}
	wantText(t, ping(t, dial(t, n)), "-ERR max number of clients reached")
	harness.Check(t, n.WaitLog("lowered --maxclients"))
}

func TestEmptyVariablesMeanTheDefaults(t *testing.T) {
	t.Parallel()
	n := harness.NodeFor(t, harness.Options{Env: []string{"RINGLIMIT_MAXCLIENTS=", "RINGLIMIT_TLS_CERT_FILE=", "RINGLIMIT_REQUIREPASS="}})
	wantText(t, n.ClientFor(t).Info(t.Context(), "clients").Val(), "connected_clients:1")
}

func TestBadFlagsGiveOneLine(t *testing.T) {
	t.Parallel()
	absent := filepath.Join(t.TempDir(), "absent")
	for name, tc := range map[string]struct {
		args []string
		want string
	}{
		"open bind":         {[]string{"--bind", "0.0.0.0"}, "--requirepass"},
		"unknown flag":      {[]string{"--maxmemroy", "1gb"}, "--maxmemroy"},
		"size":              {[]string{"--maxmemory", "plenty"}, "--maxmemory"},
		"port":              {[]string{"--port", "70000"}, "--port"},
		"no clients":        {[]string{"--maxclients", "0"}, "--maxclients"},
		"replicas":          {[]string{"--replicas=-1"}, "--replicas"},
		"interval":          {[]string{"--snapshot-interval", "soon"}, "--snapshot-interval"},
		"log format":        {[]string{"--log-format", "xml"}, "--log-format"},
		"password file":     {[]string{"--requirepass-file", absent}, absent},
		"certificate alone": {[]string{"--tls-cert-file", harness.CertificatesFor(t).CertFile}, "--tls-key-file"},
		"empty certificate": {[]string{"--tls-cert-file", "", "--tls-key-file", absent}, "--tls-cert-file"},
		"empty password":    {[]string{"--requirepass", ""}, "--requirepass is empty"},
		"empty admin":       {[]string{"--adminpass", ""}, "--adminpass is empty"},
		"HTTP port":         {[]string{"--http-port", "70000"}, "--http-port must be"},
		"no certificate":    {[]string{"--tls-cert-file", absent, "--tls-key-file", absent}, absent},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, harness.Options{Args: tc.args}, tc.want) })
	}
}

func TestTakenPortGivesOneLine(t *testing.T) {
	t.Parallel()
	for _, offset := range []int{0, harness.GossipOffset, harness.PeerOffset, harness.HTTPOffset} {
		port := harness.PortFor(t)
		taken, err := net.Listen("tcp", harness.Loopback(port+offset))
		harness.Check(t, err)
		wantRefusal(t, harness.Options{Port: port}, strconv.Itoa(port+offset), "in use")
		taken.Close()
	}
}
