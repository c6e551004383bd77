package main

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/daemon/admin"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [URL...]",
		Short: "Show each table's lag and rate, and the cause and remedy of any stall",
		Long: `Show each table's lag and rate, and the cause and remedy of any stall, merged over the instances given.
With none it asks this host's. It exits 1 if an instance does not answer.`,
		Example:           "  sinkd status sinkd-0:9480 sinkd-1:9480",
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}

	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, addresses []string) (err error) {
		if len(addresses) == 0 {
			addresses = []string{cmp.Or(os.Getenv(config.ListenVariable), ":"+config.DefaultPort)}
		}

		urls := make([]*url.URL, len(addresses))
		for i, address := range addresses {
			if urls[i], err = admin.ParseAddress(address); err != nil {
				return withStatus(exitUsage, err)
			}
		}

		report, err := admin.Collect(cmd.Context(), urls)
		if *asJSON {
			return errors.Join(err, a.jsonLines().Encode(report))
		}

		return errors.Join(err, report.Print(a.stdout, time.Now()))
	}

	return cmd
}
