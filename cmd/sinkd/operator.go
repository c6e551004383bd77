package main

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/sinkd/sinkd/internal/kafka/deadletter"
)

func operatorNote(why string) deadletter.Note {
	return deadletter.Note{At: time.Now().UTC().Truncate(time.Second), By: operatorName(), Why: why}
}

// operatorName falls back on the user's number, as images often have no list of users.
func operatorName() string {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}

	host, _ := os.Hostname()

	return name + "@" + cmp.Or(host, "unknown")
}
