package deploy

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A pod does for one container what Kubernetes would.
type pod struct {
	*container
	name, zone string
	spec       core.Container
}

func (p *pod) start(r release, spec core.PodSpec) {
	p.spec = spec.Containers[0]
	var env, references []string
	if spec.EnableServiceLinks == nil || *spec.EnableServiceLinks {
		env = append(env, "RINGLIMIT_PORT=tcp://10.96.0.10:6379")
	}
	for _, variable := range p.spec.Env {
		value := p.valueOf(r, variable)
		env, references = append(env, variable.Name+"="+value), append(references, "$("+variable.Name+")", value)
	}
	var args []string
	for _, arg := range p.spec.Args {
		args = append(args, strings.NewReplacer(references...).Replace(arg))
	}
	for key, secret := range r.files["ringlimit"] {
		if strings.Contains(strings.Join(args, " "), secret) {
			p.site.t.Errorf("%s is in the arguments %q", key, args)
		}
	}
	for _, volume := range spec.Volumes {
		mount := p.spec.VolumeMounts[slices.IndexFunc(p.spec.VolumeMounts, func(m core.VolumeMount) bool { return m.Name == volume.Name })]
		for name, content := range r.filesOf(volume) {
			p.write(path.Join(mount.MountPath, name), content)
		}
	}
	p.run(env, p.spec.Command, args)
}

func (p *pod) valueOf(r release, variable core.EnvVar) string {
	switch from := variable.ValueFrom; {
	case from == nil:
		return variable.Value
	case from.SecretKeyRef != nil:
		return r.files[from.SecretKeyRef.Name][from.SecretKeyRef.Key]
	default:
		return map[string]string{
			"metadata.name": p.name, "status.podIP": p.ip, "metadata.labels['topology.kubernetes.io/zone']": p.zone,
		}[from.FieldRef.FieldPath]
	}
}

func (r release) filesOf(volume core.Volume) map[string]string {
	if volume.ConfigMap != nil {
		return r.files[volume.ConfigMap.Name]
	}
	all, chosen := r.files[volume.Secret.SecretName], map[string]string{}
	for _, item := range volume.Secret.Items {
		chosen[item.Path] = all[item.Key]
	}
	if len(chosen) == 0 {
		return all
	}
	return chosen
}

func (p *pod) waitForProbes() {
	p.site.t.Helper()
	for _, probe := range []*core.Probe{p.spec.StartupProbe, p.spec.LivenessProbe, p.spec.ReadinessProbe} {
		named := slices.IndexFunc(p.spec.Ports, func(port core.ContainerPort) bool { return port.Name == probe.HTTPGet.Port.StrVal })
		p.waitForOK(p.spec.Ports[named].ContainerPort, probe.HTTPGet.Path)
	}
}

// startNodes starts the StatefulSet in the zones a, b and c.
func (s *site) startNodes(r release) (pods []*pod) {
	set := r.nodes.Spec
	if set.PodManagementPolicy != apps.ParallelPodManagement || !r.services[set.ServiceName].Spec.PublishNotReadyAddresses {
		s.t.Fatal("starting nodes would not find each other")
	}
	for i := range *set.Replicas {
		p := &pod{container: s.container(fmt.Sprint(s.subnet, 10+i)), name: fmt.Sprint(r.nodes.Name, "-", i), zone: string('a' + i%3)}
		headless := set.ServiceName + ".limits.svc"
		s.resolve(p.ip, headless, p.name+"."+headless, r.services["ringlimit"].Name+".limits.svc")
		pods = append(pods, p)
	}
	for _, p := range pods {
		p.start(r, set.Template.Spec)
	}
	for _, p := range pods {
		p.waitForProbes()
	}
	return pods
}

func (s *site) startGateway(r release) (url string) {
	s.serveApp()
	p := &pod{container: s.container(s.subnet + "100")}
	p.start(r, r.gateways.Spec.Template.Spec)
	p.waitForProbes()
	return fmt.Sprintf("http://%s:%d", p.ip, p.spec.Ports[0].ContainerPort)
}

