package deploy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A kubelet runs the pods that the scheduler has placed, on whichever machine, and reports on them.
type kubelet struct {
	*controlPlane
	secrets release
	pods    map[string]*runningPod
	// hold keeps the pod of this name from being started, as a slow pull of its image would.
	hold string
}

type runningPod struct {
	pod
	uid             types.UID
	ready, stopping bool
}

func (k *controlPlane) secret() map[string]string {
	var secret core.Secret
	k.get(&secret, "secret", "ringlimit")
	values := map[string]string{}
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	return values
}

// runUntil looks after the pods until they are as wanted.
func (k *kubelet) runUntil(want string, done func(pods []core.Pod) bool) {
	k.t.Helper()
	harness.Check(k.t, harness.Eventually(func() error {
		var list core.PodList
		k.get(&list, "pods")
		if done(list.Items) {
			return nil
		}
		for _, object := range list.Items {
			k.sync(object)
		}
		return fmt.Errorf("want %s, have:\n%s", want, describe(list.Items))
	}))
}

func describe(pods []core.Pod) (text string) {
	for _, p := range pods {
		text += fmt.Sprintf("%s on %q: %v\n", p.Name, p.Spec.NodeName, p.Status.Conditions)
	}
	return text
}

func (k *kubelet) sync(object core.Pod) {
	p := k.pods[object.Name]
	started := p != nil && p.uid == object.UID
	switch deleted := object.DeletionTimestamp != nil; {
	case deleted && (!started || p.Exited()):
		k.kubectl("", "delete", "pod", object.Name, "--force", "--wait=false", "--ignore-not-found")
	case deleted && !p.stopping:
		harness.Check(k.t, p.Signal(syscall.SIGTERM))
		p.stopping = true
	case deleted, object.Spec.NodeName == "", object.Name == k.hold:
	case !started:
		k.start(object)
	case p.Exited():
		k.t.Fatalf("%s has exited:\n%s", p.name, p.Log())
	case !p.ready && get("http://"+p.ip+":9379/readyz") == nil:
		p.ready = true
		k.report(p)
	}
}

func (k *kubelet) start(object core.Pod) {
	p := k.pods[object.Name]
	if p == nil {
		p = &runningPod{pod: pod{container: k.container(fmt.Sprint(k.subnet, 10+len(k.pods))), name: object.Name}}
		k.pods[p.name] = p
		k.resolve(p.ip, object.Spec.Subdomain+"."+namespace+".svc")
	}
	p.uid, p.ready, p.stopping, p.zone = object.UID, false, false, object.Labels["topology.kubernetes.io/zone"]
	spec := object.Spec
	if *spec.AutomountServiceAccountToken {
		const dir = "/var/run/secrets/kubernetes.io/serviceaccount/"
		p.write(dir+"token", strings.TrimSpace(k.kubectl("", "create", "token", spec.ServiceAccountName)))
		p.write(dir+"namespace", namespace)
		p.write(dir+"ca.crt", read(k.t, k.authorityFile()))
	}
	spec.Volumes = nil // the container keeps its /data, and the token is in place
	spec.Containers[0].Env = append(spec.Containers[0].Env,
		core.EnvVar{Name: "KUBERNETES_SERVICE_HOST", Value: k.subnet + "1"}, core.EnvVar{Name: "KUBERNETES_SERVICE_PORT", Value: "6443"})
	p.start(k.secrets, spec)
	k.report(p)
}

func (k *kubelet) report(p *runningPod) {
	// The pod became ready long ago, so the controller goes on to the next at once, as some versions do by themselves.
	status := fmt.Sprintf(`{"status": {"phase": "Running", "podIP": %[1]q, "podIPs": [{"ip": %[1]q}],
		"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`,
		p.ip, map[bool]string{true: "True", false: "False"}[p.ready])
	k.kubectl("", "patch", "pod", p.name, "--subresource", "status", "--patch", status)
}

func count(pods []core.Pod, matches func(core.Pod) bool) (n int) {
	for _, p := range pods {
		if matches(p) {
			n++
		}
	}
	return n
}

