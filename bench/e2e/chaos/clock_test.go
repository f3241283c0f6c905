package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringlimit/ringlimit/bench/harness"
)

func TestClocksDiffer(t *testing.T) {
	onlyInLongForm(t)
	c := harness.ClusterFor(t, 0, harness.Options{Program: buildWithSkewedClock(t), Args: []string{"--log-format", "json"}})
	for _, skew := range []time.Duration{0, 3 * time.Hour, -3 * time.Hour} {
		n, err := c.Add()
		harness.Check(t, err)
		n.Env = []string{fmt.Sprint("CHAOS_SKEW_SECONDS=", int64(skew/time.Second))}
		harness.Check(t, n.Start())
		wantSkew(t, n, skew)
	}
	harness.Check(t, c.WaitSettled())

	s := under(t, c)
	s.roll(unchanged)
	s.settle()
	s.crash(s.Nodes[1])
	s.verify(crashStall)
}

// The hits are in windows of an hour, so the node takes them all to have expired.
func TestOneNodeStartsWithItsClockTwoHoursAhead(t *testing.T) {
	onlyInLongForm(t)
	program := buildWithSkewedClock(t)
	for name, alone := range map[string]bool{"with the rest": false, "before the rest": true} {
		t.Run(name, func(t *testing.T) {
			args := []string{"--log-format", "json", "--join-wait", "2s"}
			s := under(t, harness.ClusterFor(t, 3, harness.Options{Program: program, Args: args}))
			s.pause()
			time.Sleep(calm)
			s.crash(s.Nodes...) // unlike a stop, this leaves every partition on two nodes
			wrong := s.Nodes[0]
			wrong.Env = []string{"CHAOS_SKEW_SECONDS=7200"}
			if s.launch(wrong); alone {
				s.await(wrong)
			}
			s.start(s.Nodes[1:]...)
			s.await(wrong)
			wantSkew(t, wrong, 2*time.Hour)
			s.check(s.WaitSettled())
			s.resume()
			s.verify(forever)
		})
	}
}

func wantSkew(t *testing.T, n *harness.Node, want time.Duration) {
	t.Helper()
	var firstLine struct{ Time time.Time }
	harness.Check(t, json.NewDecoder(strings.NewReader(n.Log())).Decode(&firstLine))
	if got := time.Until(firstLine.Time); (got - want).Abs() > time.Minute {
		t.Fatalf("the node's clock is off by %v, want %v", got, want)
	}
}

// Linux has one wall clock for all namespaces, and Go reads it without libc. So the skew goes
// into the time package of a build made for this test.
const (
	clockRead = "sec, nsec, mono := runtimeNow()\n"
	skewCode  = `
var skewSeconds = func() int64 {
	text, _ := syscall.Getenv("CHAOS_SKEW_SECONDS")
	seconds, _ := atoi(text)
	return int64(seconds)
}()
`
)

func buildWithSkewedClock(t *testing.T) string {
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	harness.Check(t, err)
	original := filepath.Join(strings.TrimSpace(string(goRoot)), "src", "time", "time.go")
	source, err := os.ReadFile(original)
	harness.Check(t, err)
	skewed := strings.NewReplacer(clockRead, clockRead+"sec += skewSeconds\n", "\nimport (\n", "\nimport (\n\"syscall\"\n").
		Replace(string(source)) + skewCode

	dir := t.TempDir()
	patched, overlay, program := filepath.Join(dir, "time.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "ringlimit")
	harness.Check(t, os.WriteFile(patched, []byte(skewed), 0o600))
	harness.Check(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, original, patched), 0o600))
	root, err := harness.Root()
	harness.Check(t, err)
	if out, err := exec.Command("go", "build", "-C", root, "-overlay", overlay, "-o", program, "./cmd/ringlimit").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}
