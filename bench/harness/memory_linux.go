package harness

import (
	"fmt"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"
)

// PeakRSS returns the most bytes that the running process has had resident.
func (p *Process) PeakRSS() (int64, error) { return p.statusBytes("VmHWM") }

// CapGrowth has the kernel refuse the process more than so many bytes beyond those it has mapped now.
// A Go program that reaches the cap crashes.
func (p *Process) CapGrowth(bytes int64) error {
	mapped, err := p.statusBytes("VmData")
	if err != nil {
		return err
	}
	limit := uint64(mapped + bytes)
	return unix.Prlimit(p.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil)
}

func (p *Process) statusBytes(field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("the process has no %s, so it has ended (%v)", field, err) //nolint:errorlint // err may be nil
	}
	kib, err := strconv.ParseInt(string(match[1]), 10, 64)
	return kib << 10, err
}
