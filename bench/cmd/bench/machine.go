//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
	"github.com/ringlimit/ringlimit/bench/harness"
)

// prepare makes the binary ready, and only then confines this process to the load's cores.
func prepare(f flags) (undo func(), err error) {
	undo = func() {}
	if f.Ringlimit == "" {
		_, err = harness.Binary(trial.Ringlimit)
	} else {
		undo, err = useBinary(f.Ringlimit)
	}
	if err != nil || f.LoadCPUs == "" {
		return undo, err
	}
	// With one scheduler slot, the load would queue behind the goroutines that watch the servers.
	runtime.GOMAXPROCS(2)
	if out, err := exec.Command("taskset", "-a", "-c", "-p", f.LoadCPUs, strconv.Itoa(os.Getpid())).CombinedOutput(); err != nil {
		return undo, fmt.Errorf("--load-cpus %s: %w\n%s", f.LoadCPUs, err, out)
	}
	return undo, nil
}

// useBinary gives the file the name and the place where the harness looks for it.
func useBinary(path string) (undo func(), err error) {
	dir, err := os.MkdirTemp("", "ringlimit-bench-")
	undo = func() { _ = os.RemoveAll(dir) }
	if err == nil {
		err = os.Symlink(path, filepath.Join(dir, trial.Ringlimit))
	}
	if err != nil {
		return undo, err
	}
	return undo, os.Setenv(harness.BinDirVariable, dir)
}

var peerVersion = regexp.MustCompile(`v=(\S+)`)

// describe says what the figures were measured on.
func describe(f flags) string {
	facts := []string{fmt.Sprintf("%d cores", runtime.NumCPU())}
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 {
			facts[0] += " of " + cpus[0].ModelName
		}
	}
	facts = append(facts, runtime.Version())
	for _, program := range []string{trial.Redis, trial.Valkey} {
		out, _ := exec.Command(program, "--version").Output() // a missing peer is named beside its rows
		if match := peerVersion.FindSubmatch(out); match != nil {
			facts = append(facts, program+" "+string(match[1]))
		}
	}
	text := fmt.Sprintf("%s. Servers on cores %q, load on %q.", strings.Join(facts, ", "), f.ServerCPUs, f.LoadCPUs)
	if f.Scale < 1 {
		text += fmt.Sprintf(" **Scaled by %g: the rows are smaller than their names and targets say.**", f.Scale)
	}
	return text
}
