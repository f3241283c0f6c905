package deploy

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// kubernetesVariable names a folder with the programs of another Kubernetes version than the one on PATH.
const kubernetesVariable = "KUBERNETES_BIN_DIR"

const namespace = "limits"

// A controlPlane is the real etcd, API server, scheduler and controllers, on a site's own address.
type controlPlane struct {
	*site
	kubeconfig string
}

func kubernetesProgram(t *testing.T, name string) string {
	return harness.Need(t, filepath.Join(os.Getenv(kubernetesVariable), name))
}

func (s *site) startControlPlane() *controlPlane {
	t, dir, host := s.t, s.dir, s.subnet+"1"
	k := &controlPlane{s, dir + "/kubeconfig"}
	start := func(program, flags string, values ...any) *harness.Process {
		args := strings.Fields(fmt.Sprintf(flags, values...))
		return harness.ProcessFor(t, harness.Command{Args: append([]string{kubernetesProgram(t, program)}, args...)})
	}
	harness.Shell(t, nil, "cd %q && echo admin,admin,admin,system:masters > tokens && "+
		"%s ecparam -name prime256v1 -genkey -noout -out accounts.key", dir, harness.Need(t, "openssl"))
	harness.Check(t, os.WriteFile(k.kubeconfig, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c,
  clusters: [{name: c, cluster: {server: "https://%s:6443", certificate-authority: %q}}],
  users: [{name: c, user: {token: admin}}], contexts: [{name: c, context: {cluster: c, user: c, namespace: %s}}]}`,
		host, k.authorityFile(), namespace), 0o600))

	start("etcd", "--data-dir %s/etcd --unsafe-no-fsync --log-level error --listen-client-urls http://%[2]s:2379 "+
		"--advertise-client-urls http://%[2]s:2379 --listen-peer-urls http://%[2]s:2380", dir, host)
	api := start("kube-apiserver", "--etcd-servers http://%[2]s:2379 --bind-address %[2]s --advertise-address %[2]s "+
		"--cert-dir %[1]s --token-auth-file %[1]s/tokens --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/24 "+
		"--service-account-issuer test --service-account-key-file %[1]s/accounts.key "+
		"--service-account-signing-key-file %[1]s/accounts.key --disable-admission-plugins TaintNodesByCondition", dir, host)
	harness.Check(t, api.WaitAccepting(host+":6443"))
	harness.Check(t, api.WaitFor(func() error {
		_, err := k.try("", "get", "--raw", "/readyz")
		return err
	}))
	const common = "--kubeconfig %s --leader-elect=false --secure-port 0"
	start("kube-scheduler", common, k.kubeconfig)
	start("kube-controller-manager", common+" --controllers statefulset,endpointslice,serviceaccount,persistentvolume-binder", k.kubeconfig)
	k.kubectl("", "create", "namespace", namespace)
	return k
}

func (k *controlPlane) authorityFile() string { return k.dir + "/apiserver.crt" }

func (k *controlPlane) try(input string, args ...string) (string, error) {
	cmd := exec.Command(kubernetesProgram(k.t, "kubectl"), args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"HOME=" + k.dir, "KUBECONFIG=" + k.kubeconfig}, strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = errors.Join(err, fmt.Errorf("kubectl %s: %s", strings.Join(args, " "), &stderr))
	}
	return string(out), err
}

func (k *controlPlane) kubectl(input string, args ...string) string {
	k.t.Helper()
	out, err := k.try(input, args...)
	harness.Check(k.t, err)
	return out
}

func (k *controlPlane) get(into any, what ...string) {
	k.t.Helper()
	harness.Check(k.t, json.Unmarshal([]byte(k.kubectl("", append([]string{"get", "-o", "json"}, what...)...)), into))
}

// addNode makes up a machine, and a volume that any pod may claim.
func (k *controlPlane) addNode(name, zone, taint string) {
	k.kubectl(fmt.Sprintf(`apiVersion: v1
kind: Node
metadata: {name: %[1]s, labels: {kubernetes.io/hostname: %[1]s, topology.kubernetes.io/zone: %[2]s}}
spec: {taints: [%[3]s]}
status: {allocatable: {cpu: "8", memory: 16Gi, pods: "10"}, capacity: {cpu: "8", memory: 16Gi, pods: "10"}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /unused}}
`, name, zone, taint), "create", "-f", "-")
}

// install installs the chart, or upgrades it.
func (k *controlPlane) install(args ...string) {
	k.t.Helper()
	_, err := helm(k.t, append([]string{
		"upgrade", "--install", "ringlimit", chartDir, "--kubeconfig", k.kubeconfig, "--namespace", namespace,
	}, args...)...)
	harness.Check(k.t, err)
}
