package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// BinDirVariable names the environment variable that points at programs built beforehand.
const BinDirVariable = "BENCH_BIN_DIR"

const productModule = "github.com/ringlimit/ringlimit"

// Root returns the directory of the product's module. The working directory must be inside the clone.
func Root() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding the source of %s: %w", productModule, err)
	}
	return strings.TrimSuffix(strings.TrimSpace(string(out)), "/bench"), nil
}

var built = struct {
	sync.Mutex // guards paths
	paths      map[string]string
}{paths: map[string]string{}}

// Binary returns the path of "ringlimit" or "ringlimit-gateway". Unless BinDirVariable is set,
// the first call builds it into bin/test.
func Binary(name string) (string, error) {
	if dir := os.Getenv(BinDirVariable); dir != "" {
		return filepath.Abs(filepath.Join(dir, name))
	}
	built.Lock()
	defer built.Unlock()
	if built.paths[name] == "" {
		path, err := build(name)
		if err != nil {
			return "", err
		}
		built.paths[name] = path
	}
	return built.paths[name], nil
}

func build(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "test")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Test packages run side by side. The first one builds, and the rest find the file up to date.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	cmd := exec.Command("go", "build", "-o", path, "./cmd/"+name)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
	}
	return path, nil
}
