package harness

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A group of its own keeps Ctrl-C from the child, so that the parent chooses how it stops.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// awaitStop waits until every thread has stopped. On a busy machine some run on well after the signal.
func (p *Process) awaitStop() error {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, p.PID(), &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
}

// CPUTime returns the user and system time that all threads of the running process have used.
func (p *Process) CPUTime() (time.Duration, error) {
	// This is clock_getcpuclockid(3), which counts nanoseconds where /proc counts 10 ms ticks.
	const schedulerClock = 2
	var ts unix.Timespec
	err := unix.ClockGettime(int32(^p.PID()<<3|schedulerClock), &ts)
	return time.Duration(ts.Nano()), err
}

// sleepUntil is finer than time.Sleep, which takes a whole millisecond in an idle process.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(left.Nanoseconds())), nil) // a signal cuts it short
	}
}
