package main

import (
	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/command/maintain"
	"github.com/sinkd/sinkd/internal/daemon"
	"github.com/sinkd/sinkd/internal/pipeline/memory"
)

func (a *app) maintainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "maintain",
		Short: "Compact Iceberg tables, and expire their old snapshots",
		Long: `Merge the small files and manifests of each Iceberg table, expire its old snapshots, and remove the files that
sinkd abandoned. It changes no row, and is safe while sinkd or any other engine writes. sinkd run does the same as it goes.`,
	}

	flags := addConfigFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.load()
		if err != nil {
			return err
		}

		if err := checkPipelines(cfg); err != nil {
			return err
		}

		var budget memory.Budget
		daemon.LimitMemory(&budget, cfg.MemoryLimit)

		return maintain.Run(cmd.Context(), cfg, &budget, a.logger(cfg.Log), a.stdout)
	}

	return cmd
}
