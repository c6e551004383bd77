package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// Service is a server that can be stopped and started again on the same ports and data.
type Service struct {
	// Dir holds the server's configuration and data, until Close.
	Dir string

	name       string
	command    func() *exec.Cmd
	ready      func() error
	stopSignal syscall.Signal
	killSignal syscall.Signal
	strays     []string // files that the server makes outside Dir

	mu      sync.Mutex
	process *Process
}

func newService(name string) (*Service, error) {
	if err := refuseIfShort(); err != nil {
		return nil, err
	}

	dir, err := os.MkdirTemp("", "sinkd-"+name+"-")
	if err != nil {
		return nil, err
	}

	return &Service{Dir: dir, name: name, stopSignal: syscall.SIGTERM, killSignal: syscall.SIGKILL}, nil
}

// launch configures a new service and starts it, leaving nothing behind on failure.
func launch(name string, configure func(*Service) error) error {
	s, err := newService(name)
	if err != nil {
		return err
	}

	if err = configure(s); err == nil {
		err = s.Start()
	}

	if err != nil {
		s.Close()
	}

	return err
}

// Start starts the server unless it is running, and returns once it answers.
func (s *Service) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()

	if s.process != nil {
		select {
		case <-s.process.Done():
		default:
			return nil
		}
	}

	log, err := os.OpenFile(s.path("output.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := s.command()
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, log, log

	if s.process, err = startProcess(cmd, s.killSignal); err != nil {
		return err
	}

	if err := pollUntil(s.process.Done(), s.ready); err != nil {
		s.process.end(s.killSignal)
		return fmt.Errorf("%s did not start: %w\n%s", s.name, err, tail(s.Logs()))
	}

	return nil
}

// Stop asks the server to shut down and waits until it has.
func (s *Service) Stop() { s.end(s.stopSignal) }

// Kill ends the server as a crash would.
func (s *Service) Kill() { s.end(s.killSignal) }

// Freeze suspends the server until Thaw. Its ports go on accepting connections, and nothing answers.
func (s *Service) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Service) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Service) signal(sig syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()

	if s.process != nil {
		s.process.Signal(sig)
	}
}

func (s *Service) end(sig syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()

	if s.process != nil {
		s.process.end(sig)
		s.process = nil
	}
}

// Close kills the server and deletes its data.
func (s *Service) Close() {
	s.Kill()
	for _, path := range append(s.strays, s.Dir) {
		_ = os.RemoveAll(path)
	}
}

// PID returns the server's process id, or 0 while it is stopped. For a container it is that of the container's runner.
func (s *Service) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()

	if s.process == nil {
		return 0
	}

	return s.process.PID()
}

// Logs returns what the server has printed, over all its starts.
func (s *Service) Logs() string {
	text, _ := os.ReadFile(s.path("output.log")) // absent before the first start
	return string(text)
}

func (s *Service) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Service) write(name, text string) error {
	return os.WriteFile(s.path(name), []byte(text), 0o600)
}

type logCloser interface {
	closer
	Logs() string
}

// closeWithTest ends a server or a process with the test, and shows its logs if the test failed.
func closeWithTest(t testing.TB, name string, s logCloser) {
	t.Cleanup(func() {
		if logs := s.Logs(); t.Failed() && logs != "" {
			t.Logf("%s printed:\n%s", name, tail(logs))
		}

		s.Close()
	})
}
