//go:build !linux

package harness

import (
	"errors"
	"syscall"
	"time"
)

// The child shares its parent's group, so that Ctrl-C ends both.
func childAttributes() *syscall.SysProcAttr { return nil }

// awaitStop cannot tell here when the last thread has stopped.
func (p *Process) awaitStop() error { return nil }

// CPUTime needs Linux.
func (p *Process) CPUTime() (time.Duration, error) { return 0, errors.ErrUnsupported }

// RSS needs Linux.
func (p *Process) RSS() (int64, error) { return 0, errors.ErrUnsupported }

func sleepUntil(due time.Time) { time.Sleep(time.Until(due)) }
