// Package harness runs real ringlimit nodes, clusters and peer servers for tests and benchmarks.
//
// Start functions return errors and suit main programs. Their twins that end in For take a
// testing.TB: they fail the test, print the logs if it failed, and clean up after it.
// On Linux no child outlives the process that started it, however that process ends.
package harness

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait. It is long because a busy machine must not fail a test.
const Patience = 45 * time.Second

// Command says how to run a program.
type Command struct {
	Args []string // the program and its arguments
	Env  []string // added to this process's environment
	CPUs string   // a taskset list such as "0" or "2-3"; empty for any
}

// Process is a running or finished child.
type Process struct {
	cmd  *exec.Cmd
	log  lockedBuffer
	done chan struct{}
	err  error // how it ended; set before done closes
}

// Start runs a program in the background and captures its output.
func Start(c Command) (*Process, error) {
	args := c.Args
	if c.CPUs != "" {
		args = append([]string{"taskset", "-c", c.CPUs}, args...)
	}
	p := &Process{cmd: exec.Command(args[0], args[1:]...), done: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), c.Env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.log, &p.log
	p.cmd.SysProcAttr = childAttributes()
	p.cmd.WaitDelay = time.Second

	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// run holds its thread for the child's whole life: Linux kills the child when that thread ends.
func (p *Process) run(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.cmd.Start()
	started <- err
	if err == nil {
		p.err = p.cmd.Wait()
		close(p.done)
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns standard output and standard error so far.
func (p *Process) Log() string { return p.log.String() }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends a signal, which is no error if the process has ended.
func (p *Process) Signal(sig os.Signal) error {
	if err := p.cmd.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Freeze suspends the process: its sockets stay open and silent.
func (p *Process) Freeze() error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return p.awaitStop()
}

// Thaw resumes a frozen process.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

// Kill crashes the process and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.done
}

// Stop sends SIGTERM, then does as Wait.
func (p *Process) Stop() error {
	return errors.Join(p.Signal(syscall.SIGTERM), p.Wait())
}

// Wait returns nil once the process exits with status 0. It kills one that outlasts Patience.
func (p *Process) Wait() error {
	select {
	case <-p.done:
		return p.err
	case <-time.After(Patience):
		p.Kill()
		return fmt.Errorf("%s did not exit within %v", p.cmd.Path, Patience)
	}
}

// WaitFor polls check until it returns nil. It gives up when the process ends or Patience runs out.
func (p *Process) WaitFor(check func() error) error {
	if err := poll(check, p.done); err != nil {
		return fmt.Errorf("%w\n%s wrote:\n%s", err, p.cmd, p.Log())
	}
	return nil
}

// WaitLog waits until the output contains text.
func (p *Process) WaitLog(text string) error {
	return p.WaitFor(func() error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("no %q in the log", text)
		}
		return nil
	})
}

// WaitAccepting waits until a TCP address accepts connections.
func (p *Process) WaitAccepting(addr string) error {
	return p.WaitFor(func() error {
		conn, err := net.DialTimeout("tcp", addr, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Eventually polls check until it returns nil, or returns its last error after Patience.
func Eventually(check func() error) error { return poll(check, nil) }

func poll(check func() error, exited <-chan struct{}) error {
	deadline := time.Now().Add(Patience)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", Patience, err)
		}
		select {
		case <-exited:
			if check() == nil {
				return nil
			}
			return fmt.Errorf("the process exited: %w", err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

type lockedBuffer struct {
	mu  sync.Mutex // guards buf
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
