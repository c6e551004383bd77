package harness

import (
	"errors"
	"flag"
	"testing"
)

// errShort makes Must skip the test, even in CI.
var errShort = errors.New("-short starts no server and builds no program")

// refuseIfShort stands before everything that fetches, builds or starts a program.
func refuseIfShort() error {
	if !testing.Testing() {
		return nil
	}

	// A TestMain may start a server before m.Run has read the flags.
	if !flag.Parsed() {
		flag.Parse()
	}

	if testing.Short() {
		return errShort
	}

	return nil
}
