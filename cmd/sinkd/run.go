package main

import (
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/admin"
	"github.com/sinkd/sinkd/internal/daemon"
)

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run", Short: "Deliver the configured topics until signalled"}
	flags := addConfigFlags(cmd)
	untilCaughtUp := cmd.Flags().Bool("until-caught-up", false, "deliver all that the topics hold now, then exit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.load()
		if err != nil {
			return err
		}
		log := a.logger(cfg.Log)
		d, err := daemon.New(cfg, daemon.Options{UntilCaughtUp: *untilCaughtUp, Log: log})
		if err != nil {
			return withStatus(exitUsage, err)
		}
		defer d.Close()
		stop, err := admin.Serve(cfg.HTTP, d)
		if err != nil {
			return err
		}
		defer stop()
		log.Info("started", zap.String("version", currentBuild().Version), zap.Int("pipelines", len(cfg.Pipelines)), zap.String("http", cfg.HTTP.Listen))
		return d.Run(cmd.Context(), a.abort)
	}
	return cmd
}
