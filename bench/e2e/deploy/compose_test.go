package deploy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

type composeService struct {
	Image               string
	Entrypoint, Command []string
	Environment         map[string]string
	Networks            map[string]struct {
		Address string `json:"ipv4_address"`
	}
	Volumes []struct{ Type, Source, Target string }
	Ports   []struct {
		HostIP string `json:"host_ip"`
		Target int
	}
}

func (s composeService) env() (env []string) {
	for name, value := range s.Environment {
		env = append(env, name+"="+value)
	}
	return env
}

func composeConfig(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.Command(harness.Need(t, "docker-compose"), "-f", deployDir+"compose/compose.yaml", "--env-file", os.DevNull, "config", "--format", "json")
	cmd.Env = append([]string{"HOME=" + t.TempDir()}, env...)
	return cmd
}

func composeServices(t *testing.T) map[string]composeService {
	out, err := composeConfig(t, "RINGLIMIT_REQUIREPASS=client", "RINGLIMIT_ADMINPASS=admin",
		"RINGLIMIT_CLUSTER_SECRET=between-the-nodes", "POSTGRES_PASSWORD=database").Output()
	harness.Check(t, err)
	var config struct{ Services map[string]composeService }
	harness.Check(t, json.Unmarshal(out, &config))
	return config.Services
}

func TestComposeHasNoDefaultSecretsAndPublishesOnLoopback(t *testing.T) {
	if out, err := composeConfig(t).CombinedOutput(); err == nil || !strings.Contains(string(out), "set it in .env") {
		t.Errorf("with no secrets: %v, %s", err, out)
	}
	for name, service := range composeServices(t) {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes %+v", name, port)
			}
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestComposeFormsACluster(t *testing.T) {
	services := composeServices(t)
	s := newSite(t, "172.29.63.")
	s.serveApp()
	containers := map[string]*container{}
	for i, name := range slices.Sorted(maps.Keys(services)) {
		if name != "app" && name != "prometheus" {
			containers[name] = s.container(cmp.Or(services[name].Networks["default"].Address, fmt.Sprint(s.subnet, 130+i)))
			s.resolve(containers[name].ip, name)
		}
	}
	for name, service := range services {
		if service.Image == "ringlimit" {
			containers[name].run(service.env(), service.Entrypoint, service.Command)
		}
	}
	containers["postgres"].runPostgres(services["postgres"].env())
	balancer := services["load-balancer"]
	containers["load-balancer"].runNginx(balancer.Volumes[0].Source)

	containers["node-a"].waitForZones("a,b,c")
	node := containers["node-b"]
	node.write("rules.yaml", "rules: [{limits: [7000/1h]}]")
	node.exec("ringlimit", "rules", "apply", "/rules.yaml")
	s.waitForCharge(fmt.Sprintf("http://%s:%d/", containers["load-balancer"].ip, balancer.Ports[0].Target),
		func(user string) (harness.Decision, error) {
			return containers["node-c"].call("client", "RATELIMIT.PEEK", user, "default")
		}, 7000)

	targets := regexp.MustCompile(`"([\w-]+):(\d+)"`).FindAllStringSubmatch(read(t, services["prometheus"].Volumes[0].Source), -1)
	if len(targets) != 5 {
		t.Fatalf("Prometheus scrapes %q", targets)
	}
	for _, target := range targets {
		containers[target[1]].waitForOK(target[2], "/metrics")
	}
}

// runFromMachine stands in for another image with this machine's program. The script's mounts and children end with it.
func (c *container) runFromMachine(env []string, script string) {
	c.Process = harness.ProcessFor(c.site.t, harness.Command{Env: env, Args: slices.Concat(c.enter, []string{
		"unshare", "--mount", "--pid", "--kill-child", "sh", "-ec",
		fmt.Sprintf("mount --bind %q /etc/hosts; %s", c.site.hostsFile(), script),
	})})
}

func (c *container) runPostgres(env []string) {
	bin := strings.TrimSpace(harness.Shell(c.site.t, nil, "%s --bindir", harness.Need(c.site.t, "pg_config")))
	c.runFromMachine(env, `mount -t tmpfs none /tmp; cd /tmp; PATH=`+bin+`:$PATH
		exec setpriv --reuid 65534 --regid 65534 --clear-groups --pdeathsig keep sh -ec '
		echo "$POSTGRES_PASSWORD" > password
		initdb --no-sync --no-locale -E UTF8 -A scram-sha-256 -U "$POSTGRES_USER" --pwfile password data
		echo "host all all all scram-sha-256" >> data/pg_hba.conf
		echo "CREATE DATABASE $POSTGRES_USER" | postgres --single -D data postgres
		exec postgres -D data -h "*" -k /tmp -c shared_memory_type=mmap -c dynamic_shared_memory_type=mmap'`)
}

func (c *container) runNginx(config string) {
	c.runFromMachine(nil, fmt.Sprintf(`exec 3<%q; for dir in /tmp /var/log/nginx /var/lib/nginx; do mount -t tmpfs none $dir; done
		cat <&3 > /tmp/nginx.conf; exec %s -c /tmp/nginx.conf -g 'daemon off; pid /tmp/pid;'`, config, harness.Need(c.site.t, "nginx")))
}
