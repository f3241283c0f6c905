package deploy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const deployDir = "../../../deploy/"

var programs = []string{"ringlimit", "ringlimit-gateway"}

func TestMain(m *testing.M) {
	logging.Disable()
	// The image has no C library.
	if err := errors.Join(os.Setenv("CGO_ENABLED", "0"), harness.EnterPrivateNetwork(programs...)); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// A site is a /24 of containers. The test itself is at .1.
type site struct {
	t                       *testing.T
	subnet, bridge, dir     string
	user                    string // this and the next two are from the Dockerfile
	environment, entrypoint []string
}

// newSite takes a subnet such as "10.0.0.".
func newSite(t *testing.T, subnet string) *site {
	s := &site{t: t, subnet: subnet, bridge: harness.BridgeFor(t, subnet+"1/24"), dir: t.TempDir()}
	for line := range strings.Lines(read(t, deployDir+"Dockerfile")) {
		switch instruction, rest, _ := strings.Cut(line, " "); instruction {
		case "USER":
			s.user, _, _ = strings.Cut(rest, ":")
		case "ENV":
			s.environment = append(s.environment, strings.Fields(rest)...)
		case "ENTRYPOINT":
			harness.Check(t, json.Unmarshal([]byte(rest), &s.entrypoint))
		}
	}
	for _, name := range programs {
		harness.Shell(t, nil, "install -D %q %q", harness.BinaryFor(t, name), s.dir+"/image/usr/local/bin/"+name)
	}
	harness.Shell(t, nil, "cd %q && chmod 755 . && install -d -o %s data && install -D /dev/null etc/hosts", s.dir+"/image", s.user)
	return s
}

// resolve makes names stand for an address, in every container.
func (s *site) resolve(ip string, names ...string) {
	harness.Shell(s.t, nil, "echo %s %s >> %q", ip, strings.Join(names, " "), s.hostsFile())
}

func (s *site) hostsFile() string { return s.dir + "/image/etc/hosts" }

// A container keeps its address and files from one run to the next.
type container struct {
	*harness.Process
	site     *site
	ip, root string
	enter    []string
	env      []string
}

func (s *site) container(ip string) *container {
	c := &container{site: s, ip: ip, root: filepath.Join(s.dir, ip), enter: harness.HostFor(s.t, s.bridge, ip+"/24")}
	harness.Shell(s.t, nil, "cp -al %q %q", s.dir+"/image", c.root) // hard links, so all share one /etc/hosts
	return c
}

func (c *container) write(path, content string) {
	path = filepath.Join(c.root, path)
	harness.Check(c.site.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

// run starts the image, with its own entry point if none is given.
func (c *container) run(env, entrypoint, args []string) {
	if len(entrypoint) == 0 {
		entrypoint = c.site.entrypoint
	}
	c.env = env
	c.Process = harness.ProcessFor(c.site.t, harness.Command{Args: c.inside(slices.Concat(entrypoint, args)...)})
}

func (c *container) inside(args ...string) []string {
	t, user := c.site.t, c.site.user
	return slices.Concat(c.enter, []string{"env", "-i", "-C", c.root}, c.site.environment, c.env, []string{
		harness.Need(t, "setpriv"), "--reuid", user, "--regid", user, "--clear-groups", "--pdeathsig", "keep",
		"--inh-caps", "+sys_chroot", "--ambient-caps", "+sys_chroot", harness.Need(t, "chroot"), ".",
	}, args)
}

// exec runs a second program in the container, and returns its output.
func (c *container) exec(args ...string) string {
	c.site.t.Helper()
	return harness.Shell(c.site.t, nil, "'%s'", strings.Join(c.inside(args...), "' '"))
}

// waitForZones runs `ringlimit status` in the container until it shows a settled cluster with a node in each zone.
func (c *container) waitForZones(zones string, flags ...string) {
	c.site.t.Helper()
	args := c.inside(append([]string{"ringlimit", "status", "--json"}, flags...)...)
	harness.Check(c.site.t, c.WaitFor(func() error {
		out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
		var nodes []struct {
			Zone           string
			Ready, Settled bool
		}
		err = errors.Join(err, json.Unmarshal(out, &nodes))
		var settled []string
		for _, n := range nodes {
			if n.Ready && n.Settled {
				settled = append(settled, n.Zone)
			}
		}
		if slices.Sort(settled); err != nil || strings.Join(settled, ",") != zones {
			return errors.Join(fmt.Errorf("want zones %s in %s", zones, out), err)
		}
		return nil
	}))
}

// waitForOK waits until a path answers 200.
func (c *container) waitForOK(port any, path string) {
	c.site.t.Helper()
	harness.Check(c.site.t, c.WaitFor(func() error { return get(fmt.Sprintf("http://%s:%v%s", c.ip, port, path)) }))
}

// call runs RATELIMIT or a variant on the container's node.
func (c *container) call(password string, args ...any) (harness.Decision, error) {
	client := (&harness.Server{Options: harness.Options{Host: c.ip, Port: 6379, Password: password}}).Client()
	defer client.Close()
	return harness.DecisionOf(client.Do(context.Background(), args...))
}

// serveApp runs an application at http://app:80.
func (s *site) serveApp() {
	listener, err := net.Listen("tcp", s.subnet+"1:80")
	harness.Check(s.t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	go func() { _ = server.Serve(listener) }()
	s.t.Cleanup(func() { server.Close() })
	s.resolve(s.subnet+"1", "app")
}

// waitForCharge requests a URL until the store, and not a gateway by itself, has counted it against the test's address.
func (s *site) waitForCharge(url string, peek func(user string) (harness.Decision, error), wantLimit int64) {
	s.t.Helper()
	harness.Check(s.t, harness.Eventually(func() error {
		if err := get(url); err != nil {
			return err
		}
		d, err := peek("ip:" + s.subnet + "1")
		if err == nil && (d.Limit != wantLimit || d.Used() == 0) {
			err = fmt.Errorf("the store has %+v, want a hit under a limit of %d", d, wantLimit)
		}
		return err
	}))
}

// get fails unless the status is 200.
func get(url string) error {
	response, err := (&http.Client{Timeout: harness.Patience, Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	harness.Check(t, err)
	return string(content)
}

func TestImageNeedsAPasswordAndKeepsCountsInItsVolume(t *testing.T) {
	wantPasswordAndVolume(t, newSite(t, "10.80.0.").container("10.80.0.2"))
}

func wantPasswordAndVolume(t *testing.T, c *container) {
	c.run(nil, nil, nil)
	if c.Wait() == nil || !strings.Contains(c.Log(), "--requirepass") {
		t.Fatalf("with no password: %s", c.Log())
	}
	for run := range int64(2) {
		c.run([]string{"RINGLIMIT_REQUIREPASS=sesame"}, nil, nil)
		c.waitForOK(9379, "/readyz")
		if d, err := c.call("sesame", "RATELIMIT", "alice", "search", "LIMIT", 9, "1h"); err != nil || d.Used() != run+1 {
			t.Fatalf("run %d: %+v, %v", run, d, err)
		}
		harness.Check(t, c.Stop())
	}
}
