package harness

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// ModeVariable forces servers to run as a "process" or in a "container". Unset, a Docker engine is used if one answers.
const ModeVariable = "SINKD_TEST_MODE"

// program makes a server's command from its arguments and any NAME=value variables.
type program func(env []string, args ...string) *exec.Cmd

func localProgram(path string, leading ...string) program {
	return func(env []string, args ...string) *exec.Cmd {
		cmd := exec.Command(path, slices.Concat(leading, args)...)
		cmd.Env = append(os.Environ(), env...)

		return cmd
	}
}

// chooseProgram returns the entry point in the image if containers are in use, and else the local program.
// Containers share the host's network and the service's folder, so one configuration serves both ways.
func (s *Service) chooseProgram(local func() (program, error), image string, entrypoint ...string) (program, error) {
	switch mode := os.Getenv(ModeVariable); {
	case mode == "process", mode == "" && !engineAnswers():
		return local()
	case mode != "" && mode != "container":
		return nil, fmt.Errorf("%s is %q: use process or container", ModeVariable, mode)
	case !engineAnswers():
		return nil, fmt.Errorf("containers are %w: no Docker engine answers", ErrUnavailable)
	}

	runner, err := helperProgram("runcontainer")
	s.killSignal = syscall.SIGUSR1

	return func(env []string, args ...string) *exec.Cmd {
		cmd := exec.Command(runner, slices.Concat([]string{image}, env, entrypoint, args)...)
		cmd.Dir = s.Dir

		return cmd
	}, err
}

// engineAnswers considers only an engine on this Linux host: no other shares its loopback and its files.
var engineAnswers = sync.OnceValue(func() bool {
	socket := "/var/run/docker.sock"
	if host := os.Getenv("DOCKER_HOST"); host != "" {
		var local bool
		socket, local = strings.CutPrefix(host, "unix://")
		if !local {
			return false
		}
	}

	return runtime.GOOS == "linux" && exists(socket) && run("", "docker", "--host", "unix://"+socket, "info") == nil
})
