package deploy

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	autoscaling "k8s.io/api/autoscaling/v2"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/ringlimit/ringlimit/bench/harness"
)

const chartDir = deployDir + "helm/ringlimit"

var withGateway = []string{"--set", "gateway.enabled=true,gateway.upstreams={http://app},gateway.trustedProxies={none}"}

// helm knows of no Kubernetes cluster, unless the arguments name one.
func helm(t *testing.T, args ...string) (string, error) {
	cmd := exec.Command(harness.Need(t, "helm"), append(args, "--set", "image.repository=ringlimit,image.tag=test")...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return string(out), err
}

// A release is what the chart renders.
type release struct {
	nodes    apps.StatefulSet
	gateways apps.Deployment
	services map[string]core.Service
	files    map[string]map[string]string // of Secrets and ConfigMaps, by name and key
}

// render decodes each object into the type of Kubernetes' own API, refusing unknown fields.
func render(t *testing.T, args ...string) release {
	t.Helper()
	out, err := helm(t, append([]string{"template", "ringlimit", chartDir, "--namespace", "limits"}, args...)...)
	harness.Check(t, err)
	r := release{services: map[string]core.Service{}, files: map[string]map[string]string{}}
	for document := range strings.SplitSeq(out, "\n---\n") {
		var object meta.PartialObjectMetadata
		harness.Check(t, yaml.Unmarshal([]byte(document), &object))
		switch object.Kind {
		case "StatefulSet":
			r.nodes = decode[apps.StatefulSet](t, document)
		case "Deployment":
			r.gateways = decode[apps.Deployment](t, document)
		case "Service":
			r.services[object.Name] = decode[core.Service](t, document)
		case "ConfigMap":
			r.files[object.Name] = decode[core.ConfigMap](t, document).Data
		case "Secret":
			r.files[object.Name] = map[string]string{}
			for key, value := range decode[core.Secret](t, document).Data {
				r.files[object.Name][key] = string(value)
			}
		case "PodDisruptionBudget":
			decode[policy.PodDisruptionBudget](t, document)
		case "HorizontalPodAutoscaler":
			decode[autoscaling.HorizontalPodAutoscaler](t, document)
		case "ServiceAccount":
			decode[core.ServiceAccount](t, document)
		case "Role":
			decode[rbac.Role](t, document)
		case "RoleBinding":
			decode[rbac.RoleBinding](t, document)
		case "PodMonitor": // not a type of Kubernetes itself
		default:
			t.Fatalf("unexpected object:\n%s", document)
		}
	}
	return r
}

func decode[T any](t *testing.T, document string) (object T) {
	t.Helper()
	harness.Check(t, yaml.UnmarshalStrict([]byte(document), &object))
	return object
}

func TestChartLintsWithEveryOption(t *testing.T) {
	everything := append([]string{"--set", "podMonitor.enabled=true,tls.existingSecret=tls,rules.postgresSecret=db," +
		"auth.existingSecret=own,auth.rotating={password},gateway.serviceType=LoadBalancer,gateway.autoscaling.enabled=false," +
		"node.storage.className=fast,node.extraArgs={--pprof},node.extraEnv[0].name=A,node.extraEnv[0].value=b",
		"--set-string", "node.zone=1"}, withGateway...)
	for _, values := range [][]string{nil, withGateway, everything} {
		_, err := helm(t, append([]string{"lint", "--strict", chartDir}, values...)...)
		harness.Check(t, err)
		render(t, values...)
	}
}

func TestChartNamesWhatIsWrongWithValues(t *testing.T) {
	for values, cause := range map[string]string{
		"gateway.enabled=true":                                                                                     "gateway.upstreams",
		"gateway.enabled=true,gateway.upstreams={http://app}":                                                      "gateway.trustedProxies",
		"rules.file=x,rules.postgresSecret=db":                                                                     "not both",
		"gateway.enabled=true,gateway.envoy.enabled=true,gateway.trustedProxies={none}":                            "the proxies that ask",
		"gateway.enabled=true,gateway.upstreams={http://app},gateway.envoy.shadow=true":                            "need gateway.envoy.enabled",
		"gateway.enabled=true,gateway.upstreams={http://app},gateway.envoy.enabled=true,gateway.envoy.tlsSecret=a": "own proxy TLS",
		"node.cuont=5":           "cuont",
		"auth.rotating={secret}": "cluster-secret",
	} {
		if out, err := helm(t, "template", chartDir, "--set", values); err == nil || !strings.Contains(out, cause) {
			t.Errorf("%s: want an error that names %s, got %v", values, cause, err)
		}
	}
}

func TestChartKeepsTheProxiesPortsInsideTheCluster(t *testing.T) {
	r := render(t, append([]string{"--set", "gateway.serviceType=LoadBalancer,gateway.forwardAuth.enabled=true," +
		"gateway.envoy.enabled=true,gateway.envoy.existingConfigMap=own"}, withGateway[0], strings.Replace(withGateway[1], "none", "10.0.0.0/8", 1))...)
	public, inside := r.services["ringlimit-gateway"].Spec, r.services["ringlimit-check"].Spec
	if len(public.Ports) != 1 || len(inside.Ports) != 2 || inside.Type != "" {
		t.Errorf("got %+v and %+v", public, inside)
	}
}

func TestChartGivesEnvoysPortTLSAndShadow(t *testing.T) {
	r := render(t, "--set", "gateway.enabled=true,gateway.trustedProxies={127.0.0.6},gateway.envoy.enabled=true",
		"--set", "gateway.envoy.shadow=true,gateway.envoy.tlsSecret=own")
	pod := r.gateways.Spec.Template.Spec
	args, mount := pod.Containers[0].Args, pod.Containers[0].VolumeMounts[0]
	for _, want := range []string{"--envoy-shadow", "--tls-cert-file=" + mount.MountPath + "/tls.crt", "--tls-key-file=" + mount.MountPath + "/tls.key"} {
		if !slices.Contains(args, want) {
			t.Errorf("%q lacks %s", args, want)
		}
	}
	if volume := pod.Volumes[0]; volume.Name != mount.Name || volume.Secret.SecretName != "own" {
		t.Errorf("got %+v", volume)
	}
	if port := r.services["ringlimit-check"].Spec.Ports[0]; *port.AppProtocol != "tls" { // or a mesh would parse it as gRPC
		t.Errorf("got %+v", port)
	}
}

func TestChartGivesNodesAndGatewaysTheirCredentials(t *testing.T) {
	r := render(t, append([]string{"--set", "auth.usersSecret=names,gateway.credentialSecret=own"}, withGateway...)...)
	pod := r.nodes.Spec.Template.Spec
	mount, volume := pod.Containers[0].VolumeMounts[1], pod.Volumes[0]
	if !slices.Contains(pod.Containers[0].Args, "--users="+mount.MountPath+"/users.yaml") ||
		volume.Name != mount.Name || volume.Secret.SecretName != "names" {
		t.Errorf("got %+v", pod)
	}
	var got []string
	for _, v := range r.gateways.Spec.Template.Spec.Containers[0].Env {
		got = append(got, v.Name, v.ValueFrom.SecretKeyRef.Name, v.ValueFrom.SecretKeyRef.Key)
	}
	if strings.Join(got, " ") != "RINGLIMIT_GATEWAY_REDIS_PASSWORD own password RINGLIMIT_GATEWAY_REDIS_USERNAME own username" {
		t.Errorf("got %q", got)
	}
}

func TestChartLeavesTimeToDrainAndSave(t *testing.T) {
	pod := render(t, "--set", "node.drainSeconds=100,node.snapshotSeconds=200").nodes.Spec.Template.Spec
	node := pod.Containers[0]
	if !slices.Contains(node.Args, "--drain-timeout=100s") || *pod.TerminationGracePeriodSeconds <= node.Lifecycle.PreStop.Sleep.Seconds+300 {
		t.Errorf("a grace period of %d s for %q", *pod.TerminationGracePeriodSeconds, node.Args)
	}
}

func TestEachInstallHasItsOwnSecrets(t *testing.T) {
	if first, second := render(t), render(t); first.files["ringlimit"]["password"] == second.files["ringlimit"]["password"] {
		t.Error("two installs have one password")
	}
}