func hasCondition(p core.Pod, kind core.PodConditionType, status core.ConditionStatus, message string) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c core.PodCondition) bool {
		return c.Type == kind && c.Status == status && strings.Contains(c.Message, message)
	})
}

// readyIn is true of pods once so many are ready, and have this annotation "release".
func readyIn(release string, want int) func([]core.Pod) bool {
	return func(pods []core.Pod) bool {
		return want == count(pods, func(p core.Pod) bool {
			return p.Annotations["release"] == release && p.DeletionTimestamp == nil && hasCondition(p, core.PodReady, core.ConditionTrue, "")
		})
	}
}

// hit gives some users one more hit each, and wants that many in all.
func (k *kubelet) hit(at string, want int64) {
	k.t.Helper()
	for user := range 30 {
		d, err := k.pods[at].call(k.secrets.files["ringlimit"]["password"], "RATELIMIT", user, "search", "LIMIT", 100, "1h")
		if err != nil || d.Used() != want {
			k.t.Fatalf("user %d has %+v, %v; want %d hits", user, d, err, want)
		}
	}
}

func TestChartOnKubernetes(t *testing.T) {
	plane := newSite(t, "10.80.7.").startControlPlane()
	t.Log(plane.kubectl("", "version"))
	plane.addNode("a1", "a", "")
	plane.addNode("a2", "a", "")
	plane.addNode("c1", "c", "{key: dedicated, effect: NoSchedule}")
	plane.install("--set", "node.podAnnotations.release=first")
	k := &kubelet{controlPlane: plane, pods: map[string]*runningPod{}}
	k.secrets.files = map[string]map[string]string{"ringlimit": k.secret()}

	k.runUntil("two pods that say why they wait for a second zone", func(pods []core.Pod) bool {
		return count(pods, func(p core.Pod) bool { return p.Spec.NodeName != "" }) == 1 && count(pods, func(p core.Pod) bool {
			return hasCondition(p, core.PodScheduled, core.ConditionFalse, "topology spread")
		}) == 2
	})
	k.addNode("b1", "b", "")
	k.runUntil("three pods, though the third zone is tainted", readyIn("first", 3))
	k.pods["ringlimit-0"].waitForZones(k.zones())
	k.hit("ringlimit-0", 1)

	k.install("--set", "node.podAnnotations.release=second")
	k.runUntil("a rollout without a pause", readyIn("second", 3))
	k.hit("ringlimit-1", 2)
	if !maps.Equal(k.secret(), k.secrets.files["ringlimit"]) {
		t.Error("the upgrade changed the secrets")
	}

	k.hold = "ringlimit-2"
	k.kubectl("", "delete", "pod", "ringlimit-2", "--wait=false")
	k.runUntil("one pod that is not ready", func([]core.Pod) bool { return k.pods["ringlimit-2"].Exited() })
	k.kubectl("", "delete", "pod", "ringlimit-1", "--wait=false")
	k.runUntil("another to stop meanwhile", func([]core.Pod) bool { return k.pods["ringlimit-1"].Exited() })
	k.hit("ringlimit-0", 3)
	k.hold = ""
	k.runUntil("both to return", readyIn("second", 3))
	k.hit("ringlimit-2", 4)

	// The changelog's step past a change of the peer protocol.
	k.install("--set", "node.podAnnotations.release=third")
	k.kubectl("", "delete", "pod", "--wait=false", "-l", "app.kubernetes.io/instance=ringlimit,app.kubernetes.io/component=node")
	k.runUntil("all to return in the new release", readyIn("third", 3))
	k.pods["ringlimit-0"].waitForZones(k.zones())
	k.hit("ringlimit-0", 5)
}

// zones lists those of the machines that the pods are on, whose names start with them.
func (k *kubelet) zones() string {
	var list core.PodList
	k.get(&list, "pods")
	var zones []string
	for _, p := range list.Items {
		zones = append(zones, p.Spec.NodeName[:1])
	}
	slices.Sort(zones)
	return strings.Join(zones, ",")
}
