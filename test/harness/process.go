package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Process is a running or finished child. On Linux it cannot outlive this process.
type Process struct {
	cmd            *exec.Cmd
	done           chan struct{}
	stdout, stderr output
}

// StartProcess starts cmd and captures whichever of its outputs is not already directed.
func StartProcess(cmd *exec.Cmd) (*Process, error) { return startProcess(cmd, syscall.SIGKILL) }

func startProcess(cmd *exec.Cmd, onParentDeath syscall.Signal) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}

	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}

	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}

	dieWithParent(cmd.SysProcAttr, onParentDeath)
	cmd.WaitDelay = 5 * time.Second
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so that thread must outlast the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)

		err := cmd.Start()
		started <- err

		if err == nil {
			_ = cmd.Wait() // ProcessState holds the outcome
		}
	}()

	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}

	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signal sends sig, unless the process has exited.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() { p.end(syscall.SIGKILL) }

// Close is Kill.
func (p *Process) Close() { p.Kill() }

// Stop sends SIGTERM and returns what Wait does.
func (p *Process) Stop() int { return p.end(syscall.SIGTERM) }

func (p *Process) end(sig os.Signal) int {
	p.Signal(sig)
	p.Signal(syscall.SIGCONT)

	return p.Wait()
}

// Wait returns the exit status, or -1 if a signal ended the process. It kills one that outlasts Patience.
func (p *Process) Wait() int {
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.Signal(syscall.SIGKILL)
		<-p.done
	}

	return p.cmd.ProcessState.ExitCode()
}

// State waits for the exit, however long, and returns its details, such as the CPU time used.
func (p *Process) State() *os.ProcessState {
	<-p.done
	return p.cmd.ProcessState
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Logs returns the standard error so far.
func (p *Process) Logs() string { return p.stderr.String() }

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()

	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()

	return o.text.String()
}

// tail keeps the end of a log, where the cause of a failure is.
func tail(text string) string { return text[max(0, len(text)-6000):] }
