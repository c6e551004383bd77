package main

import (
	"errors"

	"github.com/sinkd/sinkd/internal/config"
)

const (
	exitDone       = 0
	exitFailed     = 1
	exitUsage      = 2 // bad usage or configuration
	exitDifference = 3 // verify found a difference
)

// exitError gives an error a status other than exitFailed.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

// withStatus makes the process exit with status if err ends the command. A nil err stays nil.
func withStatus(status int, err error) error {
	if err == nil {
		return nil
	}

	return &exitError{status: status, err: err}
}

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.status
	}

	if _, ok := errors.AsType[*config.Error](err); ok {
		return exitUsage
	}

	return exitFailed
}
