package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
)

func (a *app) deadLetterCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "dead-letter", Short: "List the records that were refused, deliver them again, or give them up"}
	cmd.AddCommand(a.deadLetterListCommand(), a.deadLetterReplayCommand(), a.deadLetterDiscardCommand())

	return cmd
}

func addLetterFilterFlags(cmd *cobra.Command) *deadletter.Filter {
	filter, flags := new(deadletter.Filter), cmd.Flags()
	flags.StringVar(&filter.Reason, "reason", "", "only letters whose reason contains `TEXT`, in any case")
	flags.StringVar(&filter.Column, "column", "", "only letters that the column of this `NAME` refused")
	flags.Func("since", "only records from `TIME` on: a date, an RFC 3339 time, or an age such as 24h", timeInto(&filter.Since))
	flags.Func("until", "only records before `TIME`", timeInto(&filter.Until))

	return filter
}

// loadWithDeadLetters keeps only the pipelines that have a dead-letter topic. Its errors exit 2.
func (f *configFlags) loadWithDeadLetters() (*config.Config, error) {
	cfg, err := f.load()
	if err != nil {
		return nil, err
	}

	cfg.Pipelines = slices.DeleteFunc(cfg.Pipelines, func(p config.Pipeline) bool { return p.DeadLetter.Topic == "" })
	if len(cfg.Pipelines) == 0 {
		return nil, withStatus(exitUsage, errors.New("no pipeline chosen has a dead_letter.topic"))
	}

	return cfg, nil
}
