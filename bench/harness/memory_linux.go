package harness

import (
	"errors"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// RSS returns the resident memory of the running process in bytes.
func (p *Process) RSS() (int64, error) {
	status, err := p.status()
	return int64(status.VmRSS), err
}

// PeakRSS returns the most bytes that the running process has had resident.
func (p *Process) PeakRSS() (int64, error) {
	status, err := p.status()
	return int64(status.VmHWM), err
}

// CapGrowth has the kernel refuse the process more than so many bytes beyond those it has mapped now.
// A Go program that reaches the cap crashes.
func (p *Process) CapGrowth(bytes int64) error {
	status, err := p.status()
	if err != nil {
		return err
	}
	limit := status.VmData + uint64(bytes)
	return unix.Prlimit(p.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil)
}

func (p *Process) status() (procfs.ProcStatus, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	status, err := proc.NewStatus()
	if err == nil && status.VmSize == 0 {
		err = errors.New("the process has ended")
	}
	return status, err
}
