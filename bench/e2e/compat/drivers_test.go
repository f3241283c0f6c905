package compat

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// An opener starts a library or a program on a target.
type opener func(*testing.T, target) limiter

// reset, in the place of a user, has a script of testdata call its library's way to forget all counts.
const reset = "reset"

// converse runs a script of testdata, which answers each user on its input with a line.
func converse(t *testing.T, interpreter, script, library string, to target) limiter {
	url, mode := fmt.Sprintf("redis://%s/%d", to.addr, to.database), "plain"
	if to.cluster {
		mode = "cluster"
	} else if to.sentinel {
		url, mode = "redis+sentinel://"+to.addr+"/"+masterName, "sentinel"
	}
	cmd := exec.CommandContext(t.Context(), harness.Need(t, interpreter), "testdata/"+script, library, strconv.Itoa(limit), url, mode)
	cmd.Stderr = t.Output()
	in, err := cmd.StdinPipe()
	harness.Check(t, err)
	out, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	answers := bufio.NewReader(out)
	return func(user string) (a admission, err error) {
		fmt.Fprintln(in, user)
		_, err = fmt.Fscanln(answers, &a.allowed, &a.remaining)
		return a, err
	}
}

// needLibrary runs a command that succeeds only where a library is installed.
func needLibrary(t *testing.T, what, program string, args ...string) {
	if exec.Command(harness.Need(t, program), args...).Run() != nil {
		harness.Missing(t, what)
	}
}

func needJavaScript(t *testing.T, module string) {
	if _, err := os.Stat("testdata/node_modules/" + module); err != nil {
		harness.Missing(t, module+": npm ci --prefix bench/e2e/compat/testdata")
	}
}

func needPython(t *testing.T, module string) {
	needLibrary(t, "Python's "+module, "python3", "-c", "import importlib.util, sys; assert importlib.util.find_spec(sys.argv[1])", module)
}

func javaScript(library string) opener {
	return func(t *testing.T, to target) limiter {
		needJavaScript(t, "ioredis")
		return converse(t, "node", "limiter.js", library, to)
	}
}

func pythonLimits(strategy string, seconds int) opener {
	return func(t *testing.T, to target) limiter {
		needPython(t, "limits")
		return converse(t, "python3", "limiter.py", fmt.Sprint(strategy, "/", seconds), to)
	}
}

func rackAttack(store string) opener {
	return func(t *testing.T, to target) limiter {
		needLibrary(t, "the gems rack-attack, redis and activesupport", "ruby", "-e", "gem 'rack-attack'; gem 'redis'; gem 'activesupport'")
		return converse(t, "ruby", "limiter.rb", store, to)
	}
}

func php(library string) opener {
	return func(t *testing.T, to target) limiter {
		needLibrary(t, "Debian's php-illuminate-redis and php-symfony-rate-limiter", "php", "-r",
			"require 'Illuminate/Redis/autoload.php'; require 'Symfony/Component/RateLimiter/autoload.php';")
		return converse(t, "php", "limiter.php", library, to)
	}
}

const traefikRoutes = `
http:
  routers:
    all: {rule: PathPrefix("/"), service: ping@internal, middlewares: [limit]}
  middlewares:
    limit:
      rateLimit:
        average: %[1]d
        burst: %[1]d
        period: %s
        sourceCriterion: {requestHeaderName: X-User}
        redis: {endpoints: [%q], db: %d, readTimeout: %s}
`

// traefik does not tell what remains.
func traefik(t *testing.T, to target) limiter {
	routes, addr := filepath.Join(t.TempDir(), "routes.yaml"), harness.Loopback(harness.PortFor(t))
	harness.Check(t, os.WriteFile(routes, fmt.Appendf(nil, traefikRoutes, limit, period, to.addr, to.database, harness.Patience), 0o600))
	process := harness.ProcessFor(t, harness.Command{Args: []string{
		harness.Need(t, "traefik"), "--global.checknewversion=false", "--global.sendanonymoususage=false",
		"--entrypoints.web.address=" + addr, "--ping.manualrouting", "--providers.file.filename=" + routes,
	}})
	take := func(user string) (admission, error) {
		status, body, err := fetch("http://"+addr, "X-User", user)
		if err == nil && status != http.StatusOK && status != http.StatusTooManyRequests {
			err = fmt.Errorf("traefik answered %d %s", status, strings.TrimSpace(body))
		}
		return admission{allowed: status == http.StatusOK}, err
	}
	harness.Check(t, process.WaitFor(func() error {
		_, err := take("first")
		return err
	}))
	return take
}
