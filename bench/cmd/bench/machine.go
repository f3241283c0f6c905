//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/ringlimit/ringlimit/bench/cmd/bench/trial"
)

// pinLoad confines this process to the given cores.
func pinLoad(cpus string) error {
	if cpus == "" {
		return nil
	}
	// With one scheduler slot, the load would queue behind the goroutines that watch the servers.
	runtime.GOMAXPROCS(2)
	if out, err := exec.Command("taskset", "-a", "-c", "-p", cpus, strconv.Itoa(os.Getpid())).CombinedOutput(); err != nil {
		return fmt.Errorf("--load-cpus %s: %w\n%s", cpus, err, out)
	}
	return nil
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
