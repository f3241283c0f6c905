package packages

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestInstallFromAClone(t *testing.T) {
	root, err := harness.Root()
	harness.Check(t, err)
	dir := t.TempDir()
	t.Chdir(dir)
	harness.Shell(t, nil, "git clone -q %q clone && cd clone && git -c user.name=test -c user.email=test@example.com tag -a -m test v99.0.0", "file://"+root)

	t.Run("make build", func(t *testing.T) {
		harness.Shell(t, nil, "make -C clone build")
		checkPrograms(t, dir+"/clone/bin")
	})

	harness.Need(t, "goreleaser")
	config, err := os.ReadFile("clone/deploy/goreleaser.yaml")
	harness.Check(t, err)
	config = regexp.MustCompile(`targets: .*`).ReplaceAll(config, []byte("targets: [linux_"+runtime.GOARCH+"]"))
	harness.Check(t, os.WriteFile("host.yaml", config, 0o644))
	harness.Shell(t, nil, "make -C clone dist ARGS='--config ../host.yaml' && cd clone/dist && sha256sum -c checksums.txt")
	name := "ringlimit_99.0.0_linux_" + runtime.GOARCH

	t.Run("archive", func(t *testing.T) {
		harness.Shell(t, nil, "tar xf clone/dist/%s.tar.gz", name)
		checkPrograms(t, filepath.Join(dir, name))
	})
	t.Run("deb", func(t *testing.T) {
		harness.Shell(t, nil, "%s -x clone/dist/%s.deb deb", harness.Need(t, "dpkg-deb"), name)
		checkPrograms(t, dir+"/deb/usr/bin")
		if info, err := os.Stat("deb/etc/ringlimit/ringlimit.env"); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the file for secrets: %v, %v", info, err)
		}
		if info, err := os.Stat("deb/etc/ringlimit/users.yaml"); err != nil || info.Mode().Perm() != 0o640 {
			t.Errorf("the users file: %v, %v", info, err)
		}
		checkUnit(t, dir+"/deb")
	})
}

func checkPrograms(t *testing.T, bin string) {
	for _, program := range []string{"ringlimit", "ringlimit-gateway"} {
		if out := harness.Shell(t, nil, "%q --version", filepath.Join(bin, program)); !strings.HasSuffix(out, "99.0.0\n") {
			t.Errorf("%s has the version %q", program, out)
		}
	}
	client := harness.NodeFor(t, harness.Options{Program: bin + "/ringlimit"}).ClientFor(t)
	if d, err := harness.DecisionOf(client.Do(context.Background(), "RATELIMIT", "alice", "search")); err != nil || !d.Allowed || d.Remaining != 99 {
		t.Errorf("RATELIMIT: %+v, %v", d, err)
	}
}

// checkUnit wants silence, since systemd-analyze only warns of an unknown setting.
func checkUnit(t *testing.T, root string) {
	unit, err := os.ReadFile(root + "/lib/systemd/system/ringlimit.service")
	harness.Check(t, err)
	path := filepath.Join(t.TempDir(), "ringlimit.service")
	harness.Check(t, os.WriteFile(path, []byte(strings.Replace(string(unit), "ExecStart=", "ExecStart="+root, 1)), 0o644))
	if out, err := exec.Command(harness.Need(t, "systemd-analyze"), "verify", path).CombinedOutput(); err != nil || strings.Contains(string(out), "ringlimit") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
}
