package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ringlimit/ringlimit/bench/harness"
)

// A builder is buildah with a store of its own, and no need of a kernel's help beyond chroot.
type builder struct {
	t   *testing.T
	dir string
}

func (b builder) run(format string, values ...any) string {
	b.t.Helper()
	return strings.TrimSpace(harness.Shell(b.t, nil, "TMPDIR=%[1]q %[2]s --root %[1]q/root --runroot %[1]q/run --storage-driver vfs %[3]s",
		b.dir, harness.Need(b.t, "buildah"), fmt.Sprintf(format, values...)))
}

// standInForGo makes an image under the name of the Dockerfile's Go image, which is not pulled. It has little but
// certificates; the returned flags lend it this machine's programs, modules and build cache.
func (b builder) standInForGo() (flags string) {
	paths := strings.Fields(harness.Shell(b.t, nil, "go env GOROOT GOMODCACHE GOCACHE"))
	_, after, _ := strings.Cut(read(b.t, deployDir+"Dockerfile"), "$BUILDPLATFORM ")
	name, _, _ := strings.Cut(after, " ")
	container := b.run("from scratch")
	harness.Shell(b.t, nil, "cd %q && mkdir -p usr tmp && ln -s usr/bin usr/lib usr/lib64 . && "+
		"install -D /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/ca-certificates.crt", b.run("mount %s", container))
	b.run("config --env PATH=/goroot/bin:/usr/bin --env HOME=/root --env GOROOT=/goroot --env GOMODCACHE=/modules "+
		"--env GOCACHE=/cache --env GOPROXY=off --env GOFLAGS=-pgo=off %s", container)
	b.run("commit -q %s docker.io/library/%s", container, name)
	return fmt.Sprintf("-v /usr:/usr:ro -v %q:/goroot:ro -v %q:/modules -v %q:/cache", paths[0], paths[1], paths[2])
}

// TestDockerfileBuilds runs the image with the user, variables and entry point that the build gave it.
func TestDockerfileBuilds(t *testing.T) {
	if exec.Command("env", "GOPROXY=off", "go", "-C", deployDir+"..", "mod", "download").Run() != nil {
		harness.Missing(t, "the modules that `go mod download` fetches")
	}
	s := newSite(t, "10.80.8.")
	b := builder{t, t.TempDir()}
	b.run("build -q --isolation chroot --pull-never --build-arg VERSION=tested %s -f %[2]sDockerfile "+
		"--ignorefile %[2]sDockerfile.dockerignore -t ringlimit %[2]s..", b.standInForGo(), deployDir)
	var image struct {
		OCIv1 struct {
			Config struct {
				User            string
				Env, Entrypoint []string
			}
		}
	}
	harness.Check(t, json.Unmarshal([]byte(b.run("inspect --type image ringlimit")), &image))
	config := image.OCIv1.Config
	s.user, _, _ = strings.Cut(config.User, ":")
	s.environment, s.entrypoint = config.Env, config.Entrypoint
	harness.Check(t, os.RemoveAll(s.dir+"/image"))
	harness.Shell(t, nil, "cp -a %q %q", b.run("mount %s", b.run("from --pull-never ringlimit")), s.dir+"/image")

	c := s.container("10.80.8.2")
	wantPasswordAndVolume(t, c)
	for _, program := range programs {
		if version := c.exec(program, "--version"); !strings.Contains(version, "tested") {
			t.Errorf("%s has the version %q", program, version)
		}
	}
}
