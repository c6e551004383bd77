// Command sinkd moves Kafka topics into ClickHouse tables, Iceberg tables and Parquet files.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // values must not depend on which zones the host has
)

func main() {
	drain, abort := watchSignals()
	a := &app{stdout: os.Stdout, stderr: os.Stderr, abort: abort}
	os.Exit(a.execute(drain, os.Args[1:]))
}

// watchSignals ends drain at the first SIGINT or SIGTERM and abort at the second. A third kills
// the process, in case something ignores both.
func watchSignals() (drain, abort context.Context) {
	abort, cutShort := context.WithCancel(context.Background())
	drain, beginDrain := context.WithCancel(abort)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		beginDrain()
		<-signals
		signal.Stop(signals)
		cutShort()
	}()

	return drain, abort
}
