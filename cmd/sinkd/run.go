package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/daemon"
	"github.com/sinkd/sinkd/internal/daemon/admin"
	"github.com/sinkd/sinkd/internal/daemon/logging"
)

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Deliver the configured topics until signalled",
		Long: `Deliver the configured topics until signalled.
SIGHUP reloads the configuration. SIGTERM or SIGINT delivers what has been read and exits; a second exits at once.`,
	}

	flags := addConfigFlags(cmd)
	untilCaughtUp := cmd.Flags().Bool("until-caught-up", false, "deliver all that the topics hold now, then exit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// Never stopped: the default for SIGHUP would kill a process that is shutting down.
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)

		cfg, err := flags.load()
		if err != nil {
			return err
		}

		log, level := logging.New(cfg.Log, a.stderr)
		d, err := daemon.New(cfg, daemon.Options{UntilCaughtUp: *untilCaughtUp, Log: log, Reload: hangups, Load: flags.load, Level: level})
		if err != nil {
			return withStatus(exitUsage, err)
		}
		defer d.Close()

		stop, err := admin.Serve(cfg.HTTP, currentBuild().Version, d)
		if err != nil {
			return err
		}
		defer stop()

		log.Info("started",
			zap.String("version", currentBuild().Version), zap.Int("pipelines", len(cfg.Pipelines)), zap.String("http", cfg.HTTP.Listen))

		return d.Run(cmd.Context(), a.abort)
	}

	return cmd
}
