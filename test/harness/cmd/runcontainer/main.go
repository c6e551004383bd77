// Command runcontainer runs a container as if it were a child process: on the host's network, as this
// user, in the current folder, with its output and exit status. SIGTERM stops it and SIGUSR1 kills it.
// It is a program of its own so that no test binary has to link a Docker client.
//
//	runcontainer IMAGE [NAME=value...] PROGRAM [arguments]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/testcontainers/testcontainers-go"
)

func main() {
	code, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "runcontainer:", err)
		code = 1
	}

	os.Exit(code)
}

func run(args []string) (code int, err error) {
	request, err := parse(args)
	if err != nil {
		return 0, err
	}

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1)

	// This program removes its own container, also when its parent dies, so it needs no reaper.
	if err := os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		return 0, err
	}

	ctx := context.Background()
	running, err := testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{ContainerRequest: request, Started: true})
	defer func() {
		err = errors.Join(err, testcontainers.TerminateContainer(running, testcontainers.StopTimeout(0)))
	}()

	if err != nil {
		return 0, err
	}

	for {
		select {
		case received := <-signals:
			grace := time.Minute
			if received == syscall.SIGUSR1 {
				grace = 0
			}

			return 0, running.Stop(ctx, &grace)
		case <-time.After(500 * time.Millisecond):
			state, err := running.State(ctx)
			if err != nil {
				return 0, err
			}

			if !state.Running {
				return state.ExitCode, nil
			}
		}
	}
}

func parse(args []string) (testcontainers.ContainerRequest, error) {
	if len(args) < 2 {
		return testcontainers.ContainerRequest{}, errors.New("usage: runcontainer IMAGE [NAME=value...] PROGRAM [arguments]")
	}

	image, command, env := args[0], args[1:], map[string]string{}
	for ; len(command) > 1 && strings.Contains(command[0], "="); command = command[1:] {
		name, value, _ := strings.Cut(command[0], "=")
		env[name] = value
	}

	dir, err := os.Getwd()

	return testcontainers.ContainerRequest{
		Image: image, Env: env, Entrypoint: command[:1], Cmd: command[1:],
		ConfigModifier: func(config *container.Config) {
			config.User, config.WorkingDir = fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), dir
		},
		HostConfigModifier: func(config *container.HostConfig) {
			config.NetworkMode, config.Binds = "host", []string{dir + ":" + dir}
		},
		LogConsumerCfg: &testcontainers.LogConsumerConfig{Consumers: []testcontainers.LogConsumer{printer{}}},
	}, err
}

type printer struct{}

func (printer) Accept(line testcontainers.Log) { _, _ = os.Stdout.Write(line.Content) }