func TestChartRunsGatewaysForOtherProxiesAlone(t *testing.T) {
	r := render(t, "--set", "node.count=1,gateway.enabled=true,gateway.trustedProxies={10.0.0.0/8}",
		"--set", "gateway.forwardAuth.enabled=true,gateway.envoy.enabled=true",
		"--set-literal", "gateway.envoy.config.edge=domain: edge\ndescriptors: [{key: a, rate_limit: {unit: day, requests_per_unit: 7}}]")
	if _, proxies := r.services["ringlimit-gateway"]; proxies {
		t.Error("there is a Service for a proxy that is off")
	}
	s := newSite(t, "10.80.9.")
	s.startNodes(r)
	p := &pod{container: s.container(s.subnet + "100")}
	p.start(r, r.gateways.Spec.Template.Spec)
	p.waitForProbes()
	conn, err := grpc.NewClient(fmt.Sprint(p.ip, ":", p.spec.Ports[1].ContainerPort),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	harness.Check(t, err)
	defer conn.Close()
	reply, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &rls.RateLimitRequest{
		Domain: "edge", Descriptors: []*common.RateLimitDescriptor{{Entries: []*common.RateLimitDescriptor_Entry{{Key: "a", Value: "b"}}}},
	})
	if err != nil || len(reply.Statuses) != 1 || reply.Statuses[0].LimitRemaining != 6 {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestChartFormsACluster(t *testing.T) {
	r := render(t, append([]string{"--set-literal", "rules.file=rules: [{service: login, limits: [7000/1h]}]",
		"--set-literal", "gateway.routes=routes: [{path: /login, service: login}]"}, withGateway...)...)
	s := newSite(t, "10.80.1.")
	pods := s.startNodes(r)
	pods[0].waitForZones("a,b,c")
	s.waitForCharge(s.startGateway(r)+"/login", func(user string) (harness.Decision, error) {
		return pods[1].call(r.files["ringlimit"]["password"], "RATELIMIT.PEEK", user, "login")
	}, 7000)
}

func TestPodWithoutAZoneRefusesToStart(t *testing.T) {
	p := &pod{container: newSite(t, "10.80.2.").container("10.80.2.2"), name: "ringlimit-0"}
	r := render(t)
	p.start(r, r.nodes.Spec.Template.Spec)
	if p.Wait() == nil || !strings.Contains(p.Log(), "topology.kubernetes.io/zone") {
		t.Errorf("it wrote: %s", p.Log())
	}
}

func TestRotatingEverySecretKeepsCounts(t *testing.T) {
	s, steady := newSite(t, "10.80.3."), render(t)
	rotating := render(t, "--set", "auth.rotating={password,admin-password,cluster-secret}")
	old, pods := steady.files["ringlimit"], s.startNodes(steady)
	added, swapped, removed := map[string]string{}, map[string]string{}, map[string]string{}
	for key, value := range old {
		added[key], added[key+"-other"] = value, "new-"+key+"-value"
		swapped[key], swapped[key+"-other"] = added[key+"-other"], value
		removed[key] = swapped[key]
	}

	hits := int64(0)
	roll := func(r release, secrets map[string]string, password string) {
		r.files["ringlimit"] = secrets
		for _, p := range slices.Backward(pods) {
			harness.Check(t, p.Stop())
			p.start(r, r.nodes.Spec.Template.Spec)
			p.waitForProbes()
			hits++
			for user := range 10 {
				if d, err := p.call(password, "RATELIMIT", user, "search", "LIMIT", 100, "1h"); err != nil || d.Used() != hits {
					t.Fatalf("after restart %d, user %d has %+v, %v", hits, user, d, err)
				}
			}
		}
	}
	pods[0].waitForZones("a,b,c")
	roll(rotating, added, old["password"])
	roll(rotating, swapped, old["password"])
	roll(steady, removed, removed["password"])
	pods[0].waitForZones("a,b,c")
	if _, err := pods[0].call(old["password"], "RATELIMIT", "alice", "search"); err == nil {
		t.Error("the old password still works")
	}
}

func TestChartServesTLSUnderTheNamesThatItAsksFor(t *testing.T) {
	r := render(t, append([]string{"--set", "tls.existingSecret=tls"}, withGateway...)...)
	s := newSite(t, "10.80.4.")
	harness.Shell(t, nil, "cd %q && %s req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key -out cert "+
		"-addext 'subjectAltName=DNS:ringlimit.limits.svc,DNS:*.ringlimit-headless.limits.svc'", s.dir, harness.Need(t, "openssl"))
	r.files["tls"] = map[string]string{"tls.crt": read(t, s.dir+"/cert"), "ca.crt": read(t, s.dir+"/cert"), "tls.key": read(t, s.dir+"/key")}
	pods := s.startNodes(r)
	connect := []string{"--addr", "ringlimit.limits.svc:6379", "--cacert", "/etc/ringlimit/tls/ca.crt"}
	pods[0].waitForZones("a,b,c", connect...)

	url, allowedSome := s.startGateway(r), regexp.MustCompile(`"allowed":[1-9]`)
	harness.Check(t, harness.Eventually(func() error {
		_ = get(url) // the store's count tells whether the gateway reached it
		if status := pods[0].exec(append([]string{"ringlimit", "status", "--json"}, connect...)...); !allowedSome.MatchString(status) {
			return fmt.Errorf("no node has allowed a call: %s", status)
		}
		return nil
	}))
}
